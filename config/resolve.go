package config

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/yaml/fault"
	"github.com/poolhouse/poolhouse/internal/yaml/poolkey"
	"github.com/poolhouse/poolhouse/internal/yaml/spelling"
)

// finish applies the environment and returns the configuration, or every fault.
func (r *reader) finish(environ []string) (*Config, error) {
	var cfg *Config
	switch {
	case r.incomplete:
	case len(r.pools) > 0:
		r.readEnvironment(environ)
		cfg = r.resolve()
	case r.faults.Err() == nil:
		r.faults.Add(fault.Position{File: r.files[0], Line: 1, Column: 1}, poolsPath,
			spelling.WithHint(`no pools; want at least one under executors and pools, as in "executors.pools.email.core: 4"`, r.noPoolsHint))
	}
	r.faults.Sort(r.files)
	if err := r.faults.Err(); err != nil {
		return nil, err
	}
	return cfg, nil
}

func (r *reader) resolve() *Config {
	cfg := &Config{Default: strings.TrimSpace(r.defaultPool.text), Pools: make(map[string]Pool, len(r.pools))}
	r.requireExpanded(r.defaultPool)
	if _, declared := r.pools[cfg.Default]; cfg.Default != "" && !declared {
		r.faults.Add(r.defaultPool.at, defaultPath, spelling.WithHint(r.names.unknown(cfg.Default), r.defaultPool.provenance()))
	}
	for _, name := range slices.Sorted(maps.Keys(r.pools)) {
		settings := maps.Clone(r.defaults)
		maps.Copy(settings, r.pools[name])
		cfg.Pools[name] = r.resolvePool(name, settings)
	}
	return cfg
}

func (r *reader) resolvePool(name string, settings section) Pool {
	pool := poolkey.Pool(DefaultPool())
	for _, s := range settings {
		r.requireExpanded(s.value)
		if s.valid {
			_ = s.key.Set(&pool, s.text) // it succeeded when the setting was read
		}
	}
	pool.Name = name
	pool.ThreadNamePrefix = cmp.Or(pool.ThreadNamePrefix, name+"-")

	path := joinPath(poolsPath, name)
	r.pairCoreAndMax(&pool, path, settings)
	for _, conflict := range poolkey.Conflicts(&pool) {
		r.reportConflict(conflict, path, settings)
	}
	return Pool(pool)
}

func (r *reader) requireExpanded(v value) {
	if v.unexpanded != nil {
		r.faults.Add(v.at, v.path, v.unexpanded.Error())
	}
}

// pairCoreAndMax gives core or max the other's value, if only one is set.
func (r *reader) pairCoreAndMax(pool *poolkey.Pool, path string, settings section) {
	core, hasCore := settings[poolkey.Core]
	limit, hasMax := settings[poolkey.Max]
	switch {
	case hasCore && !hasMax:
		if pool.Max = pool.Core; pool.Core == 0 {
			r.faults.Add(core.at, joinPath(path, poolkey.Core.Name), "core is 0, so max must be set too, to 1 or more")
		}
	case hasMax && !hasCore:
		if pool.Core = pool.Max; pool.Max == executor.Unbounded {
			r.faults.Add(limit.at, joinPath(path, poolkey.Max.Name), "max is unbounded, so core must be set too, to 0 or more")
		}
	}
}

// reportConflict blames the key that was laid on last, and points to the other.
func (r *reader) reportConflict(conflict poolkey.Conflict, path string, settings section) {
	blamed, other := settings[conflict.Key], settings[conflict.Other]
	if !blamed.valid || !other.valid {
		return // no default is part of a conflict, so one of the two has its own fault
	}
	if other.layer > blamed.layer || other.layer == blamed.layer && blamed.isInherited() && !other.isInherited() {
		blamed, other = other, blamed
	}
	message := fmt.Sprintf("%s (%s is set at %v)", conflict.Message, other.key.Name, other.at)
	r.faults.Add(blamed.at, joinPath(path, blamed.key.Name), spelling.WithHint(message, cmp.Or(blamed.provenance(), other.provenance())))
}

func (s setting) isInherited() bool { return strings.HasPrefix(s.path, defaultsPath) }

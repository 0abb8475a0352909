package config

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/poolhouse/poolhouse/internal/inside"
	"github.com/poolhouse/poolhouse/internal/yaml/fault"
	"github.com/poolhouse/poolhouse/internal/yaml/poolkey"
	"github.com/poolhouse/poolhouse/internal/yaml/spelling"
)

// finish applies the environment and returns the configuration, or every fault.
func (r *reader) finish(environ []string) (*Config, error) {
	var cfg *Config
	switch {
	case r.incomplete:
	case r.tooManyTasks():
		r.faults.Add(fault.Position{File: r.files[0], Line: 1, Column: 1}, poolsPath, fmt.Sprintf(
			"more than %d names under tasks, which is the limit; one under defaults counts for each pool", maxTasks))
	case len(r.pools.sections) > 0:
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

// resolve builds the configuration from the values that nothing has overridden.
func (r *reader) resolve() *Config {
	var service poolkey.Service
	r.fill(&service, r.service)
	service = service.WithDefaults()
	cfg := &Config{
		Default: service.Default, GracePeriod: service.GracePeriod,
		Store: service.Store, StoreSchema: service.StoreSchema, KeepFailed: service.KeepFailed, KeepFinished: service.KeepFinished,
		Pools: make(map[string]Pool, len(r.pools.sections)),
	}
	for _, name := range slices.Sorted(maps.Keys(r.pools.sections)) {
		cfg.Pools[name] = r.resolvePool(name)
	}
	if conflict, found := cfg.unknownDefault(r.pools.names); found {
		r.reportConflict(conflict, owner{}, r.service)
	}
	if name, conflict, found := cfg.tooManyPrestarted(); found {
		r.reportConflict(conflict, owner{kind: poolKind, name: name}, r.pools.sections[name])
	}
	r.resolveSchedules(cfg)
	cfg.door = inside.NewDoor(configInside{Warnings: r.warnings, derived: r.derived(cfg, poolkey.MaxBackoff)})
	return cfg
}

// fill sets the fields of target, and reports whether every setting was valid.
func (r *reader) fill(target poolkey.Target, settings section) (valid bool) {
	valid = true
	for _, s := range settings {
		if s.unexpanded != nil {
			r.faults.Add(s.at, s.path, s.unexpanded.Error())
		}
		if s.valid {
			s.key.SetTried(target, s.text)
		}
		valid = valid && s.valid
	}
	return valid
}

// reportConflict blames the key that was set last, and points to the other.
func (r *reader) reportConflict(conflict poolkey.Conflict, o owner, settings section) {
	blamed, other := settings[conflict.Key], settings[conflict.Other]
	if !blamed.valid || conflict.Other != nil && !other.valid {
		return // no default is part of a conflict, so one of the two has its own fault
	}
	message := conflict.Message
	if conflict.Other != nil {
		if other.layer > blamed.layer || other.layer == blamed.layer && blamed.isInherited() && !other.isInherited() {
			blamed, other = other, blamed
		}
		message = fmt.Sprintf("%s (%s is set at %v)", message, other.key.Name, other.at)
	}
	r.faults.Add(blamed.at, o.pathOf(blamed.key.Key), spelling.WithHint(message, cmp.Or(blamed.provenance(), other.provenance())))
}

func (s setting) isInherited() bool { return strings.HasPrefix(s.path, defaultsPath) }

package config

import (
	"errors"
	"maps"
	"slices"

	"github.com/poolhouse/poolhouse/internal/yaml/fault"
	"github.com/poolhouse/poolhouse/internal/yaml/poolkey"
)

// Validate checks a configuration that was built or changed in code, by the
// rules that [Load] applies to a file. The error has a line for each fault,
// with its dotted key path. Validate changes nothing.
func (c *Config) Validate() error {
	var faults fault.List
	report := func(path, message string) { faults.Add(fault.Position{}, path, message) }
	switch {
	case c == nil:
		return errors.New("the configuration is nil; get one from config.Load or config.Parse")
	case len(c.Pools) == 0:
		report(poolsPath, "no pools; want at least one")
	case len(c.Pools) > maxPools:
		report(poolsPath, errTooManyPools.Error())
	default:
		c.check(report)
	}
	return faults.Err()
}

func (c *Config) check(report func(path, message string)) {
	names := poolNames{}
	for _, name := range slices.Sorted(maps.Keys(c.Pools)) {
		path := joinPath(poolsPath, name)
		if err := names.add(name); err != nil {
			report(path, err.Error())
		}
		pool := poolkey.Pool(c.Pools[name])
		for _, key := range poolkey.All {
			if err := key.Check(&pool); err != nil {
				report(joinPath(path, key.Name), err.Error())
			}
		}
		for _, conflict := range poolkey.Conflicts(&pool) {
			if conflict.Key.Check(&pool) == nil && conflict.Other.Check(&pool) == nil {
				report(joinPath(path, conflict.Key.Name), conflict.Message)
			}
		}
	}
	if _, declared := c.Pools[c.Default]; c.Default != "" && !declared {
		report(defaultPath, names.unknown(c.Default))
	}
}

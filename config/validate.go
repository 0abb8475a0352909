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
	v := validation{pools: newPoolNames(), schedules: newScheduleNames()}
	switch {
	case c == nil:
		return errors.New("the configuration is nil; get one from config.Load or config.Parse")
	case len(c.Pools) == 0:
		v.report(poolsPath, "no pools; want at least one")
	case len(c.Pools) > maxPools:
		v.report(poolsPath, v.pools.tooMany())
	case len(c.Schedules) > maxSchedules:
		v.report(schedulesPath, v.schedules.tooMany())
	default:
		v.checkAll(c)
	}
	return v.faults.Err()
}

type validation struct {
	faults           fault.List
	pools, schedules *names
}

func (v *validation) report(path, message string) { v.faults.Add(fault.Position{}, path, message) }

func (v *validation) checkAll(c *Config) {
	for _, name := range slices.Sorted(maps.Keys(c.Pools)) {
		pool := poolkey.Pool(c.Pools[name])
		v.check(v.declare(v.pools, name), &pool, poolkey.Conflicts(&pool)...)
	}
	if name, conflict, found := c.tooManyPrestarted(); found {
		v.report(owner{kind: poolKind, name: name}.pathOf(conflict.Key), conflict.Message)
	}
	if conflict, found := c.unknownDefault(v.pools); found {
		v.report(owner{}.pathOf(conflict.Key), conflict.Message)
	}
	v.check(owner{}, new(c.service()))
	for _, name := range slices.Sorted(maps.Keys(c.Schedules)) {
		s := poolkey.Schedule(c.Schedules[name])
		v.check(v.declare(v.schedules, name), &s, c.scheduleConflicts(&s, v.pools)...)
	}
}

func (v *validation) declare(n *names, name string) owner {
	o := owner{kind: n.kind, name: name}
	if err := n.add(name); err != nil {
		v.report(o.path(), err.Error())
	}
	return o
}

// check reports each value that is out of range, and the conflicts among the others.
func (v *validation) check(o owner, target poolkey.Target, conflicts ...poolkey.Conflict) {
	var wrong []*poolkey.Key
	for _, key := range o.keys().Keys {
		if err := key.Check(target); err != nil {
			v.report(o.pathOf(key), err.Error())
			wrong = append(wrong, key)
		}
	}
	for _, conflict := range conflicts {
		if !slices.Contains(wrong, conflict.Key) && !slices.Contains(wrong, conflict.Other) {
			v.report(o.pathOf(conflict.Key), conflict.Message)
		}
	}
}

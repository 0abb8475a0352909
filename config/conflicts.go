package config

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/poolhouse/poolhouse/internal/yaml/poolkey"
)

// This file has the rules that span pools, schedules and the service's own keys.
// The reader and Validate both apply them.

func (c *Config) unknownDefault(pools *names) (conflict poolkey.Conflict, found bool) {
	if _, declared := c.Pools[c.Default]; declared || c.Default == "" {
		return poolkey.Conflict{}, false
	}
	return poolkey.Conflict{Key: poolkey.Default, Message: pools.unknown(c.Default)}, true
}

// tooManyPrestarted limits the workers that start at once, which could otherwise
// use up the process's memory. It blames the pool that prestarts the most.
func (c *Config) tooManyPrestarted() (pool string, conflict poolkey.Conflict, found bool) {
	total, most := 0, 0
	for _, name := range slices.Sorted(maps.Keys(c.Pools)) {
		if p := c.Pools[name]; p.Prestart && p.Core > 0 {
			total += min(p.Core, poolkey.ManyWorkers+1) // so that the sum cannot overflow
			if p.Core > most {
				pool, most = name, p.Core
			}
		}
	}
	return pool, poolkey.Conflict{Key: poolkey.Prestart, Message: fmt.Sprintf(
		"the pools prestart more than a million workers in all, which is the limit, and this one %d; lower core or remove prestart", most),
	}, total > poolkey.ManyWorkers
}

func (c *Config) scheduleConflicts(s *poolkey.Schedule, pools *names) []poolkey.Conflict {
	conflicts := s.Conflicts()
	add := func(key *poolkey.Key, message string) {
		conflicts = append(conflicts, poolkey.Conflict{Key: key, Message: message})
	}
	name := cmp.Or(s.Pool, c.Default)
	pool, declared := c.Pools[name]
	switch keepFinished := c.service().KeepFinished; {
	case name == "":
		add(poolkey.SchedulePool, "the schedule has no pool; set its pool, or executors.default")
	case !declared && s.Pool != "":
		add(poolkey.SchedulePool, pools.unknown(name))
	case pool.Durable && s.FixedDelay > 0:
		add(poolkey.FixedDelay, fmt.Sprintf("fixedDelay gives replicas no common time to agree on, and the pool %s is durable; "+
			"use fixedRate or cron, or a pool that is not durable", name))
	case pool.Durable && s.CatchUp > keepFinished && keepFinished > 0:
		add(poolkey.CatchUp, fmt.Sprintf("catchUp (%s) is above keepFinished (%s), after which the store forgets that a firing has run; "+
			"lower catchUp or raise executors.keepFinished", poolkey.FormatDuration(s.CatchUp), poolkey.FormatDuration(keepFinished)))
	}
	return conflicts
}

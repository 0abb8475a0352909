package config

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/poolhouse/poolhouse/internal/cron"
	"github.com/poolhouse/poolhouse/internal/yaml/poolkey"
)

const defaultCatchUp = time.Hour

// resolveSchedules adds the schedules to a configuration that has everything else.
func (r *reader) resolveSchedules(cfg *Config) {
	if len(r.schedules.sections) > 0 {
		cfg.Schedules = make(map[string]Schedule, len(r.schedules.sections))
	}
	for _, name := range slices.Sorted(maps.Keys(r.schedules.sections)) {
		cfg.Schedules[name] = r.resolveSchedule(cfg, owner{kind: scheduleKind, name: name})
	}
}

func (r *reader) resolveSchedule(cfg *Config, o owner) Schedule {
	settings := r.schedules.sections[o.name]
	dropReplacedTiming(settings)
	var s poolkey.Schedule
	if !r.fill(&s, settings) {
		return Schedule{} // the checks across keys would only repeat that fault
	}
	s.Disabled = s.Disabled || s.Cron == cron.Off
	if settings.hasAny(poolkey.Zone) && s.Zone == nil && cron.ZoneOf(s.Cron) != nil {
		s.Zone = time.Local // nil would pass for unset, and hide a conflict
	}
	if !settings.hasAny(poolkey.CatchUp) && cfg.Pools[cmp.Or(s.Pool, cfg.Default)].Durable {
		s.CatchUp = min(defaultCatchUp, cfg.KeepFinished)
	}
	for _, conflict := range cfg.scheduleConflicts(&s, r.pools.names) {
		defaultPool, hasDefault := r.service[poolkey.Default]
		switch {
		case settings.hasAny(conflict.Key):
			r.reportConflict(conflict, o, settings)
		case r.garbled[o], conflict.Key == poolkey.SchedulePool && hasDefault && !defaultPool.valid:
			// A fault that has been reported explains why the key is missing.
		default:
			r.faults.Add(r.schedules.firstAt[o.name], o.path(), conflict.Message)
		}
	}
	return Schedule(s)
}

// dropReplacedTiming lets the last layer that sets cron, fixedRate or fixedDelay
// replace the other two. The keys that served only the replaced one go with it.
func dropReplacedTiming(settings section) {
	lastLayer := 0
	for _, key := range poolkey.Timings {
		lastLayer = max(lastLayer, settings[key].layer)
	}
	dropEarlier := func(keys ...*poolkey.Key) (dropped bool) {
		for _, key := range keys {
			if s, isSet := settings[key]; isSet && s.layer < lastLayer {
				delete(settings, key)
				dropped = true
			}
		}
		return dropped
	}
	cronReplaced := dropEarlier(poolkey.Cron)
	intervalReplaced := dropEarlier(poolkey.FixedRate, poolkey.FixedDelay)
	if intervalReplaced && settings.hasAny(poolkey.Cron) {
		dropEarlier(poolkey.InitialDelay)
	}
	if cronReplaced {
		dropEarlier(poolkey.Zone)
	}
	if (cronReplaced || intervalReplaced) && settings.hasAny(poolkey.FixedDelay) {
		dropEarlier(poolkey.CatchUp)
	}
}

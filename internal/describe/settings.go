// Package describe puts a configuration into words, for logs and for the
// check command.
package describe

import (
	"cmp"
	"maps"
	"slices"

	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/internal/cron"
	"github.com/poolhouse/poolhouse/internal/pertask"
	"github.com/poolhouse/poolhouse/internal/yaml/poolkey"
)

// Setting is a key and its value, both as YAML spells them. The key of a value
// under retry or breaker is dotted, as in retry.backoff.
type Setting struct{ Key, Value string }

// Settings returns every key of the pool, always in the same order.
func Settings(pool config.Pool) []Setting { return format(poolkey.All, (*poolkey.Pool)(&pool)) }

// Tasks returns the names of the pool's tasks that have settings of their own, sorted.
func Tasks(pool config.Pool) []string { return slices.Collect(pertask.Of(&pool).Names()) }

// TaskSettings returns the keys that the task sets itself.
func TaskSettings(pool config.Pool, task string) []Setting {
	own, _ := pertask.Of(&pool).Find(task)
	return slices.DeleteFunc(format(poolkey.TaskKeys.Keys, (*poolkey.Task)(&own)), func(s Setting) bool { return s.Value == "" })
}

// ScheduleSettings returns the keys that the schedule uses.
func ScheduleSettings(schedule config.Schedule) []Setting {
	s := (*poolkey.Schedule)(&schedule)
	s.Zone = cmp.Or(s.Zone, cron.ZoneOf(s.Cron))
	return format(slices.DeleteFunc(slices.Clone(poolkey.ScheduleKeys.Keys), func(key *poolkey.Key) bool {
		return !s.IsSet(key) && key != poolkey.Enabled && (s.Cron == "" || key != poolkey.Zone) && (s.FixedDelay > 0 || key != poolkey.CatchUp)
	}), s)
}

// ServiceSettings returns the keys that stand directly under executors, always
// in the same order. The store's password is replaced with xxxxx.
func ServiceSettings(cfg *config.Config) []Setting {
	return format(poolkey.ServiceKeys.Keys, new(poolkey.Service{
		Default: cfg.Default, GracePeriod: cfg.GracePeriod,
		Store: cfg.Store, StoreSchema: cfg.StoreSchema, KeepFailed: cfg.KeepFailed, KeepFinished: cfg.KeepFinished,
	}.WithDefaults()))
}

func format(keys []*poolkey.Key, target poolkey.Target) []Setting {
	settings := make([]Setting, len(keys))
	for i, key := range keys {
		settings[i] = Setting{key.Name, key.Format(target)}
	}
	return settings
}

// UsesStore reports whether any pool is durable. Otherwise a start leaves the store alone.
func UsesStore(cfg *config.Config) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(cfg.Pools)), func(pool config.Pool) bool { return pool.Durable })
}

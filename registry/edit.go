package registry

import (
	"fmt"
	"maps"
	"reflect"
	"slices"

	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/internal/inside"
	"github.com/poolhouse/poolhouse/internal/pertask"
	"github.com/poolhouse/poolhouse/internal/yaml/poolkey"
)

// edit is the step from one configuration to the next. Its methods lay that step over
// values that code may have changed, and leave alone the keys that it did not touch.
type edit struct{ before, after *config.Config }

// overConfig returns current with the edit made, and the warnings about its schedules.
func (e edit) overConfig(current *config.Config) (*config.Config, []logLine, error) {
	before, next := e.before, *e.after
	keep(&next.Default, before.Default, current.Default)
	keep(&next.GracePeriod, before.GracePeriod, current.GracePeriod)
	keep(&next.Store, before.Store, current.Store)
	keep(&next.StoreSchema, before.StoreSchema, current.StoreSchema)
	keep(&next.KeepFailed, before.KeepFailed, current.KeepFailed)
	keep(&next.KeepFinished, before.KeepFinished, current.KeepFinished)

	// A pool's warnings come from reconfigure, which sees the values that it really has.
	next.Pools, _ = mergeByName(before.Pools, e.after.Pools, current.Pools, e.mergePool)
	var warnings []logLine
	next.Schedules, warnings = mergeByName(before.Schedules, e.after.Schedules, current.Schedules, mergeSchedule)
	if err := next.Validate(); err != nil {
		return nil, nil, fmt.Errorf("the edit does not fit the changes that code made to the configuration: %w", err)
	}
	return &next, warnings, nil
}

func keep[T comparable](after *T, before, current T) {
	if *after == before {
		*after = current
	}
}

// mergeByName merges pools or schedules. One that code added stays, and one that code
// removed comes back only if it is edited.
func mergeByName[T comparable](before, after, current map[string]T,
	merge func(name string, before, after, current T) (T, []logLine),
) (next map[string]T, warnings []logLine) {
	next = make(map[string]T, len(after))
	for name, value := range current {
		if _, wasThere := before[name]; !wasThere {
			next[name] = value
		}
	}
	for _, name := range slices.Sorted(maps.Keys(after)) {
		old, wasThere := before[name]
		switch value, isThere := current[name]; {
		case wasThere && isThere && value != old:
			merged, lines := merge(name, old, after[name], value)
			next[name], warnings = merged, append(warnings, lines...)
		case !wasThere || isThere || !reflect.DeepEqual(old, after[name]): // == would tell two copies of a zone apart
			next[name] = after[name]
		}
	}
	return next, warnings
}

// mergePool returns current, with target's values for the keys that the edit changed. A
// value that conflicts with those gives way too. Refusing the edit instead would also
// refuse every later one, over a value that is in no file.
func (e edit) mergePool(name string, before, target, current config.Pool) (_ config.Pool, warnings []logLine) {
	after := e.after.Pools[name]
	merged, configured := poolkey.Pool(target), (*poolkey.Pool)(&target)
	for _, key := range poolkey.All {
		untouched := same(key, (*poolkey.Pool)(&before), (*poolkey.Pool)(&after))
		// A value that only follows another key does not replace one that code chose.
		follows := inside.Of(e.before).IsDerived(before, key) && inside.Of(e.after).IsDerived(after, key) &&
			!inside.Of(e.before).IsDerived(current, key)
		if (untouched || follows) && !same(key, &merged, (*poolkey.Pool)(&current)) {
			key.Copy(&merged, (*poolkey.Pool)(&current))
		}
	}
	// Code can replace the tasks' settings only all at once, so they count as one key.
	if *pertask.Of(&before) == *pertask.Of(&after) {
		*pertask.Of(&merged) = *pertask.Of(&current)
	}
	for _, conflict := range poolkey.Conflicts(&merged) {
		for _, key := range []*poolkey.Key{conflict.Key, conflict.Other} {
			if !same(key, &merged, configured) {
				warnings = append(warnings, givesWay(conflict,
					append(setting(key.Name, key.Format(&merged), key.Format(configured)), zap.String("pool", name))...))
				key.Copy(&merged, configured)
			}
		}
	}
	return config.Pool(merged), warnings
}

// mergeSchedule is mergePool for a schedule. The keys that say when it fires depend on
// each other, so they give way together.
func mergeSchedule(name string, before, after, current config.Schedule) (config.Schedule, []logLine) {
	merged := poolkey.Schedule(after)
	for _, key := range poolkey.ScheduleKeys.Keys {
		if same(key, (*poolkey.Schedule)(&before), &merged) && !same(key, &merged, (*poolkey.Schedule)(&current)) {
			key.Copy(&merged, (*poolkey.Schedule)(&current))
		}
	}
	if conflicts := merged.Conflicts(); len(conflicts) > 0 {
		after.Pool, after.Disabled = merged.Pool, merged.Disabled
		return after, []logLine{givesWay(conflicts[0], zap.String("schedule", name))}
	}
	return config.Schedule(merged), nil
}

func same(key *poolkey.Key, a, b poolkey.Target) bool { return key.Format(a) == key.Format(b) }

func givesWay(conflict poolkey.Conflict, fields ...zap.Field) logLine {
	return logLine{zap.WarnLevel, "a change made in code gives way to an edit that it conflicts with",
		append(fields, zap.String("conflict", conflict.Message))}
}

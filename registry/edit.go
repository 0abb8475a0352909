package registry

import (
	"fmt"
	"maps"
	"reflect"
	"slices"

	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/internal/inside"
	"github.com/poolhouse/poolhouse/internal/yaml/poolkey"
)

// edit is the step from one configuration to the next. Its methods lay that step over
// values that code may have changed, and leave alone the keys that it did not touch.
type edit struct {
	before, after *config.Config
	ofFiles       bool // both are as config.Load returned them
}

// editTo returns the edit that cfg stands for. A reading of the files is compared with
// the last one. Any other cfg is the code's own word, and is compared with all that was
// wanted so far. So is a reading that code goes back to, after it applied something else.
func (d *directory) editTo(cfg *config.Config) edit {
	loaded := inside.Of(cfg).Loaded
	if d.loaded != nil && (loaded != d.loaded || d.ofFiles) && reflect.DeepEqual(cfg, loaded) {
		return edit{d.loaded, loaded, true}
	}
	return edit{d.wanted, completeCopy(cfg), false}
}

// overConfig returns current with the edit made, and the warnings about its schedules.
func (e edit) overConfig(current *config.Config) (*config.Config, []logLine, error) {
	before, next := e.before, *e.after
	keep(&next.Default, before.Default, current.Default)
	keep(&next.GracePeriod, before.GracePeriod, current.GracePeriod)
	keep(&next.Store, before.Store, current.Store)
	keep(&next.StoreSchema, before.StoreSchema, current.StoreSchema)
	keep(&next.KeepFailed, before.KeepFailed, current.KeepFailed)
	keep(&next.KeepFinished, before.KeepFinished, current.KeepFinished)

	// A pool's warnings come from planPool, which sees the values that it really has.
	next.Pools, _ = mergeByName(before.Pools, e.after.Pools, current.Pools, mergePool)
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
func mergeByName[T any](before, after, current map[string]T,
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
		case wasThere && isThere:
			merged, lines := merge(name, old, after[name], value)
			next[name], warnings = merged, append(warnings, lines...)
		case !wasThere || !reflect.DeepEqual(old, after[name]): // == would tell two copies of a zone apart
			next[name] = after[name]
		}
	}
	return next, warnings
}

func mergePool(name string, before, after, current config.Pool) (config.Pool, []logLine) {
	merged, warnings := mergeKeys(poolkey.All, poolkey.Conflicts, zap.String("pool", name),
		poolkey.Pool(before), poolkey.Pool(after), poolkey.Pool(current))
	return config.Pool(merged), warnings
}

func mergeSchedule(name string, before, after, current config.Schedule) (config.Schedule, []logLine) {
	merged, warnings := mergeKeys(poolkey.ScheduleKeys.Keys, (*poolkey.Schedule).Conflicts, zap.String("schedule", name),
		poolkey.Schedule(before), poolkey.Schedule(after), poolkey.Schedule(current))
	return config.Schedule(merged), warnings
}

// mergeKeys returns after, with the values from current that only code has changed.
// One that conflicts with the edit gives way. Refusing the edit instead would also
// refuse every later one, over a value that is in no file.
func mergeKeys[T comparable, P interface {
	*T
	poolkey.Target
}](keys []*poolkey.Key, conflicts func(P) []poolkey.Conflict, owner zap.Field, before, after, current T) (merged T, warnings []logLine) {
	if merged = after; current == before {
		return merged, nil
	}
	for _, key := range keys {
		if old := key.Format(P(&before)); key.Format(P(&after)) == old && key.Format(P(&current)) != old {
			key.Copy(P(&merged), P(&current))
		}
	}
	for _, conflict := range conflicts(&merged) {
		for _, key := range keys {
			kept, configured := key.Format(P(&merged)), key.Format(P(&after))
			if (key == conflict.Key || key == conflict.Other) && kept != configured {
				key.Copy(P(&merged), P(&after))
				warnings = append(warnings, logLine{zap.WarnLevel, "a change made in code gives way to an edit that it conflicts with",
					append(setting(key.Name, kept, configured), owner, zap.String("conflict", conflict.Message))})
			}
		}
	}
	return merged, warnings
}

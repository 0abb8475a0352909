package describe

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/internal/cron"
	"github.com/poolhouse/poolhouse/internal/inside"
	"github.com/poolhouse/poolhouse/internal/pertask"
	"github.com/poolhouse/poolhouse/internal/yaml/fault"
	"github.com/poolhouse/poolhouse/internal/yaml/poolkey"
)

// Warning is a setting that is legal but unlikely to do what was meant. Its
// message names the fix. Pool is empty unless it is about one pool.
type Warning = fault.Warning

// Warnings returns the warnings for a valid configuration, sorted by pool.
func Warnings(cfg *config.Config) []Warning {
	if cfg == nil {
		return nil
	}
	warnings := slices.Clone(inside.Of(cfg).Warnings)
	add := func(pool, prefix string, found messages) {
		for _, message := range found {
			warnings = append(warnings, Warning{Pool: pool, Message: prefix + message})
		}
	}
	add("", "", serviceSurprises(cfg))
	for _, name := range slices.Sorted(maps.Keys(cfg.Schedules)) {
		add("", "schedule "+name+": ", scheduleSurprises(cfg, cfg.Schedules[name]))
	}
	for name, pool := range cfg.Pools {
		add(name, "", poolSurprises(poolkey.Pool(pool), cfg.GracePeriod))
		add(name, "", misplacedSchedules(cfg, pool))
	}
	slices.SortStableFunc(warnings, func(a, b Warning) int { return cmp.Compare(a.Pool, b.Pool) })
	return warnings
}

type messages []string

func (m *messages) addIf(surprising bool, format string, args ...any) {
	if surprising {
		*m = append(*m, fmt.Sprintf(format, args...))
	}
}

func serviceSurprises(cfg *config.Config) (m messages) {
	m.addIf(cfg.GracePeriod > 0 && cfg.GracePeriod <= poolkey.ReportingTime,
		"gracePeriod (%v) leaves no time for a drain, because its last %v are kept for reporting lost work; raise it, here and on the platform",
		cfg.GracePeriod, poolkey.ReportingTime)

	hasStore := cfg.Store != "" && cfg.Store != poolkey.Service{}.WithDefaults().Store
	m.addIf(hasStore && !UsesStore(cfg),
		"store has no effect, because no pool is durable; set durable: true on the pools whose tasks must survive a crash, or remove store")
	return m
}

// misplacedSchedules finds the settings for a schedule that are under another pool than its own.
func misplacedSchedules(cfg *config.Config, pool config.Pool) (m messages) {
	for name := range pertask.Of(&pool).Names() {
		if s, isSchedule := cfg.Schedules[name]; isSchedule {
			runsOn := cmp.Or(s.Pool, cfg.Default)
			_, hasSettings := pertask.Of(new(cfg.Pools[runsOn])).Find(name)
			m.addIf(!hasSettings, "task %q: the schedule of that name runs on the pool %s, so these settings do not reach it; "+
				"move them there, or rename one of the two", name, runsOn)
		}
	}
	return m
}

func scheduleSurprises(cfg *config.Config, s config.Schedule) messages {
	m := messages(cron.Surprises(s.Cron))
	m.addIf(s.Zone != nil && s.Cron == "", "zone has no effect without cron; remove it")
	m.addIf(s.CatchUp > 0 && !cfg.Pools[cmp.Or(s.Pool, cfg.Default)].Durable,
		"catchUp has no effect, because only the store remembers past firings; set durable: true on its pool, or remove catchUp")
	return m
}

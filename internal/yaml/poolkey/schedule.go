package poolkey

import (
	"fmt"
	"strconv"
	"time"

	"github.com/poolhouse/poolhouse/internal/cron"
	"github.com/poolhouse/poolhouse/internal/yaml/yamlfile"
)

// Schedule has the fields of config.Schedule, and converts to it as [Pool] does.
type Schedule struct {
	Pool, Cron                          string
	Zone                                *time.Location
	FixedRate, FixedDelay, InitialDelay time.Duration
	Disabled                            bool
	CatchUp                             time.Duration
}

func (*Schedule) isTarget() {}

// The keys of a schedule.
var (
	Cron         = define("cron", func(s *Schedule) *string { return &s.Cron }, cronExpression)
	Zone         = define("zone", func(s *Schedule) **time.Location { return &s.Zone }, zone)
	FixedRate    = define("fixedRate", func(s *Schedule) *time.Duration { return &s.FixedRate }, period)
	FixedDelay   = define("fixedDelay", func(s *Schedule) *time.Duration { return &s.FixedDelay }, period)
	InitialDelay = define("initialDelay", func(s *Schedule) *time.Duration { return &s.InitialDelay }, duration)
	SchedulePool = define("pool", func(s *Schedule) *string { return &s.Pool }, poolName)
	CatchUp      = define("catchUp", func(s *Schedule) *time.Duration { return &s.CatchUp }, timeout)
	Enabled      = defineWith("enabled",
		func(s *Schedule) bool { return !s.Disabled }, func(s *Schedule, enabled bool) { s.Disabled = !enabled }, boolean)

	ScheduleKeys = newTable(Cron, Zone, FixedRate, FixedDelay, InitialDelay, SchedulePool, CatchUp, Enabled)
	// Timings are the keys that say when a schedule fires. It has exactly one of them.
	Timings = []*Key{Cron, FixedRate, FixedDelay}
)

var cronExpression = kind[string]{
	parse: parseTrimmed, format: yamlfile.Quote,
	check: func(text string) (err error) {
		if text != "" && text != cron.Off {
			_, err = cron.Parse(text)
		}
		return err
	},
	want: "a cron expression such as " + strconv.Quote("0 30 2 * * *"),
}

// IsSet reports whether a key of a schedule has another value than Go's zero.
func (s *Schedule) IsSet(key *Key) bool {
	if key == Cron {
		return s.Cron != "" // without quoting what may be a long text
	}
	return key.Format(s) != key.Format(&Schedule{})
}

// Conflicts returns the conflicts among the schedule's own keys.
func (s *Schedule) Conflicts() (conflicts []Conflict) {
	var timing *Key
	for _, key := range Timings {
		switch {
		case !s.IsSet(key):
		case timing == nil:
			timing = key
		default:
			conflicts = append(conflicts, Conflict{key, timing,
				fmt.Sprintf("%s and %s are both set; keep one", timing.Name, key.Name)})
		}
	}
	if timing == nil {
		conflicts = append(conflicts, Conflict{Cron, nil, "nothing says when the schedule fires; set one of cron, fixedRate and fixedDelay"})
	}
	if timing == Cron && s.Cron != cron.Off && s.InitialDelay > 0 {
		conflicts = append(conflicts, Conflict{InitialDelay, Cron,
			"initialDelay cannot stand beside cron, which follows the clock; remove it, or use fixedRate or fixedDelay"})
	}
	if own := cron.ZoneOf(s.Cron); own != nil && s.Zone != nil && !cron.SameZone(own, s.Zone) {
		conflicts = append(conflicts, Conflict{Zone, Cron,
			fmt.Sprintf("cron names the zone %s, but zone is %s; remove one of the two", own, s.Zone)})
	}
	return conflicts
}

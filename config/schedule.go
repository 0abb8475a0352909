package config

import (
	"cmp"
	"time"

	"github.com/poolhouse/poolhouse/internal/cron"
)

// Schedule says when a job runs, and on which pool. Exactly one of Cron,
// FixedRate and FixedDelay is set.
type Schedule struct {
	// Pool names the pool of its runs; "" is the default pool. Cron is an expression
	// in Spring's six fields or Unix's five, or "-", which never fires.
	Pool, Cron string
	// Zone is the time zone of Cron. Nil is the one that Cron names, as in
	// "CRON_TZ=Asia/Tokyo 0 9 * * *", or else the process's.
	Zone *time.Location
	// FixedRate is the time from the start of one run to the start of the next, and
	// FixedDelay from the end of one. InitialDelay comes before the first run of either.
	FixedRate, FixedDelay, InitialDelay time.Duration
	// Disabled keeps the schedule from firing. A file's cron: "-" sets it too.
	Disabled bool
	// CatchUp is for a schedule on a durable pool: a firing that no replica was up for
	// is made up once, if it is younger than this. Zero makes up nothing.
	CatchUp time.Duration
}

// Next returns the first time after that one which Cron matches, in the schedule's
// zone and whether or not it is Disabled. Without a valid expression in Cron, it
// returns the zero time.
//
// Times that a daylight-saving change skips fire once, as the gap ends, and times
// that it repeats fire only the first time. An expression that matches every hour
// instead fires whenever the clock shows a matching time.
func (s Schedule) Next(after time.Time) time.Time {
	expression, err := cron.Parse(s.Cron)
	if err != nil {
		return time.Time{}
	}
	return expression.Next(after.In(cmp.Or(s.Zone, time.Local)))
}

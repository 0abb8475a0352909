package config

import "time"

// Schedule says when a job runs, and on which pool. Exactly one of Cron,
// FixedRate and FixedDelay is set.
type Schedule struct {
	// Pool names the pool of its runs; "" is the default pool. Cron is an expression
	// in Spring's six fields or Unix's five.
	Pool, Cron string
	// Zone is the time zone of Cron. Nil is the process's.
	Zone *time.Location
	// FixedRate is the time from the start of one run to the start of the next, and
	// FixedDelay from the end of one. InitialDelay comes before the first run of either.
	FixedRate, FixedDelay, InitialDelay time.Duration
	// Disabled keeps the schedule from firing.
	Disabled bool
	// CatchUp is for cron on a durable pool: a firing that no replica was up for is
	// made up once, if it is younger than this. Zero makes up nothing.
	CatchUp time.Duration
}

// Next returns the first firing of a cron schedule after that time. For any other
// schedule it returns the zero time.
func (s Schedule) Next(after time.Time) time.Time { panic("not built yet") }

package storage

import (
	"time"

	"github.com/poolhouse/poolhouse/executor"
)

// This file has what holds for a pool on all replicas together: its keys, its rate and its pause.

// Interest is what a replica polls a pool for.
type Interest struct {
	Pool string
	// Routes, which may be none, are those whose due tasks it would fetch.
	Routes []Route
}

// News is the answer to an [Interest].
type News struct {
	// Due is true if one of the routes has a due task.
	Due bool
	// Unadmitted is true if [Engine.Admit] has work to do.
	Unadmitted bool
	Paused     bool
	// MaxPerKey is the highest that admitted tasks may have had, or 0 if that is 1.
	MaxPerKey int
}

// Admission has a pool's settings for its keys.
type Admission struct {
	Pool string
	// MaxPerKey is at least 1.
	MaxPerKey int
	// Lowered means that tasks may have been admitted under a higher MaxPerKey. Those
	// too many are held again: at once, or if they are running, when they come back.
	Lowered bool
	// Fair makes a task that has waited for its key due only from its admission.
	Fair bool
}

// AdmissionOf returns the admission for a pool with those settings.
func AdmissionOf(pool string, settings executor.Settings) Admission {
	return Admission{Pool: pool, MaxPerKey: max(settings.MaxPerKey, 1), Fair: settings.Order == executor.Fair}
}

// Reservation asks for turns of a pool's rate. At each turn, one task may start.
type Reservation struct {
	Pool string
	// Interval and Burst are the rate.
	Interval time.Duration
	Burst    int
	// Turns is the most that are wanted.
	Turns int
	// Urgent is for tasks that only a replica's memory has. They get their turns first.
	Urgent bool
}

// Horizon is how far ahead turns are dealt out. A replica asks again well before its own
// are used up, so a slow query loses no turn.
func (r Reservation) Horizon() time.Duration {
	if r.Urgent {
		return 300 * time.Millisecond
	}
	return 150 * time.Millisecond
}

// Span returns the time that so many turns take.
func (r Reservation) Span(turns int) time.Duration {
	const longest = 20 * 365 * 24 * time.Hour // so that the nanoseconds do not overflow
	return time.Duration(min(float64(turns)*float64(r.Interval), float64(longest)))
}

const (
	// MadeUp is how long ago a turn may have passed, and still be dealt. After a longer gap
	// the pool was idle, and gets only its burst.
	MadeUp = 50 * time.Millisecond
	// KeptFor is how long after an urgent turn that had to wait the next ones are kept for
	// its replica, which may have more such tasks than it had workers to ask for.
	KeptFor = 25 * time.Millisecond
)

// Turns is the answer to a [Reservation].
type Turns struct {
	// Times are by this process's clock, earliest first. There may be none.
	Times []time.Time
	// Next is the soonest that it is worth asking again.
	Next time.Time
}

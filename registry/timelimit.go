package registry

import (
	"context"
	"time"
)

// timeLimit is a context's deadline, read before any lock is taken.
type timeLimit struct {
	at  time.Time
	set bool
}

func limitOf(ctx context.Context) timeLimit {
	at, set := ctx.Deadline()
	return timeLimit{at, set}
}

// cut shortens a wait that starts now, if it would leave less than a fifth of the time
// until the limit.
func (l timeLimit) cut(now time.Time, wait time.Duration) time.Duration {
	if !l.set {
		return wait
	}
	left := max(0, l.at.Sub(now))
	return min(wait, left-left/5)
}

// halfLeft returns half the time from then to the limit, or fallback if there is no limit.
func (l timeLimit) halfLeft(then time.Time, fallback time.Duration) time.Duration {
	if !l.set {
		return fallback
	}
	return max(0, l.at.Sub(then)/2)
}

// longestGrace is how long a stop waits for cancelled tasks to return.
const longestGrace = time.Second

// graceEnd returns until when tasks that were cancelled at that time are awaited.
func (l timeLimit) graceEnd(cancelledAt time.Time) time.Time {
	return cancelledAt.Add(min(longestGrace, l.halfLeft(cancelledAt, longestGrace)))
}

func earlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}

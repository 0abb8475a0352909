package registry

import (
	"context"
	"time"
)

// budget is the clock of the time that the pools get to finish, which is the longest
// awaitTermination. All drains share it. Registry.mu guards it.
type budget struct {
	began    time.Time // moved on by each pause; zero until the first drain
	pausedAt time.Time // zero while it runs
}

// run starts the clock, or lets it run again.
func (b *budget) run(now time.Time) {
	switch {
	case b.began.IsZero():
		b.began = now
	case !b.pausedAt.IsZero():
		b.began, b.pausedAt = b.began.Add(now.Sub(b.pausedAt)), time.Time{}
	}
}

// keepASecond leaves a second of the budget at least, however long the sources' drains
// have taken. Otherwise one hung stored task would cost the tasks that end on
// executor.Stopping, and those that the server submitted last.
func (b *budget) keepASecond(now time.Time, whole time.Duration) {
	if most := max(0, whole-time.Second); now.Sub(b.began) > most {
		b.began = now.Add(-most)
	}
}

// deadline returns when the budget ends. That is sooner, and cut is true, if it would
// leave less than a fifth of the time until the limit.
func (b *budget) deadline(now time.Time, whole time.Duration, limit timeLimit) (deadline time.Time, cut bool) {
	left := max(0, whole-now.Sub(b.began))
	if limit.set {
		available := max(0, limit.at.Sub(now))
		if usable := available - available/5; usable < left {
			return now.Add(usable), true
		}
	}
	return now.Add(left), false
}

// timeLimit is a context's deadline, read before any lock is taken.
type timeLimit struct {
	at  time.Time
	set bool
}

func limitOf(ctx context.Context) timeLimit {
	at, set := ctx.Deadline()
	return timeLimit{at, set}
}

// halfLeft returns half the time from then to the limit, or fallback if there is no limit.
func (l timeLimit) halfLeft(then time.Time, fallback time.Duration) time.Duration {
	if !l.set {
		return fallback
	}
	return max(0, l.at.Sub(then)/2)
}

func earlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}

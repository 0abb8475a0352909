package registry

import (
	"context"
	"time"
)

// The budget is the time that the pools get to finish: the longest awaitTermination.
// One clock counts it for all drains, and for the stop hooks of the scheduler and
// the store, which run before them.

// startBudget starts the budget's clock, or lets it run again after PauseBudget.
func (s *shutdownState) startBudget(now time.Time) {
	switch {
	case !s.hasBegun():
		s.began = now
		close(s.announced)
	case !s.pausedAt.IsZero():
		s.began, s.pausedAt = s.began.Add(now.Sub(s.pausedAt)), time.Time{}
	}
}

// keepASecond gives the first drain a second of the budget at least, however long the
// parts have waited. Otherwise one hung stored task would cost the tasks that end on
// executor.Stopping, and those that the server submitted last.
func (s *shutdownState) keepASecond(now time.Time, budget time.Duration) {
	if most := max(0, budget-time.Second); now.Sub(s.began) > most {
		s.began = now.Add(-most)
	}
}

// deadline returns when a wait of that length ends, counted from the start of the
// budget. It ends sooner, and cut is true, if it would leave less than a fifth of
// the time until the limit.
func (s *shutdownState) deadline(now time.Time, wait time.Duration, limit timeLimit) (deadline time.Time, cut bool) {
	left := max(0, wait-now.Sub(s.began))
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

func (r inspector) StopDeadline(ctx context.Context, pool string) time.Time {
	limit, now := limitOf(ctx), time.Now()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.shutdown.startBudget(now)
	var wait time.Duration
	if m := r.directory.Load().find(pool); m != nil && r.configOf(m).WaitForTasksToCompleteOnShutdown {
		wait = r.configOf(m).AwaitTermination
	}
	deadline, _ := r.shutdown.deadline(now, wait, limit)
	return deadline
}

func (r inspector) PauseBudget() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if s := &r.shutdown; s.hasBegun() && !s.drained && s.pausedAt.IsZero() {
		s.pausedAt = time.Now()
	}
}

func earlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}

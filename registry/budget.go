package registry

import (
	"context"
	"time"
)

// longestGrace is how long a drain waits for cancelled tasks to return.
const longestGrace = time.Second

// shutdownState is what all the drains of a registry share. The channels never
// change, and the other fields are guarded by Registry.mu.
type shutdownState struct {
	announced chan struct{} // closed when the budget starts
	poolsTold chan struct{} // closed when the first drain has told the parts and pools
	closed    chan struct{} // closed when a Shutdown has closed the pools and parts

	began     time.Time // when the budget started; from then on no setting changes
	pausedAt  time.Time // when PauseBudget stopped its clock; zero while it runs
	drained   bool      // whether any drain has begun
	active    []*drain  // the drains that are waiting
	cutLogged bool
	isClosed  bool
}

func newShutdownState() shutdownState {
	return shutdownState{announced: make(chan struct{}), poolsTold: make(chan struct{}), closed: make(chan struct{})}
}

func (s *shutdownState) hasBegun() bool { return !s.began.IsZero() }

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

// deadline returns when a wait of that length ends, counted from the start of the
// budget. It ends sooner, and cut is true, if it would leave less than a fifth of
// ctx's remaining time.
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

func (r inspector) Draining() <-chan struct{} { return r.shutdown.announced }
func (r inspector) Closed() <-chan struct{}   { return r.shutdown.closed }

func (r inspector) IsClosed() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.shutdown.isClosed
}

func (r *Registry) markClosed() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.shutdown.isClosed {
		r.shutdown.isClosed = true
		close(r.shutdown.closed)
	}
}

func (r *Registry) isDraining() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.shutdown.hasBegun()
}

func earlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}

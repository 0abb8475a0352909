package schedule

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/poolhouse/poolhouse/internal/extension"
	"github.com/poolhouse/poolhouse/internal/inside"
)

// sharedFirings is the state of the schedules on durable pools. Every replica
// offers each firing to the store, which keeps one and has some replica run it.
// Scheduler.mu guards the fields.
type sharedFirings struct {
	// handled has the schedules whose stored firings this replica runs.
	handled map[registration]bool
	// attempts has the stored firings that this replica is running, by schedule. A
	// schedule can have several if the store has taken a frozen one for lost.
	attempts map[string][]*run
	outbox   outbox
}

type registration struct{ pool, schedule string }

func newSharedFirings() sharedFirings {
	return sharedFirings{handled: map[registration]bool{}, attempts: map[string][]*run{}}
}

func errNoStore(pool string) error {
	return fmt.Errorf("its pool %q is durable, but no store is open; add durable.Module, "+
		"or without fx call durable.Start before schedule.Start", pool)
}

// storeLocked returns nil unless the registry has a store with an open database.
func (s *Scheduler) storeLocked() extension.FiringStore {
	store, _ := inside.Of(s.pools).Source(inside.Store).(extension.FiringStore)
	return store
}

// handleStoredLocked lets this replica run the entry's stored firings. That is never
// undone: a firing that is in the store when its schedule is
// disabled or removed still runs, as one in a pool's queue does.
func (s *Scheduler) handleStoredLocked(e *entry) {
	key := registration{e.when.Pool, e.name}
	if !s.started || !e.shared || e.task == nil || s.shared.handled[key] {
		return
	}
	store := s.storeLocked()
	if store == nil {
		return
	}
	handler := extension.FiringHandler{
		Run:   func(ctx context.Context, due time.Time) error { return s.runStored(ctx, e, key.pool, due) },
		Ended: func(due time.Time, err error) { s.endStored(e, due, err) },
	}
	s.shared.handled[key] = true
	s.afterUnlock(func() { store.HandleFirings(key.pool, key.schedule, handler) })
}

// currentLocked returns the entry that has taken e's place after a reload, or else e.
func (s *Scheduler) currentLocked(e *entry) *entry {
	if current := s.entries[e.name]; current != nil && !current.added {
		return current
	}
	return e
}

// runStored makes one attempt at a stored firing, on one of the pool's workers.
func (s *Scheduler) runStored(ctx context.Context, e *entry, pool string, due time.Time) error {
	r := &run{pool: pool, due: due, ended: make(chan struct{})}
	inMemory := s.beginAttempt(e, r)
	defer s.endAttempt(r)
	if inMemory != nil {
		select {
		case <-inMemory.ended:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return e.task(withDue(ctx, r.due))
}

// beginAttempt returns the run that the attempt must wait for, or nil. There can be
// one if a reload has moved the schedule between a durable pool and one in memory.
func (s *Scheduler) beginAttempt(e *entry, r *run) (inMemory *run) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r.entry = s.currentLocked(e)
	r.due = r.due.In(r.entry.zone())
	s.shared.attempts[e.name] = append(s.shared.attempts[e.name], r)
	if other := s.underWay[e.name]; other != nil && !other.entry.added {
		return other
	}
	return nil
}

func (s *Scheduler) endAttempt(r *run) {
	s.mu.Lock()
	defer s.unlock()
	name := r.entry.name
	s.shared.attempts[name] = slices.DeleteFunc(s.shared.attempts[name], func(other *run) bool { return other == r })
	close(r.ended)
	s.planDelayLocked(name)
}

func (s *Scheduler) endStored(e *entry, due time.Time, err error) {
	outcome, errorText := succeeded, textOf(err)
	if err != nil {
		outcome = failed
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.currentLocked(e).record(outcome, errorText, due, s.agenda.now().wall)
}

package schedule

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/poolhouse/poolhouse/internal/seam"
)

// sharedFirings is the state of the schedules on durable pools. Every replica
// offers each firing to the store, which keeps one and has some replica run it.
// Scheduler.mu guards the fields.
type sharedFirings struct {
	// handled has the function that ends each registration with the store.
	handled map[registration]func()
	// attempts has the stored firings that this replica is running, by schedule. A
	// schedule can have several if the store has taken a frozen one for lost.
	attempts map[string][]*run
	outbox   outbox
}

type registration struct{ pool, schedule string }

func newSharedFirings() sharedFirings {
	return sharedFirings{handled: map[registration]func(){}, attempts: map[string][]*run{}}
}

func errNoStore(pool string) error {
	return fmt.Errorf("its pool %q is durable, but no store is open; add durable.Module, "+
		"or without fx call durable.Start before schedule.Start", pool)
}

// storeLocked returns nil unless the registry has a store with an open database.
func (s *Scheduler) storeLocked() seam.FiringStore {
	store, _ := s.inside.Part(seam.StoreRole).(seam.FiringStore)
	return store
}

// handleStoredLocked lets this replica run the entry's stored firings. That lasts
// until the scheduler stops: a firing that is in the store when its schedule is
// disabled or removed still runs, as one in a pool's queue does.
func (s *Scheduler) handleStoredLocked(e *entry) {
	key := registration{e.when.Pool, e.name}
	if !s.started || !e.shared || e.task == nil || s.shared.handled[key] != nil {
		return
	}
	store := s.storeLocked()
	if store == nil {
		return
	}
	handler := seam.FiringHandler{
		Run:   func(ctx context.Context, due time.Time) error { return s.runStored(ctx, e, key.pool, due) },
		Ended: func(due time.Time, err error) { s.endStored(e, due, err) },
	}
	// The handler is registered after the lock is released, so a halt can get in
	// between. The halt then registers it itself and ends it, and none is left behind.
	register := sync.OnceValue(func() func() { return store.HandleFirings(key.pool, key.schedule, handler) })
	s.shared.handled[key] = func() { register()() }
	s.afterUnlock(func() { register() })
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
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	r := &run{pool: pool, due: due, stored: true, ended: make(chan struct{}), cancel: cancel}
	inMemory, err := s.beginAttempt(e, r)
	if err != nil {
		return err // what the job needs may have stopped, so the firing goes back to the store
	}
	defer s.endAttempt(r)

	if err = awaitRun(ctx, inMemory); err == nil {
		err = e.task(withDue(ctx, r.due))
	}
	if err != nil && errors.Is(context.Cause(ctx), errStopped) {
		return errors.Join(errStopped, err) // it goes back to the store, and uses no attempt
	}
	return err
}

// beginAttempt returns the run that the attempt must wait for, or nil. There can be
// one if a reload has moved the schedule between a durable pool and one in memory.
func (s *Scheduler) beginAttempt(e *entry, r *run) (inMemory *run, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if isClosed(s.stopping) {
		return nil, errStopped
	}
	r.entry = s.currentLocked(e)
	r.due = r.due.In(r.entry.zone())
	s.shared.attempts[e.name] = append(s.shared.attempts[e.name], r)
	if other := s.underWay[e.name]; other != nil && !other.entry.added {
		return other, nil
	}
	return nil, nil
}

// awaitRun waits until the run has ended. r may be nil.
func awaitRun(ctx context.Context, r *run) error {
	if r == nil {
		return nil
	}
	select {
	case <-r.ended:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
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

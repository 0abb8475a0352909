package schedule

import (
	"context"
	"errors"
	"fmt"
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
	// attempts has the stored firings that this replica is running.
	attempts map[*run]struct{}
	outbox   outbox
}

type registration struct{ pool, schedule string }

func newSharedFirings() sharedFirings {
	return sharedFirings{handled: map[registration]func(){}, attempts: map[*run]struct{}{}}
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
	// A halt may come before the registration is made. It then makes it first, so
	// that none is left behind.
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
	if !s.beginAttempt(e, r) {
		return errStopped // what the job needs may have stopped, so the firing goes back
	}
	defer s.endAttempt(r)

	err := e.task(withDue(ctx, r.due))
	if err != nil && errors.Is(context.Cause(ctx), errStopped) {
		return errors.Join(errStopped, err) // it goes back to the store, and uses no attempt
	}
	return err
}

func (s *Scheduler) beginAttempt(e *entry, r *run) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if isClosed(s.stopping) {
		return false
	}
	r.entry = s.currentLocked(e)
	r.due = r.due.In(r.entry.zone())
	r.entry.attempt = r
	s.shared.attempts[r] = struct{}{}
	return true
}

func (s *Scheduler) endAttempt(r *run) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r.entry.attempt == r {
		r.entry.attempt = nil
	}
	delete(s.shared.attempts, r)
	close(r.ended)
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

// storeNowLocked is RunNow for a shared schedule. Its caller hears of an error, so
// the firing does not go through the outbox.
func (s *Scheduler) storeNowLocked(e *entry, due time.Time) (submit func() error, err error) {
	store, pool := s.storeLocked(), e.when.Pool
	if store == nil {
		return nil, errNoStore(pool)
	}
	return func() error {
		ctx, cancel := context.WithTimeout(context.Background(), storeTimeout)
		defer cancel()
		result, err := store.StoreFiring(ctx, pool, e.name, due)
		if err != nil || result == seam.FiringStored {
			return err
		}
		s.mu.Lock()
		defer s.unlock()
		s.skipLocked(e, 1, due, ErrUnderWay)
		return ErrUnderWay
	}, nil
}

package schedule

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/inspect"
)

var errWithdrawn = errors.New("the schedule was stopped or moved, or its pool was shut down, before the pool had accepted the run")

// run is a firing from when it is submitted until its last attempt has ended. On a
// durable pool it is a single attempt, since the waits in between are in the store.
type run struct {
	entry  *entry
	pool   string
	due    time.Time
	manual bool          // it came from RunNow
	stored bool          // it is an attempt at a stored firing
	ended  chan struct{} // closed when it is no longer under way

	// Guarded by Scheduler.mu.
	handle   inspect.Handle // nil until the submission has returned, and on a durable pool
	cancel   func(cause error)
	unwanted bool // it is to be withdrawn unless the pool has accepted it
}

func (s *Scheduler) beginRunLocked(e *entry, due time.Time) *run {
	r := &run{entry: e, pool: e.when.Pool, due: due, ended: make(chan struct{})}
	s.underWay[e.name] = r
	return r
}

func (s *Scheduler) submitAll(runs []*run) {
	for _, r := range runs {
		_ = s.submit(r) // it has counted and logged its error
	}
}

// submit hands the run to its pool, and does not wait for room.
func (s *Scheduler) submit(r *run) error {
	handle, err := s.handToPool(r)
	if err != nil {
		kind := inspect.Withdrawn
		if !errors.Is(err, executor.ErrShutdown) {
			kind = inspect.Failed
			s.log.Error("scheduled run could not be submitted",
				zap.String("schedule", r.entry.name), zap.String("pool", r.pool), zap.Error(err))
		}
		s.endRun(r, inspect.Outcome{Kind: kind, Err: err})
		return err
	}
	s.mu.Lock()
	defer s.unlock()
	r.handle, r.cancel = handle, handle.Cancel
	if r.unwanted { // it was called off while there was no handle to do that with
		s.withdrawLocked(r)
	}
	return nil
}

func (s *Scheduler) handToPool(r *run) (inspect.Handle, error) {
	if s.stopped() {
		return nil, errStopped
	}
	pool, err := s.pools.Get(r.pool)
	if err != nil {
		return nil, err
	}
	// Decorators and handlers find Due in the submitter's context. The task gets it
	// a second time, because a context filter may hide that context's values.
	return inspect.Of(pool).Submit(withDue(s.values, r.due), inspect.Submission{
		Name:      r.entry.name,
		Task:      func(ctx context.Context) error { return r.entry.task(withDue(ctx, r.due)) },
		Admission: inspect.WhenThereIsRoom,
		Stopping:  s.draining,
		Ended:     func(outcome inspect.Outcome) { s.endRun(r, outcome) },
	})
}

// withdrawLocked takes the run back if it still waits for room. r may be nil.
func (s *Scheduler) withdrawLocked(r *run) {
	if r == nil {
		return
	}
	r.unwanted = true
	if handle := r.handle; handle != nil {
		s.afterUnlock(func() { handle.Withdraw() })
	}
}

func (s *Scheduler) endRun(r *run, outcome inspect.Outcome) {
	errorText := textOf(outcome.Err)
	s.mu.Lock()
	defer s.unlock()
	delete(s.underWay, r.entry.name)
	close(r.ended)
	if outcome.Kind == inspect.Withdrawn && s.hasMovedLocked(r) {
		s.fireLocked(r.entry, r.due)
		return
	}

	now := s.agenda.now()
	switch outcome.Kind {
	case inspect.Succeeded:
		r.entry.record(succeeded, "", r.due, now.wall)
	case inspect.Dropped:
		r.entry.record(dropped, errorText, r.due, now.wall)
	case inspect.Withdrawn:
		s.skipLocked(r.entry, 1, r.due, errWithdrawn)
	default:
		r.entry.record(failed, errorText, r.due, now.wall)
	}
	s.planDelayLocked(r.entry.name)
}

// hasMovedLocked reports whether a reload has given the run's schedule another pool
// in memory, where the run can take place instead.
func (s *Scheduler) hasMovedLocked(r *run) bool {
	e := r.entry
	return s.entries[e.name] == e && e.when.Pool != r.pool && !e.shared && !e.when.Disabled && !s.stopped()
}

package schedule

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/poolhouse/poolhouse/internal/seam"
)

// ErrUnderWay means that [Scheduler.RunNow] found the schedule's last run unfinished.
var ErrUnderWay = errors.New("the last run is still under way")

// RunNow starts a run of the schedule, even a disabled one, and does not wait for
// it. The next firing stays where it was. If the last run is unfinished, RunNow
// counts a skip and returns [ErrUnderWay]. Once a drain has begun, it returns
// [executor.ErrShutdown]. Before the application has started the scheduler, the
// run waits for that.
//
// On a durable pool it waits for the database, and any replica may do the run.
func (s *Scheduler) RunNow(name string) error {
	s.mu.Lock()
	submit, err := s.runNowLocked(name)
	s.unlock()
	if err == nil {
		err = submit()
	}
	if err != nil {
		return fmt.Errorf("schedule %q: %w", name, err)
	}
	return nil
}

func (s *Scheduler) runNowLocked(name string) (submit func() error, err error) {
	e := s.entries[name]
	switch {
	case e == nil:
		return nil, fmt.Errorf("no such schedule; %s", listSchedules(s.entries))
	case e.task == nil:
		return nil, errors.New("it has no job")
	case s.stopped():
		return nil, errStopped
	case !s.started && e.runAtStart:
		return nil, ErrUnderWay
	case !s.started:
		e.runAtStart = true
		return func() error { return nil }, nil
	}
	due := s.agenda.now().wall.In(e.zone())
	if s.skipIfUnderWayLocked(e, due) {
		return nil, ErrUnderWay
	}
	if e.shared {
		return s.storeNowLocked(e, due)
	}
	r := s.beginRunLocked(e, due)
	r.manual = true
	return func() error { return s.submit(r) }, nil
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

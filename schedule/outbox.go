package schedule

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/internal/seam"
)

const (
	// storeTimeout bounds one exchange with the database.
	storeTimeout = 10 * time.Second
	// storeBackoff is the pause after an exchange that failed.
	storeBackoff = time.Second
)

var errNotStored = errors.New("this replica could not store it")

// outbox holds the firings that are on their way to the store, so that the timer
// never waits for the database. One goroutine sends them, and exists only while
// there are any. A firing that fails is tried again until its schedule's next
// firing replaces it, so an outage leaves at most one for each schedule.
type outbox struct {
	queue  []*offer
	cancel context.CancelFunc // interrupts the goroutine
	done   chan struct{}      // closed when the goroutine returns; nil while there is none
}

// offer is a firing for the store.
type offer struct {
	entry  *entry
	timing timing
	due    time.Time
	// catchUp marks a search for a missed firing. The last firing between oldest and
	// due is stored, unless a replica has offered it already.
	catchUp bool
	oldest  time.Time
	err     error // why the last try failed; guarded by Scheduler.mu
}

func (s *Scheduler) offerLocked(e *entry, due time.Time) {
	s.enqueueLocked(&offer{entry: e, timing: e.timing, due: due})
}

// catchUpLocked makes up the last firing that was missed within that time before now.
// It also makes the schedule known to the store, so that even a first firing can be
// made up by a later start.
func (s *Scheduler) catchUpLocked(e *entry, now moment, within time.Duration) {
	if s.started && e.shared && !e.when.Disabled && e.when.Cron != "" && e.when.CatchUp > 0 {
		s.enqueueLocked(&offer{entry: e, timing: e.timing, due: now.wall, catchUp: true, oldest: now.wall.Add(-within)})
	}
}

func (s *Scheduler) enqueueLocked(o *offer) {
	s.withdrawOfferLocked(o.entry)
	box := &s.shared.outbox
	o.entry.offer = o
	box.queue = append(box.queue, o)
	if box.done == nil {
		ctx, cancel := context.WithCancel(context.Background())
		box.cancel, box.done = cancel, make(chan struct{})
		go s.sendOffers(ctx, s.storeLocked())
	}
}

// withdrawOfferLocked gives up the entry's offer. One that is being sent just now
// may still arrive, but is not tried again.
func (s *Scheduler) withdrawOfferLocked(e *entry) {
	if e.offer == nil {
		return
	}
	box := &s.shared.outbox
	if i := slices.Index(box.queue, e.offer); i >= 0 {
		box.queue = slices.Delete(box.queue, i, i+1)
		s.giveUpLocked(e.offer)
	}
	e.offer = nil
}

func (s *Scheduler) giveUpLocked(o *offer) {
	switch {
	case o.catchUp: // there may have been nothing to make up, and a failure was logged
	case o.err == nil:
		s.skipLocked(o.entry, 1, o.due, fmt.Errorf("%w in time", errNotStored))
	default:
		s.skipLocked(o.entry, 1, o.due, errors.Join(errNotStored, o.err))
	}
}

func (s *Scheduler) sendOffers(ctx context.Context, store seam.FiringStore) {
	for o := s.takeOffer(); o != nil; o = s.takeOffer() {
		due, result, err := s.send(ctx, store, o)
		s.settle(o, due, result, err)
		if err != nil {
			await(ctx, s.stopping, time.Now().Add(storeBackoff))
		}
	}
}

// takeOffer returns the oldest offer. If there is none, the goroutine must return.
func (s *Scheduler) takeOffer() *offer {
	s.mu.Lock()
	defer s.mu.Unlock()
	box := &s.shared.outbox
	if len(box.queue) == 0 {
		box.cancel()
		close(box.done)
		*box = outbox{}
		return nil
	}
	o := box.queue[0]
	box.queue = box.queue[1:]
	return o
}

// send returns the time of the firing that it offered, which is zero if there was
// nothing to catch up.
func (s *Scheduler) send(ctx context.Context, store seam.FiringStore, o *offer) (due time.Time, _ seam.FiringResult, _ error) {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	if due = o.due; o.catchUp {
		last, err := store.LastFiring(ctx, o.entry.name)
		if err != nil || last.IsZero() { // a new schedule has missed nothing
			return time.Time{}, seam.FiringStored, err
		}
		if last.Before(o.oldest) {
			last = o.oldest
		}
		if due = o.timing.latest(last, o.due); due.IsZero() {
			return due, seam.FiringStored, nil
		}
		s.log.Info("schedule makes up a missed firing", zap.String("schedule", o.entry.name), zap.Time("due", due))
	}
	result, err := store.StoreFiring(ctx, o.timing.when.Pool, o.entry.name, due)
	return due, result, err
}

// settle counts what became of an offer, or queues it for another try.
func (s *Scheduler) settle(o *offer, due time.Time, result seam.FiringResult, err error) {
	s.mu.Lock()
	defer s.unlock()
	e := o.entry
	o.err = err
	if err != nil && e.offer == o && !s.stopped() {
		s.shared.outbox.queue = append(s.shared.outbox.queue, o)
		if !e.storeFailing {
			e.storeFailing = true
			s.afterUnlock(func() {
				s.log.Warn("schedule could not store a firing, and keeps trying until its next one",
					zap.String("schedule", e.name), zap.Time("due", o.due), zap.Error(err))
			})
		}
		return
	}
	if e.offer == o {
		e.offer = nil
	}
	switch {
	case err != nil:
		s.giveUpLocked(o)
	case result == seam.FiringSkipped:
		s.skipLocked(e, 1, due, ErrUnderWay)
		fallthrough
	default:
		e.storeFailing = false
	}
}

// finishOffers gives the firings that came just before the stop a moment to reach
// the store. Those that do not are reported as skipped.
func (s *Scheduler) finishOffers(ctx context.Context) {
	s.mu.Lock()
	box := s.shared.outbox
	s.mu.Unlock()
	if box.done != nil && !await(ctx, box.done, deadlineWithin(ctx, longestGrace)) {
		box.cancel()
		await(ctx, box.done, deadlineWithin(ctx, longestGrace))
	}
}

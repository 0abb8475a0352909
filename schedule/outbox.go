package schedule

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/internal/chans"
	"github.com/poolhouse/poolhouse/internal/extension"
)

const (
	// storeTimeout bounds one exchange with the database.
	storeTimeout = 10 * time.Second
	// storeBackoff is the pause after an exchange that failed.
	storeBackoff = time.Second
	// largestBatch is the most offers in one exchange.
	largestBatch = 500
	// lastOffersWithin is how long a stop waits for the database to take the last firings.
	lastOffersWithin = time.Second
)

var errNotStored = errors.New("this replica could not store it")

// outbox holds the offers that are on their way to the store, so that the timer
// never waits for the database. One goroutine sends them, and exists only while
// there are any. A firing that fails is tried again until its schedule's next
// firing replaces it, so an outage leaves at most one for each schedule.
type outbox struct {
	queue  []*offer
	cancel context.CancelFunc // interrupts the goroutine
	done   chan struct{}      // closed when the goroutine returns; nil while there is none
}

// offerKind is what an offer tells the store. An entry has at most one offer of each.
type offerKind int

const (
	// announcement tells the schedule's beat, and makes up the last firing that was missed
	// between oldest and due.
	announcement offerKind = iota
	// firing is for the time due.
	firing
	offerKinds
)

type offer struct {
	kind        offerKind
	entry       *entry
	timing      timing
	oldest, due time.Time
	err         error // why the last try failed; guarded by Scheduler.mu
}

func (s *Scheduler) offerLocked(e *entry, due time.Time) {
	s.enqueueLocked(&offer{kind: firing, entry: e, timing: e.timing, due: due})
}

// announceLocked makes the schedule's beat known to the store, so that a later start can tell
// what it has missed. It makes up the last firing that was missed within that time before now.
func (s *Scheduler) announceLocked(e *entry, within time.Duration) {
	if s.started && !s.stopped() && e.shared && !e.when.Disabled {
		now := s.agenda.now().wall
		s.enqueueLocked(&offer{kind: announcement, entry: e, timing: e.timing, oldest: now.Add(-within), due: now})
	}
}

// catchUpLocked is announceLocked for a start. A replica offers nothing during its initial delay.
func (s *Scheduler) catchUpLocked(e *entry) {
	if !e.shared || e.when.InitialDelay == 0 {
		s.announceLocked(e, e.when.CatchUp)
		return
	}
	time.AfterFunc(e.when.InitialDelay, func() {
		s.mu.Lock()
		defer s.unlock()
		if s.entries[e.name] == e {
			s.announceLocked(e, e.when.CatchUp)
		}
	})
}

func (s *Scheduler) enqueueLocked(o *offer) {
	s.withdrawOfferLocked(o.entry, o.kind)
	box := &s.shared.outbox
	o.entry.offers[o.kind] = o
	box.queue = append(box.queue, o)
	if box.done == nil {
		ctx, cancel := context.WithCancel(context.Background())
		box.cancel, box.done = cancel, make(chan struct{})
		go s.sendOffers(ctx, s.storeLocked())
	}
}

// withdrawOfferLocked gives up the entry's offer. One that is being sent just now
// may still arrive, but is not tried again.
func (s *Scheduler) withdrawOfferLocked(e *entry, kind offerKind) {
	o, box := e.offers[kind], &s.shared.outbox
	if o == nil {
		return
	}
	if i := slices.Index(box.queue, o); i >= 0 {
		box.queue = slices.Delete(box.queue, i, i+1)
		s.giveUpLocked(o)
	}
	e.offers[kind] = nil
}

func (s *Scheduler) giveUpLocked(o *offer) {
	switch {
	case o.kind == announcement: // there may have been nothing to make up, and a failure was logged
	case o.err == nil:
		s.skipLocked(o.entry, 1, o.due, fmt.Errorf("%w in time", errNotStored))
	default:
		s.skipLocked(o.entry, 1, o.due, errors.Join(errNotStored, o.err))
	}
}

func (s *Scheduler) sendOffers(ctx context.Context, store extension.FiringStore) {
	for batch := s.takeOffers(); batch != nil; batch = s.takeOffers() {
		send := s.sendFirings
		if batch[0].kind == announcement {
			send = s.sendAnnouncements
		}
		exchange, cancel := context.WithTimeout(ctx, storeTimeout)
		err := send(exchange, store, batch)
		if cancel(); err != nil {
			await(ctx, s.stopping, storeBackoff)
		}
	}
}

// takeOffers returns the oldest offer, and the next of its kind. If there is none,
// the goroutine must return.
func (s *Scheduler) takeOffers() (batch []*offer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	box := &s.shared.outbox
	if len(box.queue) == 0 {
		box.cancel()
		close(box.done)
		*box = outbox{}
		return nil
	}
	var rest []*offer
	for _, o := range box.queue {
		if o.kind == box.queue[0].kind && len(batch) < largestBatch {
			batch = append(batch, o)
		} else {
			rest = append(rest, o)
		}
	}
	box.queue = rest
	return batch
}

func (s *Scheduler) sendFirings(ctx context.Context, store extension.FiringStore, batch []*offer) error {
	firings := make([]extension.Firing, len(batch))
	for i, o := range batch {
		firings[i] = extension.Firing{Pool: o.timing.when.Pool, Schedule: o.entry.name, Due: o.due}
	}
	skipped, err := store.StoreFirings(ctx, firings)
	s.mu.Lock()
	defer s.unlock()
	for i, o := range batch {
		if s.settleLocked(o, err); err == nil && skipped[i] {
			s.skipLocked(o.entry, 1, o.due, ErrUnderWay)
		}
	}
	return err
}

func (s *Scheduler) sendAnnouncements(ctx context.Context, store extension.FiringStore, batch []*offer) error {
	beats := map[string]string{}
	for _, o := range batch {
		beats[o.entry.name] = o.timing.beat()
	}
	histories, err := store.Announce(ctx, beats)
	missed := make([]time.Time, len(batch))
	for i := 0; i < len(batch) && err == nil; i++ {
		o := batch[i]
		var latest time.Time
		if missed[i], latest = o.timing.missed(histories[o.entry.name], o.oldest, o.due); missed[i].IsZero() && !latest.IsZero() {
			s.log.Warn("schedule has been moved to a time that has just passed, and does not make that up; use RunNow if the run is still wanted",
				zap.String("schedule", o.entry.name), zap.Time("due", latest))
		}
	}

	s.mu.Lock()
	defer s.unlock()
	for i, o := range batch {
		e, wanted := o.entry, o.entry.offers[announcement] == o
		// A firing that is on its way is later than the missed one, and stands for that too.
		if s.settleLocked(o, err); wanted && !missed[i].IsZero() && e.offers[firing] == nil {
			s.offerLocked(e, missed[i])
			s.afterUnlock(func() {
				s.log.Info("schedule makes up a missed firing", zap.String("schedule", e.name), zap.Time("due", missed[i]))
			})
		}
	}
	return err
}

// settleLocked ends an offer that has been sent, or queues it for another try.
func (s *Scheduler) settleLocked(o *offer, err error) {
	e := o.entry
	o.err = err
	if err != nil && e.offers[o.kind] == o && !s.stopped() {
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
	if e.offers[o.kind] == o {
		e.offers[o.kind] = nil
	}
	if err != nil {
		s.giveUpLocked(o)
	} else {
		e.storeFailing = false
	}
}

// finishOffers gives the firings that came just before the stop a moment to reach
// the store. Those that do not are reported as skipped.
func (s *Scheduler) finishOffers(ctx context.Context) {
	s.mu.Lock()
	box := s.shared.outbox
	s.mu.Unlock()
	if box.done != nil && !await(ctx, box.done, lastOffersWithin) {
		box.cancel()
		await(ctx, box.done, lastOffersWithin)
	}
}

// await reports whether done closed within that time. It leaves at least half of ctx's
// remaining time to whatever stops next.
func await(ctx context.Context, done <-chan struct{}, wait time.Duration) bool {
	if deadline, ok := ctx.Deadline(); ok {
		wait = min(wait, time.Until(deadline)/2)
	}
	select {
	case <-done:
	case <-time.After(wait):
	case <-ctx.Done():
	}
	return chans.IsClosed(done)
}

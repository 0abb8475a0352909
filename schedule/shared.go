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

const (
	// storeTimeout bounds one exchange with the database.
	storeTimeout = 10 * time.Second
	// storeBackoff is the pause after an exchange that failed.
	storeBackoff = time.Second
	// lastOffersWithin is how long a stop waits for the database to take the last firings.
	lastOffersWithin = time.Second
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

func (s *Scheduler) sendOffers(ctx context.Context, store extension.FiringStore) {
	for o := s.takeOffer(); o != nil; o = s.takeOffer() {
		due, result, err := s.send(ctx, store, o)
		s.settle(o, due, result, err)
		if err != nil {
			await(ctx, s.stopping, storeBackoff)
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
func (s *Scheduler) send(ctx context.Context, store extension.FiringStore, o *offer) (due time.Time, _ extension.FiringResult, _ error) {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	if due = o.due; o.catchUp {
		last, err := store.LastFiring(ctx, o.entry.name)
		if err != nil || last.IsZero() { // a new schedule has missed nothing
			return time.Time{}, extension.FiringStored, err
		}
		if last.Before(o.oldest) {
			last = o.oldest
		}
		if due = o.timing.latest(last, o.due); due.IsZero() {
			return due, extension.FiringStored, nil
		}
		s.log.Info("schedule makes up a missed firing", zap.String("schedule", o.entry.name), zap.Time("due", due))
	}
	result, err := store.StoreFiring(ctx, o.timing.when.Pool, o.entry.name, due)
	return due, result, err
}

// settle counts what became of an offer, or queues it for another try.
func (s *Scheduler) settle(o *offer, due time.Time, result extension.FiringResult, err error) {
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
	case result == extension.FiringSkipped:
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

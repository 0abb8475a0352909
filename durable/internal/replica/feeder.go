package replica

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/taskstore"
)

const (
	// pollEvery is how soon an idle pool finds a task that another replica or a
	// transaction has stored, and how soon it follows a change of its settings.
	pollEvery = 75 * time.Millisecond
	// afterFailure is how long a loop leaves the database alone after an error.
	afterFailure = 500 * time.Millisecond
	// largeBacklog is how many tasks a fetch can step over in about a millisecond.
	largeBacklog = 1000
)

// Handler runs the tasks of one route.
type Handler struct {
	// Name is the name of its tasks in the pool.
	Name string
	// Run makes one attempt, with the arguments as JSON.
	Run func(ctx context.Context, args []byte) error
	// Ended, if not nil, hears of a task that has ended for good, once the store knows.
	Ended func(args []byte, err error)
}

// feeder fetches one pool's tasks.
type feeder struct {
	name string
	pool *executor.Pool
	wake signal

	// Replica.mu guards these.
	handlers map[string]*Handler // by kind
	kinds    []string            // the keys of handlers, replaced as a whole
	unended  int                 // claims that have no result yet
	atRisk   int                 // claims that were submitted, and whose results are not written yet
	next     []*claim            // fetched, and to be submitted when fewer than max are at risk
	gather   *time.Timer         // set while ended tasks wait for their neighbours
	refused  bool                // the pool was shut down, apart from its registry

	// Only the feeder's goroutine uses this.
	appetite appetite
}

// Handle lets the replica run the route's tasks on the pool, until stop is called.
func (r *Replica) Handle(pool string, route taskstore.Route, handler Handler) (stop func()) {
	p, err := r.pools.Get(pool)
	if err != nil {
		return func() {} // the callers have checked the name, and a registry never loses a pool
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	f := r.feeders[pool]
	if f == nil {
		f = &feeder{name: pool, pool: p, wake: newSignal(), handlers: map[string]*Handler{}}
		r.feeders[pool] = f
		if r.fetching && !r.closed {
			r.loops.Go(func() { r.feed(f) })
		}
	}
	f.handlers[route.Kind], f.kinds = &handler, nil
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if f.handlers[route.Kind] == &handler {
			delete(f.handlers, route.Kind)
			f.kinds = nil
		}
	}
}

// StartFetching starts the feeders. They stop when the registry's drain is announced.
func (r *Replica) StartFetching() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.fetching || r.closed {
		return
	}
	r.fetching = true
	for _, f := range r.feeders {
		r.loops.Go(func() { r.feed(f) })
	}
}

func (r *Replica) wakeFeeder(pool string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if f := r.feeders[pool]; f != nil {
		f.wake.raise()
	}
}

func (r *Replica) feed(f *feeder) {
	defer r.withdrawUnstarted(f)
	poll := time.NewTimer(pollEvery)
	defer poll.Stop()
	for !r.isDraining() {
		wake := f.wake
		wait, err := r.feedOnce(f)
		if err != nil {
			r.noteFailure("fetching tasks", err)
			wake, wait = nil, afterFailure
		}
		poll.Reset(wait)
		select {
		case <-wake:
		case <-poll.C:
		case <-r.pools.Draining():
		case <-r.background.Done():
			return
		}
	}
}

func (r *Replica) isDraining() bool {
	select {
	case <-r.pools.Draining():
		return true
	default:
		return false
	}
}

// feedOnce fetches as many tasks as the pool can start soon, and submits them. It
// returns when to look again if nothing wakes the feeder.
func (r *Replica) feedOnce(f *feeder) (wait time.Duration, err error) {
	stats := f.pool.Stats()
	if f.appetite.follow(f.pool.Settings(), stats) {
		r.withdrawUnstarted(f)
	}
	if err := r.startSuspect(f); err != nil {
		return 0, err
	}
	if r.submitNext(f) {
		return gatherFor, nil // if they are quick, the next fetch can replace them all
	}
	token, kinds, limit := r.beginFetch(f, stats)
	if limit == 0 {
		return pollEvery, nil
	}
	// Close does not cancel a fetch, which might then claim tasks without telling us.
	ctx, cancel := context.WithTimeout(context.Background(), r.timing.Query)
	defer cancel()
	fetch := r.store.Fetch
	if r.isCrowded(f) {
		fetch = r.store.FetchByKind
	}
	fetched, err := fetch(ctx, token, taskstore.QueueOf(f.name), kinds, limit)
	f.appetite.took(r.endFetch(f, token, fetched), time.Now())
	r.submitNext(f)
	if len(fetched) == largestFetch {
		return 0, err // there may be more, and room for it
	}
	return pollEvery, err
}

// isCrowded reports whether the last survey found a large backlog in the feeder's
// pool, with tasks in it that this replica has no handler for.
func (r *Replica) isCrowded(f *feeder) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	backlog := r.figures.backlogs[taskstore.QueueOf(f.name)]
	return backlog.Due > largeBacklog && slices.ContainsFunc(backlog.DueKinds, func(kind string) bool { return f.handlers[kind] == nil })
}

// submitNext submits fetched tasks, and reports whether there were any that it could.
// The fetch that replaces an ended task overlaps the writing of its result, but the
// new task starts only after that write. So a crash repeats at most max tasks.
func (r *Replica) submitNext(f *feeder) bool {
	r.mu.Lock()
	count := max(0, min(len(f.next), f.appetite.max-f.atRisk))
	claims := slices.Clone(f.next[:count])
	f.next = slices.Delete(f.next, 0, count)
	r.mu.Unlock()
	for _, c := range claims {
		r.submit(c)
	}
	return count > 0
}

// beginFetch returns a limit of 0 if there is to be no fetch.
func (r *Replica) beginFetch(f *feeder, stats executor.Stats) (token string, kinds []string, limit int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(f.handlers) == 0 || len(f.next) > 0 || f.refused || r.yieldsToSuspectLocked() || !r.holdsLeaseLocked() {
		return "", nil, 0
	}
	if limit = f.appetite.room(stats, f.unended, time.Now()); limit == 0 {
		return "", nil, 0
	}
	if f.kinds == nil {
		f.kinds = slices.Sorted(maps.Keys(f.handlers))
	}
	r.fetches++
	token = taskstore.Token(r.id, r.fetches)
	r.inFlight[token] = struct{}{}
	return token, f.kinds, limit
}

// endFetch records the claims, and returns how many of them are to run.
func (r *Replica) endFetch(f *feeder, token string, fetched []taskstore.Fetched) (kept int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.inFlight, token)

	claims := make([]*claim, len(fetched))
	for i, task := range fetched {
		c := &claim{Fetched: task, feeder: f, handler: f.handlers[task.Kind]}
		claims[i], r.claims[c.Ticket] = c, c
		f.unended++
	}
	// A drain or a freeze may have come during the fetch.
	wanted := !r.isDraining() && r.holdsLeaseLocked()
	if i := slices.IndexFunc(claims, (*claim).isSuspect); wanted && i >= 0 && r.suspect == nil {
		r.suspect = claims[i]
		f.wake.raise()
	}
	for _, c := range claims {
		if c.handler == nil || !wanted || r.suspect != nil && c != r.suspect {
			r.endLocked(c, c.HandedBack())
			continue
		}
		kept++
		if c != r.suspect {
			f.next = append(f.next, c)
		}
	}
	return kept
}

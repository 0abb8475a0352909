package replica

import (
	"context"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/chans"
	"github.com/poolhouse/poolhouse/internal/inside"
	"github.com/poolhouse/poolhouse/internal/storage"
)

const (
	// pollEvery is how soon an idle pool finds a task that another replica or a
	// transaction has stored, and how soon it follows a change of its settings.
	pollEvery = 70 * time.Millisecond
	// untilWoken is the wait of a fetcher that expects nothing.
	untilWoken = time.Duration(math.MaxInt64)
	// afterFailure is how long a loop leaves the database alone after an error.
	afterFailure = 500 * time.Millisecond
	// largestFetch is the most tasks that one query claims.
	largestFetch = 500
	// mostWhenUnbounded stands in for a max of unbounded, which would draw the whole
	// backlog into memory.
	mostWhenUnbounded = 10_000
	// largestLoad is how many bytes of large arguments one query reads, unless one task has
	// more. With loadsAtOnce, it lets each query end in time on a slow link.
	largestLoad, loadsAtOnce = 1 << 20, 2
)

// Handler runs the tasks of one route. It has no exported fields, so that
// durable.Handler can be defined as this type and stay opaque.
type Handler struct {
	route storage.Route
	run   Run
	// ended, if not nil, hears of a task that has ended for good, once the store knows.
	ended func(args []byte, err error)
}

// Run makes one attempt, with the arguments as JSON.
type Run func(ctx context.Context, args []byte) error

// NewHandler returns the handler of a route.
func NewHandler(route storage.Route, run Run) Handler { return Handler{route: route, run: run} }

// Parts returns what NewHandler was given.
func (h Handler) Parts() (storage.Route, Run) { return h.route, h.run }

// fetcher fetches one pool's tasks. Every durable pool has one.
type fetcher struct {
	name string
	pool *executor.Pool
	wake chan struct{}

	// Replica.mu guards these.
	handlers   map[storage.Route]*Handler
	routes     []storage.Route // the keys of handlers, replaced as a whole
	unended    int             // claims that have no result yet
	atRisk     int             // claims that were submitted, and whose results are not written yet
	next       []*claim        // fetched, and to be submitted when fewer than the limit are at risk
	gather     *time.Timer     // set while ended tasks wait for their neighbours
	hasWork    bool            // the store may have a due task, so a fetch is worth its cost
	hungry     bool            // it would fetch if it had work, so the poll looks for some
	paused     bool            // for all replicas
	pauseCalls int             // how often this replica has set that
	keys       keyWork
	heldByRate time.Time // when the rate last left due tasks in the store

	// Only the fetcher's goroutine uses these.
	demand    inside.Demand // the pool's latest
	nextTurns time.Time     // the rate has none before then
}

func newFetcher(name string, pool *executor.Pool) *fetcher {
	return &fetcher{
		name: name, pool: pool, wake: make(chan struct{}, 1), hasWork: true, handlers: map[storage.Route]*Handler{},
		keys: keyWork{wake: make(chan struct{}, 1)},
	}
}

// Handle lets the replica run the handler's tasks. Their pool must be durable.
func (r *Replica) Handle(handler Handler) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f := r.fetchers[handler.route.Pool]
	f.handlers[handler.route], f.routes = &handler, nil
}

// StartFetching starts the fetchers.
func (r *Replica) StartFetching() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.fetching || r.closed {
		return
	}
	r.fetching = true
	for _, f := range r.fetchers {
		r.loops.Go(func() { r.fetch(f) })
	}
}

func (f *fetcher) routesLocked() []storage.Route {
	if f.routes == nil {
		f.routes = slices.Collect(maps.Keys(f.handlers))
	}
	return f.routes
}

func (r *Replica) fetch(f *fetcher) {
	defer r.withdrawUnstarted(f)
	poll := time.NewTimer(pollEvery)
	defer poll.Stop()
	for !chans.IsClosed(r.stopping) {
		wake := f.wake
		wait, err := r.fetchOnce(f)
		if wait = min(wait, r.longestWait(f)); err != nil {
			r.noteFailure("fetching tasks", err)
			wake, wait = nil, afterFailure
		}
		if poll.Stop(); wait != untilWoken {
			poll.Reset(wait)
		}
		select {
		case <-wake:
		case <-poll.C:
		case <-r.stopping:
		case <-r.background.Done():
			return
		}
	}
}

// longestWait is how soon the fetcher looks at its pool, which does not say when its settings
// change or its closures end. With a watched store, it looks only while it has tasks to start.
func (r *Replica) longestWait(f *fetcher) time.Duration {
	if r.watched == nil {
		return pollEvery
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if f.hasWork && len(f.handlers) > 0 && !f.paused || len(f.next) > 0 {
		return time.Second
	}
	return untilWoken
}

// fetchOnce fetches as many tasks as the pool can start soon, and submits them. It leaves
// the rest to other replicas. It returns when to look again if nothing wakes the fetcher.
func (r *Replica) fetchOnce(f *fetcher) (wait time.Duration, err error) {
	r.followDemand(f)
	if submitted, err := r.submitNext(f); submitted || err != nil {
		return gatherFor, err // if they are quick, the next fetch can replace them all
	}
	fetch, wait := r.beginFetch(f)
	if fetch.Limit == 0 {
		return wait, nil
	}
	// Close does not cancel a fetch, which might then claim tasks without telling us.
	ctx, cancel := context.WithTimeout(context.Background(), r.timing.Query)
	defer cancel()
	fetched, more, err := r.claim(ctx, f, fetch)
	if r.endFetch(f, fetch.Token, fetched, more); err != nil {
		return 0, err
	}
	if _, err = r.submitNext(f); len(fetched) == largestFetch || time.Until(f.nextTurns) > 0 {
		return 0, err // there may be more, and room for it
	}
	return untilWoken, err
}

// followDemand asks the pool what it wants, and hands back the tasks that may no longer start soon.
func (r *Replica) followDemand(f *fetcher) {
	before := f.demand
	f.demand = inside.Of(f.pool).Source().Demand()
	r.mu.Lock()
	if f.paused {
		f.demand.Tasks, f.demand.Limit = 0, 0
	}
	r.mu.Unlock()
	now := f.demand
	if now.Interval != before.Interval || now.Burst != before.Burst {
		f.nextTurns = time.Time{}
	}
	if now.Limit == 0 || now.Limit < before.Limit || now.Interval > before.Interval || now.MaxPerKey < before.MaxPerKey {
		r.withdrawUnstarted(f)
	}
}

// beginFetch returns a limit of 0 if there is to be no fetch, and then when to look again.
func (r *Replica) beginFetch(f *fetcher) (_ storage.Fetch, wait time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	kept, allKeptFor := f.keys.placesKept()
	if wait = max(allKeptFor, time.Until(f.nextTurns)); wait > 0 {
		return storage.Fetch{}, wait
	}
	limit := f.demand.Tasks
	if f.demand.Limit == executor.Unbounded {
		limit = min(limit, mostWhenUnbounded-f.unended)
	}
	limit = min(limit-kept, largestFetch)
	if f.hungry = limit > 0 && len(f.next) == 0 && len(f.handlers) > 0 && r.holdsLeaseLocked(); !f.hungry || !f.keys.mayFetch(f.demand, r.timing.Query/10) || !f.hasWork {
		return storage.Fetch{}, untilWoken
	}
	f.hasWork = false // before the fetch, which may miss a task that is stored meanwhile
	r.fetches++
	token := storage.Token(r.id, r.fetches)
	r.inFlight[token] = struct{}{}
	return storage.Fetch{Token: token, Routes: f.routesLocked(), Limit: limit, MostCrashes: r.mostCrashesLocked(f), Trial: f.demand.Trial}, 0
}

// endFetch records the claims.
func (r *Replica) endFetch(f *fetcher, token string, fetched []storage.Fetched, more bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.inFlight, token)
	f.hasWork = f.hasWork || more
	f.unended += len(fetched)
	if r.watched != nil && len(fetched) > 0 {
		chans.Notify(r.checkClaims) // no heartbeat is coming, and a task may have been cancelled during the fetch
	}
	// A drain or a freeze may have come during the fetch.
	now, wanted := time.Now(), !chans.IsClosed(r.stopping) && r.holdsLeaseLocked()
	for _, task := range fetched {
		c := &claim{Fetched: task, replica: r, fetcher: f, handler: f.handlers[task.Route], fetchedAt: now}
		if r.claims[c.ClaimID] = c; wanted && r.admitLocked(c) {
			f.next = append(f.next, c)
		} else {
			r.endLocked(c, c.HandedBack())
		}
	}
}

// submitNext submits fetched tasks, and reports whether there were any that it could.
// The fetch that replaces an ended task overlaps the writing of its result, but the
// new task starts only after that write. So a crash repeats at most max tasks.
func (r *Replica) submitNext(f *fetcher) (bool, error) {
	r.mu.Lock()
	claims := slices.Clone(f.next[:max(0, min(len(f.next), f.demand.Limit-f.atRisk))])
	r.mu.Unlock()
	count, err := r.load(claims)
	if err == nil {
		err = r.markSuspects(claims[:count])
	}
	if err != nil || count == 0 || chans.IsClosed(r.stopping) {
		return false, err
	}
	if count < len(claims) {
		chans.Notify(f.wake)
	}
	r.mu.Lock()
	f.next = slices.Delete(f.next, 0, count) // only this goroutine changes it
	r.mu.Unlock()
	for _, c := range claims[:count] {
		r.submit(c)
	}
	return true, nil
}

// load reads the large arguments of the first few claims, and returns how many are then ready.
func (r *Replica) load(claims []*claim) (ready int, err error) {
	var ids []int64
	var lacking []*claim
	for size := 0; ready < len(claims); ready++ {
		if c := claims[ready]; c.Payload == nil {
			if size += c.Size; size > largestLoad && len(ids) > 0 {
				break
			}
			ids, lacking = append(ids, c.ID), append(lacking, c)
		}
	}
	if len(ids) == 0 {
		return ready, nil
	}
	r.loading <- struct{}{}
	defer func() { <-r.loading }()
	ctx, cancel := context.WithTimeout(r.background, r.timing.Query)
	defer cancel()
	payloads, err := r.store.Load(ctx, ids)
	if err != nil {
		return 0, err
	}
	for i, c := range lacking {
		c.Payload = &payloads[i]
	}
	return ready, nil
}

package replica

import (
	"context"
	"maps"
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
	// afterFailure is how long a loop leaves the database alone after an error.
	afterFailure = 500 * time.Millisecond
	// soon is how long a fetched task may have to wait for the rate limit. It spans
	// a few polls, so that the pool never misses a turn for want of a task.
	soon = 250 * time.Millisecond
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

// fetcher fetches one pool's tasks.
type fetcher struct {
	pool *executor.Pool
	wake chan struct{}

	// Replica.mu guards these.
	handlers map[storage.Route]*Handler
	routes   []storage.Route // the keys of handlers, replaced as a whole
	unended  int             // claims that have no result yet
	atRisk   int             // claims that were submitted, and whose results are not written yet
	next     []*claim        // fetched, and to be submitted when fewer than the limit are at risk
	gather   *time.Timer     // set while ended tasks wait for their neighbours
	hasWork  bool            // the store may have a due task, so a fetch is worth its cost
	hungry   bool            // it would fetch if it had work, so the poll looks for some

	// demand is the pool's latest. Only the fetcher's goroutine uses it.
	demand inside.Demand
}

// Handle lets the replica run the handler's tasks.
func (r *Replica) Handle(handler Handler) {
	pool, err := r.pools.Get(handler.route.Pool)
	if err != nil {
		return // the callers have checked the name, and a registry never loses a pool
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	f := r.fetchers[handler.route.Pool]
	if f == nil {
		f = &fetcher{pool: pool, wake: make(chan struct{}, 1), hasWork: true, handlers: map[storage.Route]*Handler{}}
		r.fetchers[handler.route.Pool] = f
		if r.fetching && !r.closed {
			r.loops.Go(func() { r.fetch(f) })
		}
	}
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

func (r *Replica) wakeFetcher(pool string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if f := r.fetchers[pool]; f != nil {
		f.hasWork = true
		chans.Notify(f.wake)
	}
}

// poll asks for all idle pools in one query, so the load does not grow with their number.
func (r *Replica) poll() {
	for rest := pollEvery; r.sleep(rest); {
		if rest = pollEvery; !chans.IsClosed(r.stopping) {
			if err := r.pollOnce(); err != nil {
				r.noteFailure("looking for due tasks", err)
				rest = afterFailure
			}
		}
	}
}

func (r *Replica) pollOnce() error {
	var pools [][]storage.Route
	r.mu.Lock()
	for _, f := range r.fetchers {
		if f.hungry && !f.hasWork {
			pools = append(pools, f.routesLocked())
		}
	}
	r.mu.Unlock()
	if len(pools) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(r.background, r.timing.Query)
	defer cancel()
	found, err := r.store.HasDue(ctx, pools)
	for i, hasDue := range found {
		if hasDue {
			r.wakeFetcher(pools[i][0].Pool)
		}
	}
	return err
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
		if err != nil {
			r.noteFailure("fetching tasks", err)
			wake, wait = nil, afterFailure
		}
		poll.Reset(wait)
		select {
		case <-wake:
		case <-poll.C:
		case <-r.stopping:
		case <-r.background.Done():
			return
		}
	}
}

// fetchOnce fetches as many tasks as the pool can start soon, and submits them. It leaves
// the rest to other replicas. It returns when to look again if nothing wakes the fetcher.
func (r *Replica) fetchOnce(f *fetcher) (wait time.Duration, err error) {
	before := f.demand
	f.demand = inside.Of(f.pool).Source().Demand(soon)
	if f.demand.Limit == 0 || f.demand.Limit < before.Limit || f.demand.Interval > before.Interval {
		r.withdrawUnstarted(f) // they may no longer start soon
	}
	if submitted, err := r.submitNext(f); submitted || err != nil {
		return gatherFor, err // if they are quick, the next fetch can replace them all
	}
	fetch := r.beginFetch(f)
	if fetch.Limit == 0 {
		return pollEvery, nil
	}
	// Close does not cancel a fetch, which might then claim tasks without telling us.
	ctx, cancel := context.WithTimeout(context.Background(), r.timing.Query)
	defer cancel()
	fetched, err := r.store.Claim(ctx, fetch)
	if r.endFetch(f, fetch.Token, fetched); err != nil {
		return 0, err
	}
	if _, err = r.submitNext(f); len(fetched) == largestFetch {
		return 0, err // there may be more, and room for it
	}
	return pollEvery, err
}

// beginFetch returns a limit of 0 if there is to be no fetch.
func (r *Replica) beginFetch(f *fetcher) storage.Fetch {
	r.mu.Lock()
	defer r.mu.Unlock()
	limit := min(f.demand.Tasks, largestFetch)
	if f.demand.Limit == executor.Unbounded {
		limit = min(limit, mostWhenUnbounded-f.unended)
	}
	if f.hungry = limit > 0 && len(f.next) == 0 && r.holdsLeaseLocked(); !f.hungry || !f.hasWork {
		return storage.Fetch{}
	}
	f.hasWork = false // before the fetch, which may miss a task that is stored meanwhile
	r.fetches++
	token := storage.Token(r.id, r.fetches)
	r.inFlight[token] = struct{}{}
	return storage.Fetch{Token: token, Routes: f.routesLocked(), Limit: limit, MostCrashes: r.mostCrashesLocked(f)}
}

// endFetch records the claims.
func (r *Replica) endFetch(f *fetcher, token string, fetched []storage.Fetched) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.inFlight, token)
	f.hasWork = f.hasWork || len(fetched) > 0
	f.unended += len(fetched)
	// A drain or a freeze may have come during the fetch.
	wanted := !chans.IsClosed(r.stopping) && r.holdsLeaseLocked()
	for _, task := range fetched {
		c := &claim{Fetched: task, fetcher: f, handler: f.handlers[task.Route]}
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

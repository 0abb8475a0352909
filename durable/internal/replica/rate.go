package replica

import (
	"context"
	"time"

	"github.com/poolhouse/poolhouse/internal/inside"
	"github.com/poolhouse/poolhouse/internal/storage"
)

const (
	// A fetcher that the rate has cut short rests within these bounds. The first lets a high rate's
	// tasks share a fetch. The second is how soon it finds turns that another replica has given back.
	shortestRateRest, longestRateRest = 20 * time.Millisecond, 500 * time.Millisecond
)

func reservationFor(f *fetcher, demand inside.Demand, turns int) storage.Reservation {
	return storage.Reservation{Pool: f.name, Interval: demand.Interval, Burst: demand.Burst, Turns: min(turns, largestFetch)}
}

func restAfter(turns storage.Turns) time.Duration {
	return min(max(time.Until(turns.Next), shortestRateRest), longestRateRest)
}

// claim takes only as many tasks as the pool's rate has turns for, and gives the pool those
// turns. It also reports whether the store may have more tasks.
func (r *Replica) claim(ctx context.Context, f *fetcher, fetch storage.Fetch) (fetched []storage.Fetched, more bool, err error) {
	if f.demand.Interval == 0 {
		fetched, err = r.store.Claim(ctx, fetch)
		return fetched, len(fetched) > 0, err
	}
	turns, err := r.store.Reserve(ctx, reservationFor(f, f.demand, fetch.Limit))
	if err != nil {
		return nil, false, err
	}
	cutShort := len(turns.Times) < fetch.Limit
	if fetch.Limit = len(turns.Times); fetch.Limit > 0 {
		fetched, err = r.store.Claim(ctx, fetch)
		inside.Of(f.pool).Source().GiveTurns(turns.Times[:len(fetched)])
	}
	if unused := fetch.Limit - len(fetched); unused > 0 {
		if err := r.store.Unreserve(ctx, reservationFor(f, f.demand, unused)); err != nil {
			r.noteFailure("giving back turns of a rate", err)
		}
		return fetched, false, err
	}
	if cutShort {
		if f.nextTurns = time.Now().Add(restAfter(turns)); r.watched != nil && turns.Next.After(f.nextTurns) {
			f.nextTurns = turns.Next // there is no other replica
		}
		r.mu.Lock()
		f.heldByRate = time.Now()
		r.mu.Unlock()
	}
	return fetched, fetch.Limit > 0 || r.watched != nil, nil // the poll of a watched store would not ask again
}

// shareRate gets turns for the tasks that the pool has already, which are mostly closures. It goes on
// through the drain. While the store does not answer, the pool keeps to the rate by itself.
func (r *Replica) shareRate(f *fetcher, lacking chan struct{}) {
	source := inside.Of(f.pool).Source()
	defer source.ShareRate(nil)
	for alone := false; ; {
		if !alone {
			select {
			case <-lacking:
			case <-r.background.Done():
				return
			}
		}
		demand := source.LackingTurns()
		if demand.Interval == 0 || demand.Tasks == 0 && !alone {
			source.ShareRate(lacking)
			alone = false
			continue
		}
		turns, err := r.reserveUrgently(f, demand)
		rest := afterFailure
		if alone = err != nil; alone {
			source.ShareRate(nil)
			r.noteFailure("sharing a rate", err)
		} else {
			source.ShareRate(lacking)
			source.GiveTurns(turns.Times)
			if rest = 0; len(turns.Times) < demand.Tasks {
				rest = restAfter(turns)
			}
		}
		if !r.sleep(rest) {
			return
		}
	}
}

func (r *Replica) reserveUrgently(f *fetcher, demand inside.Demand) (storage.Turns, error) {
	// Closures wait only for a tenth of a query's time. A time-out would not do,
	// since SQLite finishes its wait for a lock first.
	gaveUp := make(chan struct{})
	timer := time.AfterFunc(r.timing.Query/10, func() {
		defer close(gaveUp)
		inside.Of(f.pool).Source().ShareRate(nil)
	})
	defer func() {
		if !timer.Stop() {
			<-gaveUp
		}
	}()
	ctx, cancel := context.WithTimeout(r.background, r.timing.Query)
	defer cancel()
	reservation := reservationFor(f, demand, demand.Tasks)
	reservation.Urgent = true
	return r.store.Reserve(ctx, reservation)
}

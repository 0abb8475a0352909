package replica

import (
	"context"
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/internal/inside"
	"github.com/poolhouse/poolhouse/internal/observe"
)

// Counting takes longer as the backlog grows, so the rest between two counts grows
// with it, and they take the same small share of the time.
const (
	restPerTask = 10 * time.Microsecond
	longestRest = time.Minute
)

// figures is what the last count found. Replica.mu guards it, and a count replaces it whole.
type figures struct {
	backlogs  map[string]observe.Backlog // by pool; nil before the first count
	successes map[string]time.Time       // by schedule
}

// countBacklogs counts in the background, so that Describe need not wait.
func (r *Replica) countBacklogs() {
	for rest, pace := time.Duration(0), r.pacer(nil); pace(rest); rest = r.restAfterCount() {
		if err := r.countOnce(); err != nil {
			r.noteFailure("counting the backlog", err)
		}
	}
}

func (r *Replica) restAfterCount() time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	var counted int
	for _, backlog := range r.figures.backlogs {
		counted += backlog.Due + backlog.Delayed + backlog.Held + backlog.Failed
	}
	return min(max(r.timing.Beat/2, time.Duration(counted)*restPerTask), longestRest)
}

func (r *Replica) countOnce() (err error) {
	ctx, cancel := context.WithTimeout(r.background, longestRest)
	defer cancel()
	var found figures
	cfg := inside.Of(r.pools).Config()
	if found.backlogs, err = r.store.Backlogs(ctx, slices.Collect(maps.Keys(cfg.Pools)), r.timing.Lease, r.timing.Patience); err != nil {
		return err
	}
	if found.successes, err = r.store.LastSuccesses(ctx, slices.Collect(maps.Keys(cfg.Schedules))); err != nil {
		return err
	}
	steady := r.isSteady()
	r.mu.Lock()
	before := r.figures
	if !steady {
		for pool, backlog := range found.backlogs {
			backlog.Unhandled = before.backlogs[pool].Unhandled
			found.backlogs[pool] = backlog
		}
	}
	r.figures = found
	r.mu.Unlock()

	for pool, backlog := range found.backlogs {
		for _, name := range backlog.Unhandled {
			if !slices.Contains(before.backlogs[pool].Unhandled, name) {
				r.log.Warn("stored tasks are due, and no live replica has their handler; deploy one, or use poolhouse tasks cancel",
					zap.String("pool", pool), zap.String("task", name))
			}
		}
	}
	return nil
}

// Describe adds the store's state, the backlogs and the schedules' last successes.
func (r *Replica) Describe(snapshot *observe.Snapshot) {
	r.mu.Lock()
	closed, found, outage, downSince := r.closed, r.figures, r.lease.outage, r.lease.downSince
	r.mu.Unlock()
	if closed {
		return
	}
	snapshot.Store = &observe.Store{Location: r.store.Location(), DownSince: downSince}
	if outage != nil {
		snapshot.Store.Error = outage.Error()
	}
	for i, pool := range snapshot.Pools {
		r.mu.Lock()
		if f := r.fetchers[pool.Config.Name]; f != nil {
			heldByRate := time.Since(f.heldByRate) < 2*longestRateRest && found.backlogs[f.name].Due > 0
			snapshot.Pools[i].PausedForAll, snapshot.Pools[i].RateLimited = f.paused, pool.RateLimited || heldByRate
		}
		r.mu.Unlock()
		if pool.Config.Durable && found.backlogs != nil {
			backlog := found.backlogs[pool.Config.Name]
			backlog.Unhandled = slices.Clone(backlog.Unhandled)
			snapshot.Pools[i].Backlog = &backlog
		}
	}
	for i, schedule := range snapshot.Schedules {
		if success := found.successes[schedule.Name]; schedule.Shared && success.After(schedule.LastSuccess) {
			snapshot.Schedules[i].LastSuccess = success
		}
	}
}

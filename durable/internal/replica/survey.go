package replica

import (
	"context"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/internal/seam"
	"github.com/poolhouse/poolhouse/internal/taskstore"
)

// Counting takes longer as the backlog grows, so the rest between two surveys grows
// with it, and they take the same small share of the time.
const (
	restPerTask = 10 * time.Microsecond
	longestRest = time.Minute
)

// figures is what the last survey found. Replica.mu guards it, and a survey replaces it whole.
type figures struct {
	backlogs  map[string]taskstore.Backlog // by queue; nil before the first survey
	successes taskstore.Successes
}

// survey counts the backlogs in the background, for Describe and for the feeders.
func (r *Replica) survey() {
	for {
		if err := r.surveyOnce(); err != nil {
			r.noteFailure("counting the backlog", err)
		}
		if !r.sleep(r.restAfterSurvey()) {
			return
		}
	}
}

func (r *Replica) restAfterSurvey() time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	var counted int
	for _, backlog := range r.figures.backlogs {
		counted += backlog.Due + backlog.Delayed + backlog.Failed
	}
	return min(max(r.timing.Beat/2, time.Duration(counted)*restPerTask), longestRest)
}

func (r *Replica) surveyOnce() (err error) {
	ctx, cancel := context.WithTimeout(r.background, longestRest)
	defer cancel()
	var found figures
	if found.backlogs, err = r.store.Backlogs(ctx, r.timing.Lease, r.timing.Patience); err != nil {
		return err
	}
	if found.successes, err = r.store.Successes(ctx); err != nil {
		return err
	}
	r.mu.Lock()
	before := r.figures
	// After an outage, the others' heartbeats are as old as the outage.
	if time.Since(r.lease.steadySince) < r.timing.Patience || !r.holdsLeaseLocked() {
		for queue, backlog := range found.backlogs {
			backlog.Unhandled = before.backlogs[queue].Unhandled
			found.backlogs[queue] = backlog
		}
	}
	r.figures = found
	r.mu.Unlock()

	for queue, backlog := range found.backlogs {
		for _, name := range backlog.Unhandled {
			if !slices.Contains(before.backlogs[queue].Unhandled, name) {
				r.log.Warn("stored tasks are due, and no live replica has their handler; deploy one, or use poolhouse tasks cancel",
					zap.String("pool", queue), zap.String("task", name))
			}
		}
	}
	return nil
}

// Describe adds the store's state, the backlogs and the schedules' last successes.
func (r *Replica) Describe(snapshot *seam.Snapshot) {
	r.mu.Lock()
	closed, found, outage, downSince := r.closed, r.figures, r.lease.outage, r.lease.downSince
	r.mu.Unlock()
	if closed {
		return
	}
	snapshot.Store = &seam.Store{Location: r.store.Location(), DownSince: downSince}
	if outage != nil {
		snapshot.Store.Error = outage.Error()
	}
	for i, pool := range snapshot.Pools {
		if pool.Config.Durable && found.backlogs != nil {
			backlog := found.backlogs[taskstore.QueueOf(pool.Config.Name)].Backlog
			backlog.Unhandled = slices.Clone(backlog.Unhandled)
			snapshot.Pools[i].Backlog = &backlog
		}
	}
	for i, schedule := range snapshot.Schedules {
		if success := found.successes.Of(schedule.Name); schedule.Shared && success.After(schedule.LastSuccess) {
			snapshot.Schedules[i].LastSuccess = success
		}
	}
}

package replica

import (
	"context"
	"math/rand/v2"
	"time"

	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/internal/inside"
	"github.com/poolhouse/poolhouse/internal/storage"
)

// Every replica does the upkeep, so none has to be elected, and none is missed when it dies.

func (r *Replica) retention() storage.Retention {
	return storage.RetentionOf(inside.Of(r.pools).Config())
}

// maintain rests for as long as it has worked, so that tasks get their turn with the database.
func (r *Replica) maintain() {
	var told storage.Retention
	for rest, pace := time.Duration(0), r.pacer(nil); pace(rest); {
		began := time.Now()
		ctx, cancel := context.WithTimeout(r.background, longestRest)
		keep, more, err := r.maintainOnce(ctx)
		cancel()
		if rest = 2 * r.timing.Beat; err != nil {
			r.noteFailure("maintaining the store", err)
		} else if more {
			rest = time.Since(began)
		}
		if keep != told && keep != r.retention() && keep != (storage.Retention{}) {
			told = keep
			r.log.Warn("another replica keeps ended tasks for longer than this one would, and the longest time holds; give all the same settings",
				zap.Duration("keepFailed", keep.Failed), zap.Duration("keepFinished", keep.Finished))
		}
	}
}

func (r *Replica) maintainOnce(ctx context.Context) (keep storage.Retention, more bool, err error) {
	if keep, err = r.longestRetention(ctx); err != nil {
		return keep, false, err
	}
	more, err = r.store.Maintain(ctx, keep)
	return keep, more, err
}

// longestRetention returns that of all live replicas, or zero while one of them is unknown.
func (r *Replica) longestRetention(ctx context.Context) (unknown storage.Retention, _ error) {
	if !r.isSteady() {
		return unknown, nil
	}
	live, err := r.store.LiveReplicas(ctx, r.timing.Lease)
	if _, isAmongThem := live[r.id]; err != nil || !isAmongThem {
		return unknown, err // if this one's heartbeat is too old, so may the others' be
	}
	longest := r.retention()
	for id, keep := range live {
		if keep == unknown {
			return unknown, nil // it is of 747164e, which deletes by its own settings
		} else if id != r.id {
			longest = storage.Retention{Failed: max(longest.Failed, keep.Failed), Finished: max(longest.Finished, keep.Finished)}
		}
	}
	return longest, nil
}

// reindex goes on after the start, since a replica of 747164e may yet leave a broken index.
// The random waits keep replicas that start together from building the same one.
func (r *Replica) reindex() {
	for rest, pace := time.Duration(0), r.pacer(nil); pace(rest + rand.N(r.timing.Beat)); rest = time.Minute {
		if err := r.store.Reindex(r.background); err != nil {
			r.noteFailure("repairing the indexes", err)
		}
	}
}

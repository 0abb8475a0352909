package replica

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/internal/taskstore"
)

var (
	errTaskLost      = errors.New("the task was given to another replica, because this one was silent for too long")
	errTaskCancelled = errors.New("the task was cancelled with poolhouse tasks cancel")
)

// audit compares the store's running tasks with this replica's claims, and with
// the replicas that are alive.
func (r *Replica) audit(ctx context.Context) error {
	// A claim that is made during the query may be missing from its answer, so only
	// older claims can be found lost.
	r.mu.Lock()
	missing := maps.Clone(r.claims)
	steady := time.Since(r.lease.steadySince) >= r.timing.Patience
	r.mu.Unlock()
	running, err := r.store.Running(ctx)
	if err != nil {
		return err
	}

	var others []taskstore.Running
	var orphans []taskstore.Result
	cancelled := map[taskstore.Ticket]bool{}
	r.mu.Lock()
	for _, task := range running {
		delete(missing, task.Ticket)
		_, fetching := r.inFlight[task.Token]
		switch {
		case task.Replica() != r.id:
			others = append(others, task)
		case r.claims[task.Ticket] != nil:
			cancelled[task.Ticket] = task.Cancelled
		case !fetching:
			// The reply to its fetch never came. If instead its result has just been
			// written, the ticket is no longer valid and this changes nothing.
			orphans = append(orphans, task.HandedBack())
		}
	}
	for _, c := range missing {
		c.lost = true // or its result has just been written, and the mark does no harm
	}
	r.mu.Unlock()

	if count := r.cancel(errTaskLost, func(c *claim) bool { return c.lost }); count > 0 {
		r.log.Warn("stored tasks were given to other replicas while this one was silent; it cancels them", zap.Int("tasks", count))
	}
	r.cancel(errTaskCancelled, func(c *claim) bool { return cancelled[c.Ticket] })
	if len(orphans) > 0 {
		if _, err := r.store.Settle(ctx, orphans); err != nil {
			return err
		}
	}
	if !steady || len(others) == 0 {
		return nil
	}
	return r.rescue(ctx, others)
}

// rescue takes back those of the tasks whose replicas are dead. A replica sends a
// heartbeat before it fetches, so reading the heartbeats last misses no new replica.
func (r *Replica) rescue(ctx context.Context, tasks []taskstore.Running) error {
	live, err := r.store.LiveReplicas(ctx, r.timing.Lease)
	if err != nil {
		return err
	}
	var results []taskstore.Result
	failing := map[taskstore.Ticket]taskstore.Claim{}
	for _, task := range tasks {
		if slices.Contains(live, task.Replica()) {
			continue
		}
		result, fails := afterCrash(task)
		if results = append(results, result); fails {
			failing[task.Ticket] = task.Claim
		}
	}
	if len(results) == 0 {
		return nil
	}

	written, err := r.store.Settle(ctx, results) // another replica may get there first
	rescued := map[string]int{}
	for _, ticket := range written {
		if task, failed := failing[ticket]; failed {
			r.logFailure(task, errKeepsCrashing)
		} else {
			rescued[ticket.Replica()]++
		}
	}
	for replica, count := range rescued {
		r.log.Warn("a replica has died or frozen, and its stored tasks will run again", zap.String("replica", replica), zap.Int("tasks", count))
	}
	return err
}

package replica

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/internal/storage"
)

var errLeaseEnded = errors.New("this replica has lost touch with the store, so another may take the task")

// lease is what the replica knows of its standing in the store. Replica.mu guards it.
type lease struct {
	// renewed is when the last heartbeat that got through was sent. steadySince is
	// when the present unbroken series of them began.
	renewed, steadySince time.Time
	// expiry fires shortly before others may take the replica's tasks. It is nil unless the store is remote.
	expiry *time.Timer
	// outage is why the last heartbeat failed, and downSince when the first in a row did.
	outage    error
	downSince time.Time
}

func (r *Replica) holdsLeaseLocked() bool { return time.Since(r.lease.renewed) < r.timing.safeFor() }

func (r *Replica) holdsLease() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.holdsLeaseLocked()
}

// isSteady reports whether the other replicas have had time to show that they are alive.
// After an outage, their heartbeats are as old as the outage.
func (r *Replica) isSteady() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return time.Since(r.lease.steadySince) >= r.timing.Patience && r.lease.outage == nil && r.holdsLeaseLocked()
}

// keepLease sends the heartbeats, and compares the claims with the store's after each.
func (r *Replica) keepLease() {
	for pace := r.pacer(r.checkClaims); pace(r.timing.Beat); {
		ctx, cancel := context.WithTimeout(r.background, r.timing.Lease/3)
		err := r.renewLease(ctx)
		if r.background.Err() == nil {
			r.noteHeartbeat(err)
		}
		if err == nil {
			if err := errors.Join(r.reconcile(ctx), r.acquit(ctx)); err != nil {
				r.noteFailure("checking the running tasks", err)
			}
		}
		cancel()
	}
}

func (r *Replica) renewLease(ctx context.Context) error {
	sent := time.Now()
	if err := r.store.Heartbeat(ctx, r.id, r.routes(), r.retention()); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if l := &r.lease; l.outage != nil || time.Since(l.renewed) > r.timing.Lease/2 {
		l.steadySince = time.Now()
	}
	r.lease.renewed = sent
	if r.lease.expiry != nil {
		r.lease.expiry.Stop()
	}
	// Whatever keeps this process from a file, such as a long transaction of one of
	// its own tasks, keeps the others from it too. reconcile finds what was lost.
	if r.store.Remote() {
		r.lease.expiry = time.AfterFunc(r.timing.safeFor()-time.Since(sent), r.leaseEnded)
	}
	return nil
}

// routes lists what the replica has handlers for.
func (r *Replica) routes() (routes []storage.Route) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, f := range r.fetchers {
		routes = slices.AppendSeq(routes, maps.Keys(f.handlers))
	}
	return routes
}

// leaseEnded cancels the tasks, so that none runs on two replicas at once.
func (r *Replica) leaseEnded() {
	if count := r.cancel(errLeaseEnded, func(*claim) bool { return !r.holdsLeaseLocked() }); count > 0 {
		r.log.Warn("the replica's lease has run out, so its stored tasks are cancelled and will run again", zap.Int("tasks", count))
	}
}

// noteHeartbeat records and logs the start and the end of an outage.
func (r *Replica) noteHeartbeat(err error) {
	r.mu.Lock()
	wasDown, since := r.lease.outage != nil, r.lease.downSince
	r.lease.outage = err
	if err == nil {
		r.lease.downSince = time.Time{}
	} else if !wasDown {
		r.lease.downSince = time.Now()
	}
	r.mu.Unlock()

	store := zap.String("store", r.store.Location())
	if err != nil && !wasDown {
		r.log.Error("the store cannot be reached; the durable pools go on when it is back", store, zap.Error(err))
	} else if err == nil && wasDown {
		r.log.Info("the store can be reached again", store, zap.Duration("after", time.Since(since)))
	}
}

var (
	errTaskLost      = errors.New("the task was given to another replica, because this one was silent for too long")
	errTaskCancelled = errors.New("the task was cancelled with durable.Cancel or poolhouse tasks cancel")
)

// reconcile compares the store's running tasks with this replica's claims, and with
// the replicas that are alive.
func (r *Replica) reconcile(ctx context.Context) error {
	// A claim that is made during the query may be missing from its answer, so only
	// older claims can be found lost.
	r.mu.Lock()
	missing := maps.Clone(r.claims)
	r.mu.Unlock()
	running, err := r.store.Claims(ctx)
	if err != nil {
		return err
	}

	var others []storage.Claimed
	var orphans []storage.Result
	cancelled := map[storage.ClaimID]bool{}
	r.mu.Lock()
	for _, task := range running {
		delete(missing, task.ClaimID)
		_, fetching := r.inFlight[task.Token]
		switch {
		case task.Replica() != r.id:
			others = append(others, task)
		case r.claims[task.ClaimID] != nil:
			cancelled[task.ClaimID] = task.Cancelled
		case !fetching:
			// The reply to its fetch never came. If instead its result has just been
			// written, the claim is no longer valid and this changes nothing.
			orphans = append(orphans, task.HandedBack())
		}
	}
	for id, c := range missing {
		if r.claims[id] != nil && !c.lost { // or its result has just been written, and this does no harm
			c.lost, r.takenAway = true, append(r.takenAway, id)
		}
	}
	r.mu.Unlock()

	if count := r.cancel(errTaskLost, func(c *claim) bool { return c.lost }); count > 0 {
		r.log.Warn("stored tasks were given to other replicas while this one was silent; it cancels them", zap.Int("tasks", count))
	}
	r.cancel(errTaskCancelled, func(c *claim) bool { return cancelled[c.ClaimID] })
	if len(orphans) > 0 {
		if _, err := r.store.Settle(ctx, orphans); err != nil {
			return err
		}
	}
	if len(others) == 0 || !r.isSteady() {
		return nil
	}
	return r.rescue(ctx, others)
}

// acquit takes back the crashes of the tasks whose rescuer took this replica for dead.
func (r *Replica) acquit(ctx context.Context) error {
	if len(r.takenAway) == 0 {
		return nil
	}
	err := r.store.Acquit(ctx, r.takenAway)
	if err == nil {
		r.takenAway = nil
	}
	return err
}

// rescue takes back those of the tasks whose replicas are dead. A replica sends a
// heartbeat before it fetches, so reading the heartbeats last misses no new replica.
func (r *Replica) rescue(ctx context.Context, tasks []storage.Claimed) error {
	live, err := r.store.LiveReplicas(ctx, r.timing.Lease)
	if err != nil {
		return err
	}
	var results []storage.Result
	byClaim := map[storage.ClaimID]storage.Claimed{}
	for _, task := range tasks {
		if _, isLive := live[task.Replica()]; !isLive {
			results, byClaim[task.ClaimID] = append(results, afterLease(task)), task
		}
	}
	if len(results) == 0 {
		return nil
	}

	written, err := r.store.Settle(ctx, results) // another replica may get there first
	rescued := map[string]int{}
	for _, id := range written {
		switch task := byClaim[id]; {
		case task.Mark == storage.Abandoned:
			r.logInterruption(task.Claim)
		case afterLease(task).State == storage.Failed:
			r.logFailure(r.valuesOf(ctx, task.ID), task.Claim, errKeepsCrashing)
		default:
			rescued[id.Replica()]++
		}
	}
	for replica, count := range rescued {
		r.log.Warn("a replica has died or frozen, and its stored tasks will run again", zap.String("replica", replica), zap.Int("tasks", count))
	}
	return err
}

// valuesOf returns what it can find of the values of another replica's task.
func (r *Replica) valuesOf(ctx context.Context, id int64) context.Context {
	payloads, err := r.store.Load(ctx, []int64{id})
	if err != nil {
		return context.Background()
	}
	values, _ := r.taskContext(payloads[0].Trace, payloads[0].Carried)
	return values
}

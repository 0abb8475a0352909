package replica

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/internal/taskstore"
)

var errLeaseEnded = errors.New("this replica has lost touch with the store, so another may take the task")

// lease is what the replica knows of its standing in the store. Replica.mu guards it.
type lease struct {
	// renewed is when the last heartbeat that got through was sent. steadySince is
	// when the present unbroken series of them began.
	renewed, steadySince time.Time
	// expiry fires shortly before others may take the replica's tasks.
	expiry *time.Timer
	// outage is why the last heartbeat failed, and downSince when the first in a row did.
	outage    error
	downSince time.Time
}

func (r *Replica) holdsLeaseLocked() bool { return time.Since(r.lease.renewed) < r.timing.safeFor() }

// keepLease sends the heartbeats, and compares the claims with the store's after each.
func (r *Replica) keepLease() {
	for r.sleep(r.timing.Beat) {
		ctx, cancel := context.WithTimeout(r.background, r.timing.Lease/3)
		err := r.renewLease(ctx)
		if r.background.Err() == nil {
			r.noteHeartbeat(err)
		}
		if err == nil {
			if err := r.audit(ctx); err != nil {
				r.noteFailure("checking the running tasks", err)
			}
		}
		cancel()
	}
}

func (r *Replica) renewLease(ctx context.Context) error {
	sent := time.Now()
	if err := r.store.Beat(ctx, r.id, r.routes()); err != nil {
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
	r.lease.expiry = time.AfterFunc(r.timing.safeFor()-time.Since(sent), r.leaseEnded)
	return nil
}

// routes lists what the replica has handlers for.
func (r *Replica) routes() (routes []taskstore.Route) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, f := range r.feeders {
		for kind := range f.handlers {
			routes = append(routes, taskstore.Route{Queue: taskstore.QueueOf(f.name), Kind: kind})
		}
	}
	return routes
}

// leaseEnded cancels the tasks, so that none runs on two replicas at once.
func (r *Replica) leaseEnded() {
	if !r.store.Remote() {
		// Whatever keeps this process from a file, such as a long transaction of one of
		// its own tasks, keeps the others from it too. The audit finds what was lost.
		return
	}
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

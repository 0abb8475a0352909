package replica

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/chans"
	"github.com/poolhouse/poolhouse/internal/storage"
)

// watch is shared by all who await one task or batch.
type watch struct {
	waiters int
	// over closes when the id is no longer that of something unfinished.
	over chan struct{}
}

var errStopping = fmt.Errorf("the application is stopping: %w", executor.ErrShutdown)

// Await returns the task or batch once it has ended. It waits through an outage of the store, unless that has begun already.
func (r *Replica) Await(ctx context.Context, id int64) (storage.Record, error) {
	if chans.IsClosed(r.stopping) {
		return storage.Record{}, errStopping
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		select {
		case <-r.stopping:
		case <-executor.Stopping(ctx):
		case <-ctx.Done():
		}
		cancel(errStopping)
	}()
	for first := true; ; first = false {
		var task storage.Record
		over, leave := r.watch(id) // before the task is read, so that no end is missed
		err := r.call(ctx, "reading it", func(ctx context.Context) (err error) {
			task, err = r.store.Lookup(ctx, id)
			return err
		})
		if err == nil && task.State.HasEnded() || err != nil && (first || ctx.Err() != nil || errors.Is(err, storage.ErrNotFound)) {
			leave()
			return task, err
		}
		if err == nil && task.ID != id {
			id = task.ID // it has been merged
		} else {
			select {
			case <-over:
			case <-ctx.Done():
			}
		}
		leave()
	}
}

func (r *Replica) watch(id int64) (over <-chan struct{}, leave func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	w := r.watches[id]
	if w == nil {
		w = &watch{over: make(chan struct{})}
		r.watches[id] = w
	}
	w.waiters++
	return w.over, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if w.waiters--; w.waiters == 0 && r.watches[id] == w {
			delete(r.watches, id)
		}
	}
}

// pollWatches asks for all waiters in one query.
func (r *Replica) pollWatches() {
	for pace := r.pacer(r.checkWatches); pace(3 * r.pollEvery); {
		r.mu.Lock()
		over := maps.Clone(r.watches)
		r.mu.Unlock()
		if len(over) == 0 {
			continue
		}
		ctx, cancel := context.WithTimeout(r.background, r.timing.Query)
		unfinished, err := r.store.Unfinished(ctx, slices.Collect(maps.Keys(over)))
		if cancel(); err != nil {
			r.noteFailure("looking for awaited tasks", err)
			continue
		}
		for _, id := range unfinished {
			delete(over, id)
		}
		r.mu.Lock()
		for id, w := range over {
			if close(w.over); r.watches[id] == w {
				delete(r.watches, id)
			}
		}
		r.mu.Unlock()
	}
}

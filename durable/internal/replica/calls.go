package replica

import (
	"context"
	"fmt"
	"time"

	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/storage"
)

// This file has the changes that the application asks for.

// lateReply is how long a change is awaited after its caller's context has ended.
// One that is cut short leaves the caller unsure whether it was made.
const lateReply = 250 * time.Millisecond

func (r *Replica) call(ctx context.Context, doing string, change func(context.Context) error) error {
	if r.background.Err() != nil {
		return fmt.Errorf("the store is closed: %w", executor.ErrShutdown)
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	patient, cancel := context.WithTimeout(context.WithoutCancel(ctx), r.timing.Query)
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(lateReply, cancel) })()
	err := change(patient)
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return fmt.Errorf("%s in %s: %w", doing, r.store.Location(), err)
}

// Insert stores a task.
func (r *Replica) Insert(ctx context.Context, task storage.Task) error {
	err := r.call(ctx, "storing it", func(ctx context.Context) error { return r.store.Insert(ctx, task) })
	if keyed := task.Key != nil || task.Unique != nil; err == nil && task.Tx == nil {
		r.tell(task.Pool, storage.News{Unadmitted: keyed, Due: !keyed && !task.Due.After(time.Now())})
	}
	return err
}

// Withdraw is [storage.Engine.Withdraw].
func (r *Replica) Withdraw(ctx context.Context, route storage.Route, key string) (found bool, err error) {
	err = r.call(ctx, "withdrawing it", func(ctx context.Context) (err error) {
		found, err = r.store.Withdraw(ctx, route, key)
		return err
	})
	return found, err
}

// SetPaused is [storage.Engine.SetPaused]. This replica follows it at once.
func (r *Replica) SetPaused(ctx context.Context, pool string, paused bool) error {
	err := r.call(ctx, "recording it", func(ctx context.Context) error { return r.store.SetPaused(ctx, pool, paused) })
	if err == nil {
		r.notePause(r.fetchers[pool], paused, time.Now())
	}
	return err
}

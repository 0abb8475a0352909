package executor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/poolhouse/poolhouse/internal/ctxchain"
)

// InvokeAll runs every task on p and waits for all, as the JDK's invokeAll does.
// It returns their values in the tasks' order. A failure does not stop the
// others: the error joins all failures, each with its task's index.
//
// If ctx ends or p refuses a task, the rest are cancelled. InvokeAll then returns
// that error, joined with ctx's cause and the failures so far, and the values of
// the tasks that have finished, in their places. It does not wait for the others.
//
// A task of p may call it: queued tasks are then run as by [Future.Join], and
// [Block] acts as [CallerRuns], so the pool cannot deadlock. With the tasks'
// contexts passed on, that also holds through other pools.
func InvokeAll[T any](ctx context.Context, p *Pool, tasks ...func(context.Context) (T, error)) ([]T, error) {
	if err := checkInvoke(ctx, p, tasks); err != nil {
		return nil, err
	}
	set := newJoinSet(ctx, p)
	futures := make([]*Future[T], 0, len(tasks))
	giveUp := func(reason error) ([]T, error) {
		values := finishedValues(futures, len(tasks)) // before the cancellation makes more of them end
		return values, cancelAll(ctx, futures, nil, reason)
	}
	if err := endOf(ctx); err != nil {
		return giveUp(err)
	}
	for _, task := range tasks {
		future, err := submit(ctx, p, set, task, nil)
		if err != nil {
			if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
				err = endOf(ctx)
			}
			return giveUp(err)
		}
		futures = append(futures, future)
	}
	if err := set.await(ctx, wait{help: p.workers.isCalledByOwnTask(ctx), interruptible: true}); err != nil {
		return giveUp(err)
	}

	for _, future := range futures {
		if ended := future.promise.done.isClosed(); !ended || future.promise.err != nil && ctx.Err() != nil {
			return giveUp(endOf(ctx))
		}
	}
	return finishedValues(futures, len(tasks)), joinErrors(failuresOf(ctx, futures, nil))
}

// finishedValues leaves out the tasks that are under way, or that the end of the context has cut short.
func finishedValues[T any](futures []*Future[T], tasks int) []T {
	values := make([]T, tasks)
	for i, future := range futures {
		if future.promise.done.isClosed() && !future.promise.afterSubmitter {
			values[i] = future.value
		}
	}
	return values
}

// InvokeAny runs the tasks on p and returns the value of the first to succeed,
// as the JDK's invokeAny does. If none does, the error joins all failures, each
// with its task's index; a task that p refuses counts as failed. If ctx ends
// first, its error and cause are joined with the failures so far.
//
// Once there is an answer or ctx ends, the rest are cancelled, and not waited
// for. Like [InvokeAll], it is safe to call from a task of p.
func InvokeAny[T any](ctx context.Context, p *Pool, tasks ...func(context.Context) (T, error)) (T, error) {
	var none T
	if err := checkInvoke(ctx, p, tasks); err != nil {
		return none, err
	}
	if len(tasks) == 0 {
		return none, fmt.Errorf("pool %q: InvokeAny needs at least one task", p.name)
	}
	if err := endOf(ctx); err != nil {
		return none, err
	}
	race, endRace := context.WithCancelCause(ctxchain.Detach(ctx))
	defer endRace(nil)
	set := newJoinSet(ctx, p)
	set.cancel, set.decides = endRace, func(err error) bool { return err == nil }
	futures, refusals := make([]*Future[T], len(tasks)), make([]error, len(tasks))
	for i := 0; i < len(tasks) && race.Err() == nil; i++ {
		if futures[i], refusals[i] = submit(race, p, set, tasks[i], nil); race.Err() != nil {
			refusals[i] = nil // it only stopped waiting for room
		}
	}
	deadlock := set.await(ctx, wait{help: p.workers.isCalledByOwnTask(ctx), overLocked: func() bool { return set.decided }, interruptible: true})

	if winner, _ := set.decision(); winner != nil {
		_ = cancelAll(ctx, futures, nil, nil) // the losers' failures do not matter
		return futures[slices.IndexFunc(futures, func(f *Future[T]) bool { return f != nil && &f.promise == winner })].value, nil
	}
	return none, cancelAll(ctx, futures, refusals, cmp.Or(deadlock, endOf(ctx)))
}

func checkInvoke[T any](ctx context.Context, p *Pool, tasks []func(context.Context) (T, error)) error {
	if p == nil || ctx == nil {
		return p.nilArgument(ctx)
	}
	for i, task := range tasks {
		if task == nil {
			return fmt.Errorf("task %d: %w", i, p.nilArgument(ctx))
		}
	}
	return nil
}

// cancelAll cancels the tasks that have not ended, and returns reason joined with
// the failures of those that have. It goes backwards, so that no worker that it
// frees starts a queued one.
func cancelAll[T any](ctx context.Context, futures []*Future[T], refusals []error, reason error) error {
	failures := failuresOf(ctx, futures, refusals)
	for _, future := range slices.Backward(futures) {
		if future != nil && !future.promise.done.isClosed() {
			future.Cancel()
		}
	}
	switch {
	case len(failures) == 0:
		return reason
	case reason == nil:
		return joinErrors(failures)
	default:
		return errors.Join(reason, joinErrors(failures))
	}
}

// failuresOf leaves out the tasks that only passed on the end of ctx.
func failuresOf[T any](ctx context.Context, futures []*Future[T], refusals []error) (failures []error) {
	for i, future := range futures {
		var err error
		switch {
		case future == nil && refusals != nil:
			err = refusals[i]
		case future != nil && future.promise.done.isClosed():
			err = future.promise.err
			if future.promise.afterSubmitter && (errors.Is(err, ctx.Err()) || errors.Is(err, context.Cause(ctx))) {
				continue
			}
		}
		if err != nil {
			failures = append(failures, fmt.Errorf("task %d: %w", i, err))
		}
	}
	return failures
}

// endOf returns ctx's error, with its cause if it has another. It is nil until ctx ends.
func endOf(ctx context.Context) error {
	err := ctx.Err()
	switch cause := context.Cause(ctx); {
	case err == nil:
		return nil
	case errors.Is(cause, err):
		return cause
	default:
		return fmt.Errorf("%w: %w", err, cause)
	}
}

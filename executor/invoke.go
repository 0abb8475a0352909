package executor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
)

// InvokeAll runs every task on p and waits for all, as the JDK's invokeAll does.
// It returns their values in the tasks' order. A failure does not stop the
// others: the error joins all failures, each with its task's index.
//
// If ctx ends or p refuses a task, the rest are cancelled and InvokeAll returns
// that error without values, and without waiting for them to stop.
//
// A task of p may call it with its own context: queued tasks are then run as by
// [Future.Join], and [Block] acts as [CallerRuns], so the pool cannot deadlock.
func InvokeAll[T any](ctx context.Context, p *Pool, tasks ...func(context.Context) (T, error)) ([]T, error) {
	if err := checkInvoke(ctx, p, tasks); err != nil {
		return nil, err
	}
	nested := enclosingTask(ctx).occupies(p)
	futures := make([]*Future[T], 0, len(tasks))
	for _, task := range tasks {
		future, err := Submit(ctx, p, task, neverBlockIf(nested))
		if err != nil {
			cancelAll(futures)
			return nil, err
		}
		futures = append(futures, future)
	}

	if nested {
		runQueued(ctx, futures)
	}
	values := make([]T, len(futures))
	var failures []error
	for i, future := range futures {
		var err error
		if values[i], err = future.Get(ctx); err == nil {
			continue
		}
		if ctx.Err() != nil {
			cancelAll(futures)
			return nil, ctx.Err()
		}
		failures = append(failures, fmt.Errorf("task %d: %w", i, err))
	}
	return values, errors.Join(failures...)
}

// InvokeAny runs the tasks on p and returns the value of the first to succeed,
// as the JDK's invokeAny does. If none does, the error joins all failures, each
// with its task's index; a task that p refuses counts as failed.
//
// Once there is an answer or ctx ends, the rest are cancelled, and not waited
// for. Like [InvokeAll], it is safe to call from a task of p.
func InvokeAny[T any](ctx context.Context, p *Pool, tasks ...func(context.Context) (T, error)) (T, error) {
	var none, answer T
	if err := checkInvoke(ctx, p, tasks); err != nil {
		return none, err
	}
	if len(tasks) == 0 {
		return none, fmt.Errorf("pool %q: InvokeAny needs at least one task", p.name)
	}

	// The winner ends the race from its own goroutine, because this one may be
	// running another task or waiting for room.
	race, endRace := context.WithCancel(ctx)
	defer endRace()
	var (
		nested   = enclosingTask(ctx).occupies(p)
		futures  []*Future[T]
		failures = make([]error, len(tasks))
		watchers sync.WaitGroup
		first    sync.Once
		answered bool
	)
	for i := 0; i < len(tasks) && race.Err() == nil; i++ {
		future, err := Submit(race, p, tasks[i], neverBlockIf(nested))
		if err != nil {
			failures[i] = fmt.Errorf("task %d: %w", i, err)
			continue
		}
		futures = append(futures, future)
		watch := func() {
			if value, err := future.Get(race); err != nil {
				failures[i] = fmt.Errorf("task %d: %w", i, err)
			} else {
				first.Do(func() { answer, answered = value, true })
				endRace()
			}
		}
		if future.promise.done.isClosed() { // as after CallerRuns: judge it before submitting more
			watch()
		} else {
			watchers.Go(watch)
		}
	}
	if nested {
		for _, future := range futures {
			if future.promise.runIfQueued(race); future.succeeded() {
				break
			}
		}
	}
	watchers.Wait()
	cancelAll(futures)

	switch {
	case answered:
		return answer, nil
	case ctx.Err() != nil:
		return none, ctx.Err()
	default:
		return none, errors.Join(failures...)
	}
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
	return ctx.Err()
}

func (f *Future[T]) succeeded() bool { return f.promise.done.isClosed() && f.promise.err == nil }

func runQueued[T any](ctx context.Context, futures []*Future[T]) {
	for _, future := range futures {
		future.promise.runIfQueued(ctx)
	}
}

// cancelAll goes backwards, so that no worker that it frees starts a queued one.
func cancelAll[T any](futures []*Future[T]) {
	for _, future := range slices.Backward(futures) {
		future.Cancel()
	}
}

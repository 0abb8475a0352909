package executor_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poolhouse/poolhouse/executor"
)

type call = func(context.Context) (int, error)

// after takes so many seconds, and returns that number and err.
func after(seconds int, err error) call {
	return func(ctx context.Context) (int, error) {
		select {
		case <-time.After(time.Duration(seconds) * time.Second):
			return seconds, err
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
}

func checkIdle(t *testing.T, pool *executor.Pool) {
	t.Helper()
	if s := statsAtRest(t, pool); s.Active+s.Queued > 0 {
		t.Errorf("the remaining tasks were not cancelled: %+v", s)
	}
}

func TestInvokeAllReturnsValuesInOrderAndEveryFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, fixed(2, 5, executor.Abort))
		equal(t, "values", must(executor.InvokeAll(t.Context(), pool, after(3, nil), after(1, nil), after(2, nil))), []int{3, 1, 2})
		equal(t, "values of no tasks", len(must(executor.InvokeAll[int](t.Context(), pool))), 0)

		values, err := executor.InvokeAll(t.Context(), pool, after(0, errClientLeft), after(5, nil), explode)
		equal(t, "values beside failures", values, []int{0, 5, 0})
		fails(t, err, errClientLeft, "task 0")
		fails(t, err, errTask, "task 2: panic")
	})
}

func TestInvokeAllCancelsTheRestWhenOneIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, fixed(1, 1, executor.Abort))
		_, err := executor.InvokeAll(t.Context(), pool, untilCancelled, untilCancelled, untilCancelled)
		fails(t, err, executor.ErrRejected)
		checkIdle(t, pool)
	})
}

func TestInvokeAnyReturnsTheFirstSuccessAndCancelsTheRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, fixed(3, 5, executor.Abort))
		start := time.Now()
		value, err := executor.InvokeAny(t.Context(), pool, after(9, nil), after(1, errTask), after(2, nil), untilCancelled, untilCancelled)
		ok(t, err)
		equal(t, "value and time", []any{value, time.Since(start)}, []any{2, 2 * time.Second})
		checkIdle(t, pool)
	})
}

func TestInvokeAnyReturnsAtTheFirstSuccessOnAFullPool(t *testing.T) {
	for _, policy := range []executor.Policy{executor.Abort, executor.CallerRuns, executor.Discard, executor.Block} {
		bubble(t, policy.String(), func(t *testing.T) {
			pool := newPool(t, fixed(1, 0, policy))
			equal(t, "value", must(executor.InvokeAny(t.Context(), pool, after(1, nil), untilCancelled, untilCancelled)), 1)
			checkIdle(t, pool)
		})
	}
}

func TestInvokeAnyWithoutASuccessReturnsEveryFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, fixed(1, 0, executor.Abort))
		_, err := executor.InvokeAny(t.Context(), pool, after(1, errTask), after(1, nil))
		fails(t, err, errTask, "task 0")
		fails(t, err, executor.ErrRejected, "task 1")
	})
}

var invokers = map[string]func(context.Context, *executor.Pool, ...call) error{
	"InvokeAll": func(ctx context.Context, pool *executor.Pool, tasks ...call) error {
		_, err := executor.InvokeAll(ctx, pool, tasks...)
		return err
	},
	"InvokeAny": func(ctx context.Context, pool *executor.Pool, tasks ...call) error {
		_, err := executor.InvokeAny(ctx, pool, tasks...)
		return err
	},
}

func TestInvokeEndsWithItsContextEvenIfATaskIgnoresIt(t *testing.T) {
	for name, invoke := range invokers {
		bubble(t, name, func(t *testing.T) {
			pool := newPool(t, fixed(2, 5, executor.Abort))
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			release := make(chan struct{})
			stubborn := func(context.Context) (int, error) { <-release; return 0, nil }
			fails(t, invoke(ctx, pool, stubborn, untilCancelled, untilCancelled), context.DeadlineExceeded)
			close(release)
			checkIdle(t, pool)
		})
	}
}

func TestInvokeFromATaskCannotDeadlock(t *testing.T) {
	for name, invoke := range invokers {
		for policy, capacity := range map[executor.Policy]int{executor.Abort: 3, executor.CallerRuns: 1, executor.Block: 1} {
			bubble(t, policy.String()+"/"+name, func(t *testing.T) {
				pool := newPool(t, fixed(1, capacity, policy))
				outer := must(executor.Submit(t.Context(), pool, func(ctx context.Context) (int, error) {
					return 0, invoke(ctx, pool, returning(1), returning(2), returning(3))
				}))
				if pending(outer.Done()) {
					t.Fatal("the pool is deadlocked")
				}
				ok(t, errorOf(outer))
			})
		}
	}
}

func TestInvokeKeepsTheFailuresSoFarAndTheCauseWhenItsContextEnds(t *testing.T) {
	for name, invoke := range invokers {
		bubble(t, name, func(t *testing.T) {
			pool := newPool(t, fixed(2, 5, executor.Abort))
			ctx, cancel := context.WithTimeoutCause(t.Context(), 2*time.Second, errClientLeft)
			defer cancel()
			err := invoke(ctx, pool, after(1, errTask), untilCancelled, untilCancelled, untilCancelled)
			fails(t, err, context.DeadlineExceeded)
			fails(t, err, errClientLeft)
			fails(t, err, errTask)
			equal(t, "text", err.Error(), "context deadline exceeded: the client left\ntask 0: the task failed")
		})
	}
}

func TestTheTextOfManyFailuresShowsTenAndACount(t *testing.T) {
	for name, invoke := range invokers {
		bubble(t, name, func(t *testing.T) {
			pool := newPool(t, fixed(2, executor.Unbounded, executor.Abort))
			err := invoke(t.Context(), pool, append(slices.Repeat([]call{after(0, errTask)}, 999), after(0, errClientLeft))...)
			fails(t, err, errClientLeft, "task 9:", "990 more", "1000 failures")
			equal(t, "errors inside", len(err.(interface{ Unwrap() []error }).Unwrap()), 1000)
			equal(t, "lines", strings.Count(err.Error(), "\n"), 10)
		})
	}
}

func TestInvokeAllKeepsTheFinishedValuesWhenItGivesUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, fixed(4, 0, executor.Abort))
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		cutShort := func(ctx context.Context) (int, error) { <-ctx.Done(); return 9, ctx.Err() }
		for _, want := range [][]int{{0, 2, 0, 4}, {0, 0, 0, 0}} { // the second time, ctx has ended already
			values, err := executor.InvokeAll(ctx, pool, after(60, nil), after(2, nil), cutShort, after(4, nil))
			fails(t, err, context.DeadlineExceeded)
			equal(t, "values", values, want)
		}
	})
}

package executor_test

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poolhouse/poolhouse/executor"
)

// submitTwice is a task that submits two others without its context, and notes their errors.
func submitTwice(pool *executor.Pool, refusals *journal[error], options ...executor.TaskOption) executor.Task {
	return func(context.Context) error {
		time.Sleep(time.Second) // until every worker has such a task
		for range 2 {
			if err := pool.Execute(context.Background(), nothing, options...); err != nil {
				refusals.add(err)
			}
		}
		return nil
	}
}

func TestAWaitThatOnlyTheWaitersCouldEndIsRefused(t *testing.T) {
	key := []executor.TaskOption{executor.Key("k")}
	for name, c := range map[string]struct {
		settings     executor.Settings
		outer, inner []executor.TaskOption
		submitters   int
		words        string
	}{
		"two tasks with one key":     {fixed(1, 1, executor.CallerRuns), nil, key, 1, "every worker"},
		"the key that it holds":      {fixed(4, 1, executor.CallerRuns), key, key, 1, `key "k"`},
		"that key, under block":      {fixed(4, 1, executor.Block), key, key, 1, `key "k"`},
		"that key's share":           {executor.Settings{Max: 4, QueueCapacity: 9, QueueCapacityPerKey: 1, Policy: executor.Block}, key, key, 1, `key "k"`},
		"every worker, under block":  {fixed(4, 1, executor.Block), nil, nil, 4, "every worker"},
		"delayed, under caller-runs": {fixed(1, 1, executor.CallerRuns), nil, []executor.TaskOption{executor.After(time.Hour)}, 1, "every worker"},
	} {
		bubble(t, name, func(t *testing.T) {
			pool := newPool(t, c.settings)
			var refusals journal[error]
			for range c.submitters {
				ok(t, pool.Execute(t.Context(), submitTwice(pool, &refusals, c.inner...), c.outer...))
			}
			time.Sleep(time.Second)
			fails(t, refusals.atRest()[0], executor.ErrRejected, "deadlock", c.words)
			equal(t, "tasks still running", statsAtRest(t, pool).Active, 0)
		})
	}
}

func TestADeadlockAcrossPoolsIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := newPool(t, fixed(1, 0, executor.Block)), newPool(t, fixed(1, 0, executor.Block))
		var refusals journal[error]
		ok(t, errors.Join(a.Execute(t.Context(), submitTwice(b, &refusals)), b.Execute(t.Context(), submitTwice(a, &refusals))))
		time.Sleep(time.Second)
		fails(t, refusals.atRest()[0], executor.ErrRejected, "deadlock")
		equal(t, "tasks still running", statsAtRest(t, a).Active+statsAtRest(t, b).Active, 0)
	})
}

func TestADeadlockThatArisesLaterIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, fixed(2, 1, executor.Block))
		release := hold(t, pool)
		var refusals journal[error]
		ok(t, pool.Execute(t.Context(), submitTwice(pool, &refusals)))
		time.Sleep(time.Minute)
		equal(t, "refusals while another worker could make room", refusals.atRest(), nil)
		reconfigure(t, pool, func(s *executor.Settings) { s.Core, s.Max = 1, 1 })
		release()
		time.Sleep(time.Second)
		fails(t, only(t, refusals.atRest()), executor.ErrRejected, "deadlock")
	})
}

func TestAWaitThatSomethingElseCanEndIsNotRefused(t *testing.T) {
	bubble(t, "a queueTimeout", func(t *testing.T) {
		settings := fixed(1, 1, executor.Block)
		settings.QueueTimeout = time.Minute
		pool := newPool(t, settings)
		var refusals journal[error]
		ok(t, pool.Execute(t.Context(), submitTwice(pool, &refusals)))
		time.Sleep(time.Hour)
		equal(t, "refusals and accepted tasks", []int{len(refusals.atRest()), int(pool.Stats().Accepted)}, []int{0, 3})
	})
	bubble(t, "a deadline", func(t *testing.T) {
		pool := newPool(t, fixed(1, 0, executor.Block))
		fails(t, errorOf(must(executor.Submit(t.Context(), pool, withFuture(func(ctx context.Context) error {
			ctx, cancel := context.WithTimeout(ctx, time.Minute)
			defer cancel()
			return pool.Execute(ctx, nothing)
		})))), context.DeadlineExceeded)
	})
	bubble(t, "another pool's worker", func(t *testing.T) {
		a, b := newPool(t, fixed(1, 0, executor.Block)), newPool(t, fixed(1, 0, executor.Block))
		release := hold(t, b)
		var refusals journal[error]
		ok(t, a.Execute(t.Context(), submitTwice(b, &refusals)))
		time.Sleep(time.Minute)
		release()
		equal(t, "refusals and accepted tasks", []int{len(refusals.atRest()), int(b.Stats().Accepted)}, []int{0, 3})
	})
}

func TestInvokingThroughAnotherPoolAndBackFinishes(t *testing.T) {
	for name, invoke := range invokers {
		for _, capacity := range []int{0, 5} {
			bubble(t, name, func(t *testing.T) {
				a, b := newPool(t, fixed(1, capacity, executor.Block)), newPool(t, fixed(1, capacity, executor.Block))
				into := func(pool *executor.Pool, task call) call {
					return withFuture(func(ctx context.Context) error { return invoke(ctx, pool, task, task) })
				}
				ok(t, invoke(t.Context(), a, into(b, into(a, into(b, returning(1))))))
			})
		}
	}
}

func stackDepth() int { return runtime.Callers(0, make([]uintptr, 10_000)) }

func TestATaskThatResubmitsItselfUnderCallerRunsNeitherOverflowsNorStarvesOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, fixed(1, 1, executor.CallerRuns))
		var hops, deepest, hopsBeforeTheOther int
		var again executor.Task
		again = func(context.Context) error {
			if hops++; hops == 1 {
				ok(t, pool.Execute(t.Context(), func(context.Context) error { hopsBeforeTheOther = hops; return nil }))
			}
			if deepest = max(deepest, stackDepth()); hops == 1000 {
				return nil
			}
			return pool.Execute(context.Background(), again)
		}
		ok(t, pool.Execute(t.Context(), again))
		synctest.Wait()
		equal(t, "hops, and those before the other task ran", []int{hops, hopsBeforeTheOther}, []int{1000, 64})
		if deepest > 1000 {
			t.Errorf("the stack grew to %d frames", deepest)
		}
	})
}

func TestADropHandlerThatResubmitsToItsFullPoolGetsAnError(t *testing.T) {
	for _, policy := range []executor.Policy{executor.Discard, executor.DiscardOldest} {
		bubble(t, policy.String(), func(t *testing.T) {
			var pool *executor.Pool
			var results journal[error]
			pool = newPool(t, fixed(1, 1, policy), executor.WithDropHandler(func(context.Context, executor.TaskInfo, error) {
				results.add(pool.Execute(context.Background(), nothing))
			}))
			for range 3 {
				hold(t, pool)
			}
			errs := results.atRest()
			fails(t, errs[0], executor.ErrRejected, "drop handler")
			equal(t, "the outer handlers' errors", errs[1:], slices.Repeat([]error{nil}, 3))
		})
	}
}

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
		"two tasks with one key":    {fixed(1, 1, executor.CallerRuns), nil, key, 1, "every worker"},
		"the key that it holds":     {fixed(4, 1, executor.CallerRuns), key, key, 1, `key "k"`},
		"that key, under block":     {fixed(4, 1, executor.Block), key, key, 1, `key "k"`},
		"that key's share":          {executor.Settings{Max: 4, QueueCapacity: 9, QueueCapacityPerKey: 1, Policy: executor.Block}, key, key, 1, `key "k"`},
		"every worker, under block": {fixed(4, 1, executor.Block), nil, nil, 4, "every worker"},
		"delayed, under block":      {fixed(1, 1, executor.Block), nil, []executor.TaskOption{executor.After(time.Hour)}, 1, "every worker"},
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

// inTask runs fn as a task of the pool, and fails the test if it hangs.
func inTask(t *testing.T, pool *executor.Pool, fn executor.Task, options ...executor.TaskOption) error {
	t.Helper()
	result := make(chan error, 1)
	ok(t, pool.Execute(t.Context(), func(ctx context.Context) error { result <- fn(ctx); return nil }, options...))
	select {
	case err := <-result:
		return err
	case <-time.After(time.Hour):
		t.Fatalf("the task hangs in %+v", pool.Stats())
		return nil
	}
}

func TestATasksWaitThatTimeWillEndIsNotRefused(t *testing.T) {
	submit := func(count int, options ...executor.TaskOption) func(context.Context, *executor.Pool) error {
		return func(ctx context.Context, pool *executor.Pool) error {
			err := pool.Execute(ctx, nothing)
			for range count {
				err = errors.Join(err, pool.Execute(ctx, nothing, options...))
			}
			return err
		}
	}
	for name, c := range map[string]struct {
		settings executor.Settings
		task     func(context.Context, *executor.Pool) error
	}{
		"for the rate limit":      {limited(fixed(4, 2, executor.Block), 1, time.Second, 1), submit(200)},
		"to run a delayed task":   {fixed(1, 1, executor.CallerRuns), submit(1, executor.After(time.Minute))},
		"to start another worker": {executor.Settings{Core: 1, Max: 4, QueueCapacity: 1, Policy: executor.Block}, submit(1, executor.After(time.Minute))},
		"for a queued future's deadline": {fixed(1, 1, executor.Block), func(ctx context.Context, pool *executor.Pool) error {
			request, cancel := context.WithTimeout(ctx, time.Minute)
			defer cancel()
			must(executor.Submit(request, pool, returning(1)))
			return pool.Execute(ctx, nothing)
		}},
	} {
		bubble(t, name, func(t *testing.T) {
			pool := newPool(t, c.settings)
			ok(t, inTask(t, pool, func(ctx context.Context) error { return c.task(ctx, pool) }))
		})
	}
}

func TestAKeysHolderWaitsForRoomThatAnotherWorkerWillMake(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, fixed(2, 1, executor.CallerRuns))
		ok(t, pool.Execute(t.Context(), withoutValue(after(5, nil))))
		ok(t, inTask(t, pool, func(ctx context.Context) error {
			return errors.Join(pool.Execute(ctx, nothing), pool.Execute(ctx, nothing, executor.Key("k")))
		}, executor.Key("k")))
	})
}

func TestADeadlockThroughAWaitForTasksIsEnded(t *testing.T) {
	key := executor.Key("k")
	for name, c := range map[string]struct {
		task func(ctx context.Context, a, b *executor.Pool) error
		want error
	}{
		"a group behind another task's key": {func(ctx context.Context, a, _ *executor.Pool) error {
			return errors.Join(a.Execute(ctx, nothing, executor.Key("other")), inGroup(ctx, a, nothing, executor.Key("other")))
		}, nil},
		"there and back without the context": {func(_ context.Context, a, b *executor.Pool) error {
			return inGroup(context.Background(), b, func(context.Context) error { return inGroup(context.Background(), a, nothing) })
		}, nil},
		"a group behind its caller's key": {func(ctx context.Context, a, _ *executor.Pool) error {
			return inGroup(ctx, a, nothing, key)
		}, executor.ErrRejected},
		"Join behind its caller's key": {func(ctx context.Context, a, _ *executor.Pool) error {
			_, err := must(executor.Submit(ctx, a, returning(1), key)).Join(ctx)
			return err
		}, executor.ErrRejected},
		"an awaited task that waits for room": {func(ctx context.Context, a, b *executor.Pool) error {
			return inGroup(ctx, b, func(ctx context.Context) error {
				return errors.Join(a.Execute(ctx, nothing), a.Execute(ctx, nothing), a.Execute(ctx, nothing))
			})
		}, executor.ErrRejected},
	} {
		bubble(t, name, func(t *testing.T) {
			a, b := newPool(t, fixed(1, 2, executor.Block)), newPool(t, fixed(1, 2, executor.Block))
			err := inTask(t, a, func(ctx context.Context) error { return c.task(ctx, a, b) }, key)
			if c.want == nil {
				ok(t, err)
			} else {
				fails(t, err, c.want, "deadlock")
			}
		})
	}
}

func TestAFutureThatNobodyWaitsForDoesNotLendItsSubmittersWorker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := newPool(t, fixed(1, 5, executor.Abort)), newPool(t, fixed(1, 5, executor.Abort))
		ok(t, inTask(t, a, func(ctx context.Context) error {
			_, err := executor.Submit(ctx, b, func(ctx context.Context) ([]int, error) {
				time.Sleep(time.Second)
				return executor.InvokeAll(ctx, a, untilCancelled, untilCancelled)
			})
			return err
		}))
		time.Sleep(time.Minute)
		equal(t, "running at once with max 1", statsAtRest(t, a).Active, 1)
	})
}

package executor_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/inside"
)

var errClientLeft = errors.New("the client left")

// runningContext returns the context of a task that runs until it is cancelled.
func runningContext(submitter context.Context, t *testing.T, pool *executor.Pool, withFuture bool) context.Context {
	t.Helper()
	seen := make(chan context.Context)
	task := func(ctx context.Context) (int, error) {
		seen <- ctx
		return untilCancelled(ctx)
	}
	if withFuture {
		must(executor.Submit(submitter, pool, task))
	} else {
		ok(t, pool.Execute(submitter, func(ctx context.Context) error { _, err := task(ctx); return err }))
	}
	return <-seen
}

func TestExecuteKeepsValuesButNotCancellation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, fixed(2, 0, executor.Abort))
		request, cancel := context.WithTimeout(withRequest(t.Context(), "r1"), time.Second)
		early := runningContext(request, t, pool, false)
		cancel()
		late := runningContext(request, t, pool, false)
		time.Sleep(time.Minute)

		for _, ctx := range []context.Context{early, late} {
			_, hasDeadline := ctx.Deadline()
			equal(t, "value, error, cause and deadline",
				[]any{ctx.Value(requestKey{}), ctx.Err(), context.Cause(ctx), hasDeadline}, []any{"r1", nil, nil, false})
		}
	})
}

func TestACallerRunTaskIsDetachedToo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, fixed(1, 0, executor.CallerRuns))
		hold(t, pool)
		var seen []any
		ok(t, pool.Execute(withRequest(endedContext(), "r1"), func(ctx context.Context) error {
			seen = []any{ctx.Value(requestKey{}), ctx.Err()}
			return nil
		}))
		equal(t, "value and error", seen, []any{"r1", nil})
	})
}

func TestATaskSeesNoEarlierTasksValues(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, fixed(1, 2, executor.Abort))
		var seen journal[any]
		for _, ctx := range []context.Context{withRequest(t.Context(), "r1"), context.Background()} {
			ok(t, pool.Execute(ctx, func(ctx context.Context) error { seen.add(ctx.Value(requestKey{})); return nil }))
		}
		equal(t, "values", seen.atRest(), []any{"r1", nil})
	})
}

func TestSubmitIsTiedToItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, fixed(1, 2, executor.Abort))
		request, cancel := context.WithCancelCause(withRequest(t.Context(), "r1"))
		running := runningContext(request, t, pool, true)
		queued := must(executor.Submit(request, pool, returning(1)))
		optedOut := must(executor.Submit(context.WithoutCancel(request), pool, returning(2)))
		cancel(errClientLeft)

		equal(t, "value", running.Value(requestKey{}), "r1")
		fails(t, context.Cause(running), errClientLeft)
		fails(t, errorOf(queued), executor.ErrDropped)
		fails(t, errorOf(queued), errClientLeft)
		ok(t, errorOf(optedOut))
	})
}

func TestSubmitWithAnEndedContextIsAcceptedAndDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var drops reports
		pool := newPool(t, fixed(1, 1, executor.DiscardOldest), executor.WithDropHandler(drops.handle))
		expectDrop := func() {
			t.Helper()
			err := errorOf(must(executor.Submit(endedContext(), pool, returning(1))))
			fails(t, err, executor.ErrDropped)
			fails(t, err, context.Canceled)
		}
		expectDrop() // with a worker to spare
		release := hold(t, pool)
		expectDrop() // with room in the queue
		live := must(executor.Submit(t.Context(), pool, returning(1)))
		expectDrop() // with none: it must not evict a task that can run
		release()
		ok(t, errorOf(live))
		equal(t, "drops reported", len(drops.atRest()), 3)
	})
}

func TestACallerDoesNotRunOrCountATaskWhoseContextHasEnded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, fixed(1, 0, executor.CallerRuns))
		hold(t, pool)
		fails(t, errorOf(must(executor.Submit(endedContext(), pool, returning(1)))), executor.ErrDropped)
		equal(t, "stats", statsAtRest(t, pool), executor.Stats{Workers: 1, LargestWorkers: 1, Active: 1, Accepted: 2, Dropped: 1})
	})
}

func TestDerivedContextsGetTheCauseWithoutAGoroutine(t *testing.T) {
	for _, how := range []string{"executed", "tied", "untied"} {
		for _, timeout := range []time.Duration{0, time.Hour} {
			bubble(t, fmt.Sprintf("%s, timeout %v", how, timeout), func(t *testing.T) {
				pool := newPool(t, executor.Settings{Max: 1, TaskTimeout: timeout})
				request, endRequest := context.WithCancelCause(t.Context())
				defer endRequest(nil)
				if how == "untied" {
					request = context.WithoutCancel(request)
				}
				ctx := runningContext(request, t, pool, how != "executed")
				if how != "tied" {
					endRequest(errClientLeft) // the wrong cause
				}

				const children = 100
				before, derived := runtime.NumGoroutine(), ctx
				for range children {
					child, cancel := context.WithCancel(ctx)
					defer cancel()
					derived = child
				}
				if started := runtime.NumGoroutine() - before; started > children/2 {
					t.Errorf("%d derived contexts started %d goroutines", children, started)
				}
				pool.ShutdownNow()
				fails(t, context.Cause(ctx), executor.ErrShutdown, `"test"`)
				fails(t, context.Cause(derived), executor.ErrShutdown)
			})
		}
	}
}

// depthGauge answers depthKey with how many frames deep the question reached it.
type (
	depthGauge struct{ context.Context }
	depthKey   struct{}
)

func (g depthGauge) Value(key any) any {
	if key == (depthKey{}) {
		return runtime.Callers(0, make([]uintptr, 1000))
	}
	return g.Context.Value(key)
}

// forwarding adds a call to each lookup, which package context's own wrappers do not.
type forwarding struct{ context.Context }

//go:noinline
func (f forwarding) Value(key any) any { return f.Context.Value(key) }

func TestValuesAddedBeneathWithoutCancelReachTheNextTask(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, fixed(2, 0, executor.Abort))
		parent := runningContext(withRequest(t.Context(), "outer"), t, pool, false)
		child := runningContext(context.WithoutCancel(withRequest(parent, "inner")), t, pool, true)
		equal[any](t, "the value", child.Value(requestKey{}), "inner")
	})
}

func TestResubmittingGrowsNoChainOfContexts(t *testing.T) {
	const generations = 100
	for _, from := range []string{"the task", "the task, filtered", "the task, without cancel", "the error handler"} {
		bubble(t, from, func(t *testing.T) {
			var (
				pool   *executor.Pool
				task   executor.Task
				depths []int
			)
			again := func(ctx context.Context) {
				if len(depths) < generations {
					equal(t, "the submission's error", pool.Execute(ctx, task), nil)
				}
			}
			task = func(ctx context.Context) error {
				depths = append(depths, ctx.Value(depthKey{}).(int))
				if from == "the error handler" {
					return errTask
				}
				if from == "the task, without cancel" {
					ctx = context.WithoutCancel(ctx)
				}
				again(ctx)
				return nil
			}
			options := []executor.Option{executor.WithErrorHandler(func(ctx context.Context, _ executor.TaskInfo, _ error) { again(ctx) })}
			if from == "the task, filtered" {
				options = append(options, executor.WithContextFilter(func(ctx context.Context) context.Context { return forwarding{ctx} }))
			}
			pool = newPool(t, fixed(1, 1, executor.Abort), options...)
			again(depthGauge{t.Context()})
			synctest.Wait()
			equal(t, "the last generation's depth", depths[generations-1], depths[1])
		})
	}
}

func TestRetryingFromTheDropHandlerGrowsNoChainOfContexts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var pool *executor.Pool
		var depths journal[any]
		pool = newPool(t, executor.Settings{Max: 1, QueueCapacity: 1, QueueTimeout: time.Second},
			executor.WithDropHandler(func(ctx context.Context, _ executor.TaskInfo, _ error) {
				depths.add(ctx.Value(depthKey{}))
				_ = pool.Execute(ctx, nothing) // refused once the test ends
			}))
		hold(t, pool)
		ok(t, pool.Execute(depthGauge{t.Context()}, nothing))
		time.Sleep(100 * time.Second)
		equal(t, "the last generation's depth", depths.atRest()[99], depths.atRest()[1])
	})
}

func TestFiltersChooseTheValuesButNotTheTie(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		type transactionKey struct{}
		pool := newPool(t, fixed(2, 0, executor.Abort),
			executor.WithContextFilter(func(ctx context.Context) context.Context {
				return withRequest(endedContext(), ctx.Value(requestKey{}).(string))
			}),
			executor.WithContextFilter(func(ctx context.Context) context.Context {
				return withRequest(ctx, ctx.Value(requestKey{}).(string)+", filtered")
			}))
		request, cancel := context.WithCancelCause(context.WithValue(withRequest(t.Context(), "r1"), transactionKey{}, "tx"))
		executed, submitted := runningContext(request, t, pool, false), runningContext(request, t, pool, true)
		for _, ctx := range []context.Context{executed, submitted} {
			equal(t, "values and error", []any{ctx.Value(requestKey{}), ctx.Value(transactionKey{}), ctx.Err()}, []any{"r1, filtered", nil, nil})
		}
		cancel(errClientLeft)
		ok(t, executed.Err())
		fails(t, context.Cause(submitted), errClientLeft)
	})
}

// uncomparable makes == panic.
type uncomparable struct {
	context.Context
	_ []int
}

func TestTasksInARowEachSeeTheirOwnSubmittersValues(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, fixed(1, 10, executor.Abort))
		release := hold(t, pool)
		a, b := withRequest(t.Context(), "a"), withRequest(t.Context(), "b")
		var seen journal[any]
		for _, ctx := range []context.Context{a, a, b, context.Background(), b, uncomparable{Context: a}, uncomparable{Context: b}, a} {
			ok(t, pool.Execute(ctx, func(ctx context.Context) error { seen.add(ctx.Value(requestKey{})); return nil }))
		}
		release()
		equal(t, "values", seen.atRest(), []any{"a", "a", "b", nil, "b", "a", "b", "a"})
	})
}

// counting counts the lookups that pass through it.
type counting struct {
	context.Context
	lookups *int
}

func (c counting) Value(key any) any { *c.lookups++; return c.Context.Value(key) }

func TestResubmittingWithAWrappedContextTakesConstantTimeAndWarnsOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const hops = 3000
		var log logbook
		var lookups, done int
		pool := newPool(t, fixed(1, 1, executor.Abort), log.option(), executor.WithDecorator(
			func(_ context.Context, _ executor.TaskInfo, next executor.Task) executor.Task {
				return func(ctx context.Context) error { return next(counting{ctx, &lookups}) }
			}))
		var again executor.Task
		again = func(ctx context.Context) error {
			equal[any](t, "the registry", ctx.Value(inside.RegistryKey{}), "pools") // as package async asks
			if done++; done == hops {
				return nil
			}
			return pool.Execute(ctx, again)
		}
		ok(t, pool.Execute(context.WithValue(t.Context(), inside.RegistryKey{}, "pools"), again))
		logged(t, only(t, log.atRest()), logLine{"msg": "context filter", "hops": "1000"})
		if done != hops || lookups > 20*hops {
			t.Errorf("%d hops took %d lookups", done, lookups)
		}
	})
}

package executor_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"

	"github.com/poolhouse/poolhouse/executor"
)

func TestFailuresReachTheFutureAndTheHandler(t *testing.T) {
	for _, how := range []ending{returnsError, panics, exits} {
		for _, withFuture := range []bool{false, true} {
			bubble(t, fmt.Sprintf("%v, future %v", how, withFuture), func(t *testing.T) {
				var failures reports
				var log logbook
				pool := newPool(t, fixed(1, 2, executor.Abort), executor.WithErrorHandler(failures.handle), log.option())
				ctx, options := withRequest(t.Context(), "r1"), []executor.TaskOption{executor.Name("mail"), executor.Key("k")}
				if withFuture {
					future := must(executor.Submit(ctx, pool, func(context.Context) (int, error) { return 0, how.happen() }, options...))
					equal(t, "the future", endingOf(errorOf(future)), how)
				} else {
					ok(t, pool.Execute(ctx, func(context.Context) error { return how.happen() }, options...))
				}

				if withFuture && how == returnsError {
					equal(t, "reports", failures.atRest(), nil)
				} else {
					got := only(t, failures.atRest())
					equal(t, "the report", []any{endingOf(got.err), got.task, got.ctx.Value(requestKey{}), got.ctx.Err()},
						[]any{how, executor.TaskInfo{Pool: "test", Name: "mail", Key: "k"}, "r1", nil})
				}
				equal(t, "the log", log.atRest(), nil)

				// Neither the worker nor the key is lost.
				ok(t, errorOf(must(executor.Submit(ctx, pool, returning(1), options...))))
				want := executor.Stats{Workers: 1, LargestWorkers: 1, Accepted: 2, Succeeded: 1, Failed: 1}
				if how == panics {
					want.Panicked = 1
				}
				equal(t, "stats", statsAtRest(t, pool), want)
			})
		}
	}
}

func explode(context.Context) (int, error) { panic(errTask) }

func TestAPanicKeepsItsValueAndStack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log logbook
		pool := newPool(t, fixed(1, 0, executor.Abort), log.option())
		err := errorOf(must(executor.Submit(t.Context(), pool, explode)))
		fails(t, err, errTask, "panic")
		if crash, is := errors.AsType[*executor.PanicError](err); !is || !bytes.Contains(crash.Stack, []byte("explode")) {
			t.Errorf("got %#v, want a PanicError with the task's stack", err)
		}
		logged(t, only(t, log.atRest()), logLine{"level": "ERROR", "stack": "explode"})
	})
}

func TestWithoutAHandlerFailuresAreLogged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log logbook
		pool := newPool(t, fixed(1, 0, executor.Abort), log.option())
		ok(t, pool.Execute(t.Context(), func(context.Context) error { return errTask }, executor.Name("mail"), executor.Key("k")))
		logged(t, only(t, log.atRest()),
			logLine{"level": "ERROR", "pool": "test", "worker": "test-1", "task": "mail", "key": "k", "error": errTask.Error()})
	})
}

func TestACallerRunTaskFailsAsOnAWorker(t *testing.T) {
	for _, how := range []ending{returnsError, panics, exits} {
		bubble(t, string(how), func(t *testing.T) {
			var failures reports
			pool := newPool(t, fixed(1, 0, executor.CallerRuns), executor.WithErrorHandler(failures.handle))
			hold(t, pool)
			caller := aside(func() error { return pool.Execute(t.Context(), func(context.Context) error { return how.happen() }) })
			if how != exits { // which ends the caller
				ok(t, <-caller)
			}
			equal(t, "the report", endingOf(only(t, failures.atRest()).err), how)
			s := statsAtRest(t, pool)
			equal(t, "active and failed", []any{s.Active, s.Failed}, []any{1, uint64(1)})
		})
	}
}

func TestGoexitInACallerRunTaskOnAWorkerFailsBothTasks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, fixed(1, 0, executor.CallerRuns))
		outer := must(executor.Submit(t.Context(), pool, func(ctx context.Context) (int, error) {
			return 0, pool.Execute(ctx, func(context.Context) error { return exits.happen() })
		}))
		equal(t, "the outer task", endingOf(errorOf(outer)), exits)
		equal(t, "stats", statsAtRest(t, pool), executor.Stats{Workers: 1, LargestWorkers: 1, Accepted: 2, Failed: 2, CallerRan: 1})
	})
}

func TestTheLogSaysWhyAFailedTaskWasCancelled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log logbook
		pool := newPool(t, fixed(1, 0, executor.Abort), log.option())
		ok(t, pool.Execute(t.Context(), func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }))
		pool.ShutdownNow()
		logged(t, only(t, log.atRest()), logLine{"error": "context canceled", "cancelled": "pool is shut down"})
	})
}

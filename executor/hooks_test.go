package executor_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poolhouse/poolhouse/executor"
)

// callingHandler is a slog.Handler that calls a function for each line.
type callingHandler struct {
	*logbook
	call func()
}

func (h callingHandler) Handle(context.Context, slog.Record) error { h.call(); return nil }

// A hook that ran under a lock would hang here.
func TestHooksMayCallThePool(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var pool *executor.Pool
		var called journal[string]
		call := func(hook string) {
			equal(t, "Reconfigure's error", pool.Reconfigure(pool.Settings()), nil)
			checkedStats(t, pool)
			called.add(hook)
		}
		settings := fixed(1, 1, executor.Abort)
		settings.QueueTimeout = time.Second
		pool = newPool(t, settings,
			executor.WithErrorHandler(func(context.Context, executor.TaskInfo, error) { call("error") }),
			executor.WithDropHandler(func(_ context.Context, _ executor.TaskInfo, err error) { call("drop: " + nameOfDrop(err)) }),
			executor.WithRejectionHandler(func(context.Context, executor.TaskInfo, error) executor.Policy {
				call("rejection")
				return executor.DiscardOldest
			}),
			executor.WithDecorator(func(_ context.Context, _ executor.TaskInfo, next executor.Task) executor.Task {
				call("decorator")
				return next
			}),
			executor.WithContextFilter(func(ctx context.Context) context.Context { call("filter"); return ctx }),
			executor.WithTerminatedHook(func() { call("terminated") }),
			executor.WithLogger(slog.New(callingHandler{call: func() { call("logger") }})))

		ok(t, pool.Execute(t.Context(), func(ctx context.Context) error { <-ctx.Done(); return errTask }))
		must(executor.Submit(t.Context(), pool, returning(1))).Cancel()
		ok(t, pool.Execute(t.Context(), nothing))
		ok(t, pool.Execute(t.Context(), nothing))
		time.Sleep(2 * time.Second)
		ok(t, pool.Execute(t.Context(), nothing))
		pool.ShutdownNow()

		equal(t, "hooks called", slices.Compact(slices.Sorted(slices.Values(called.atRest()))), []string{
			"decorator", "drop: cancelled", "drop: evicted", "drop: queue_timeout", "drop: shutdown",
			"error", "filter", "logger", "rejection", "terminated",
		})
	})
}

func TestACrashingErrorHandlerLosesNeitherWorkerNorFuture(t *testing.T) {
	for _, how := range []ending{panics, exits} {
		bubble(t, string(how), func(t *testing.T) {
			pool := newPool(t, fixed(1, 1, executor.Abort),
				executor.WithErrorHandler(func(context.Context, executor.TaskInfo, error) { _ = how.happen() }))
			fails(t, errorOf(must(executor.Submit(t.Context(), pool, explode))), errTask)
			equal(t, "the next task's worker", workerOfNextTask(t, pool), "test-1")
		})
	}
}

func TestGoexitInADropHandlerSkipsNoOtherDrop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var drops journal[string]
		pool := newPool(t, fixed(1, 3, executor.Abort), executor.WithDropHandler(func(_ context.Context, task executor.TaskInfo, _ error) {
			drops.add(task.Name)
			_ = exits.happen()
		}))
		hold(t, pool)
		names := []string{"a", "b", "c"}
		for _, name := range names {
			ok(t, pool.Execute(t.Context(), nothing, executor.Name(name)))
		}
		go pool.ShutdownNow()
		ok(t, pool.AwaitTermination(t.Context()))
		equal(t, "drops", drops.atRest(), names)
	})
}

func TestAPanicInAHookIsLogged(t *testing.T) {
	crash := func(context.Context, executor.TaskInfo, error) { panic("boom") }
	bubble(t, "error handler", func(t *testing.T) {
		var log logbook
		pool := newPool(t, fixed(1, 0, executor.Abort), executor.WithErrorHandler(crash), log.option())
		ok(t, pool.Execute(t.Context(), func(context.Context) error { return errTask }))
		lines := log.atRest()
		logged(t, lines[0], logLine{"msg": "error handler panicked", "error": "boom", "stack": "hooks_test.go"})
		logged(t, only(t, lines[1:]), logLine{"error": errTask.Error()})
	})
	bubble(t, "drop handler", func(t *testing.T) {
		var log logbook
		var drops reports
		pool := newPool(t, fixed(1, 2, executor.Abort), executor.WithDropHandler(crash), executor.WithDropHandler(drops.handle), log.option())
		hold(t, pool)
		ok(t, pool.Execute(t.Context(), nothing))
		future := must(executor.Submit(t.Context(), pool, returning(1)))
		pool.ShutdownNow()
		fails(t, errorOf(future), executor.ErrDropped)
		ok(t, pool.AwaitTermination(t.Context()))
		equal(t, "drops that the second handler heard of", len(drops.atRest()), 2)
		logged(t, log.atRest()[1], logLine{"msg": "drop handler panicked"})
	})
	bubble(t, "rejection handler", func(t *testing.T) {
		var log logbook
		pool := newPool(t, fixed(1, 0, executor.Discard), log.option(),
			executor.WithRejectionHandler(func(context.Context, executor.TaskInfo, error) executor.Policy { panic("boom") }))
		hold(t, pool)
		fails(t, pool.Execute(t.Context(), nothing), executor.ErrRejected)
		logged(t, log.atRest()[0], logLine{"msg": "rejection handler panicked"})
	})
	bubble(t, "terminated hook", func(t *testing.T) {
		var log logbook
		pool := newPool(t, fixed(1, 0, executor.Abort), log.option(), executor.WithTerminatedHook(func() { panic("boom") }))
		ok(t, pool.Shutdown(t.Context()))
		logged(t, only(t, log.atRest()), logLine{"msg": "terminated hook panicked"})
	})
}

func TestAPanicInTheLoggerIsSurvived(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, fixed(1, 1, executor.Abort), executor.WithLogger(slog.New(callingHandler{call: func() { panic("boom") }})))
		ok(t, pool.Execute(t.Context(), func(context.Context) error { return errTask }))
		equal(t, "the next task's worker", workerOfNextTask(t, pool), "test-1")
	})
}

func TestABrokenDecoratorOrFilterFailsTheSubmission(t *testing.T) {
	for words, option := range map[string]executor.Option{
		"decorator: panic: boom":   executor.WithDecorator(func(context.Context, executor.TaskInfo, executor.Task) executor.Task { panic("boom") }),
		"decorator returned a nil": executor.WithDecorator(func(context.Context, executor.TaskInfo, executor.Task) executor.Task { return nil }),
		"filter: panic: boom":      executor.WithContextFilter(func(context.Context) context.Context { panic("boom") }),
		"filter returned nil":      executor.WithContextFilter(func(context.Context) context.Context { return nil }),
	} {
		bubble(t, words, func(t *testing.T) {
			pool := newPool(t, fixed(1, 1, executor.Abort), option)
			fails(t, pool.Execute(t.Context(), nothing), nil, `"test"`, words)
			_, err := executor.Submit(t.Context(), pool, returning(1))
			fails(t, err, nil, words)
			equal(t, "accepted", statsAtRest(t, pool).Accepted, 0)
		})
	}
}

func TestDecoratorsAreAppliedOnTheSubmitterFirstOutermost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var events journal[string]
		var decorated int // without a lock, since it belongs to the submitter
		around := func(label string) executor.Option {
			return executor.WithDecorator(func(submitter context.Context, task executor.TaskInfo, next executor.Task) executor.Task {
				decorated++
				return func(ctx context.Context) error {
					events.add(fmt.Sprint(label, " ", task.Name, " ", submitter.Value(requestKey{})))
					return fmt.Errorf("%s: %w", label, next(ctx))
				}
			})
		}
		pool := newPool(t, fixed(1, 0, executor.Abort), around("outer"), around("inner"))
		future := must(executor.Submit(withRequest(t.Context(), "r1"), pool, func(context.Context) (int, error) { return 0, errTask }, executor.Name("mail")))
		equal(t, "decorators called", decorated, 2)
		fails(t, errorOf(future), errTask, "outer: inner: ")
		equal(t, "events", events.atRest(), []string{"outer mail r1", "inner mail r1"})
	})
}

func TestTheRejectionHandlerChoosesForEachTask(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var asked reports
		choices := map[string]executor.Policy{"urgent": executor.CallerRuns, "optional": executor.Discard, "evicting": executor.DiscardOldest, "odd": 99}
		pool := newPool(t, fixed(1, 0, executor.Block),
			executor.WithRejectionHandler(func(ctx context.Context, task executor.TaskInfo, err error) executor.Policy {
				asked.handle(ctx, task, err)
				return choices[task.Name]
			}))
		hold(t, pool)
		var ran journal[string]
		for _, name := range []string{"urgent", "optional", "evicting"} {
			ok(t, pool.Execute(t.Context(), ran.task(name), executor.Name(name)))
		}
		for _, name := range []string{"other", "odd"} {
			fails(t, pool.Execute(t.Context(), ran.task(name), executor.Name(name)), executor.ErrRejected)
		}
		equal(t, "ran", ran.atRest(), []string{"urgent"})
		equal(t, "questions", len(asked.atRest()), 5)
		fails(t, asked.atRest()[0].err, executor.ErrRejected, "workers 1/1")
	})
}

func TestAdmissionStartsOverAfterTheRejectionHandler(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var meanwhile func()
		pool := newPool(t, fixed(1, 0, executor.Abort),
			executor.WithRejectionHandler(func(context.Context, executor.TaskInfo, error) executor.Policy {
				meanwhile()
				synctest.Wait()
				return executor.CallerRuns
			}))
		meanwhile = hold(t, pool)
		equal(t, "the worker, once room has appeared", workerOfNextTask(t, pool), "test-1")

		hold(t, pool)
		meanwhile = func() { pool.ShutdownNow() }
		fails(t, pool.Execute(t.Context(), nothing), executor.ErrShutdown)
	})
}

func TestTerminationWaitsForEveryHook(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		proceed := make(chan struct{})
		var drops reports
		pool := newPool(t, fixed(1, 1, executor.Abort),
			executor.WithErrorHandler(func(context.Context, executor.TaskInfo, error) { <-proceed }),
			executor.WithDropHandler(drops.handle),
			executor.WithDropHandler(func(context.Context, executor.TaskInfo, error) { <-proceed }),
			executor.WithTerminatedHook(func() { <-proceed }))
		ok(t, pool.Execute(t.Context(), func(context.Context) error { return errTask }))
		ok(t, pool.Execute(withRequest(endedContext(), "r1"), nothing, executor.Name("mail")))
		go pool.ShutdownNow()

		for _, state := range []executor.State{executor.Stop, executor.Stop, executor.Tidying} {
			equal(t, "state", statsAtRest(t, pool).State, state)
			fails(t, pool.Shutdown(endedContext()), context.Canceled)
			proceed <- struct{}{}
		}
		equal(t, "state", statsAtRest(t, pool).State, executor.Terminated)
		got := only(t, drops.atRest())
		equal(t, "the drop", []any{got.task.Name, got.ctx.Value(requestKey{}), got.ctx.Err()}, []any{"mail", "r1", nil})
	})
}

func TestASlowLoggerDoesNotHoldShutdownPastItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, fixed(1, 0, executor.Abort), executor.WithLogger(slog.New(callingHandler{call: func() { time.Sleep(2 * time.Second) }})))
		release := hold(t, pool)
		for range 2 { // the second warning is held back until the pool ends
			fails(t, pool.Execute(t.Context(), nothing), executor.ErrRejected)
		}
		release()
		synctest.Wait()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		fails(t, pool.Shutdown(ctx), context.DeadlineExceeded)
		ok(t, pool.AwaitTermination(t.Context()))
	})
}

func TestAStalledDropHandlerCannotFillTheMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		settings := fixed(1, 100, executor.Abort)
		settings.QueueTimeout = time.Second
		proceed := make(chan struct{})
		pool := newPool(t, settings, executor.WithDropHandler(func(context.Context, executor.TaskInfo, error) { <-proceed }))
		hold(t, pool)
		var err error
		for round := 0; round < 200 && err == nil; round++ {
			for range 100 {
				err = pool.Execute(t.Context(), nothing)
			}
			time.Sleep(2 * time.Second)
		}
		fails(t, err, executor.ErrRejected, "drop handlers")
		close(proceed)
		synctest.Wait()
		ok(t, pool.Execute(t.Context(), nothing))
	})
}

func TestTheRefusalHandlerHearsOfEachRefusal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var refusals reports
		pool := newPool(t, fixed(1, 0, executor.Block), executor.WithRefusalHandler(refusals.handle))
		hold(t, pool)
		err := pool.Execute(withRequest(endedContext(), "r1"), nothing, executor.Name("mail"))
		heard := only(t, refusals.atRest())
		equal(t, "what it heard", []any{heard.ctx.Value(requestKey{}), heard.task.Name, heard.err, err}, []any{"r1", "mail", context.Canceled, context.Canceled})
	})
}

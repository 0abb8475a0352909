package executor_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/inside"
)

func TestShutdownsContextEndsOnlyTheWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, fixed(1, 1, executor.Abort))
		futures := []*executor.Future[int]{
			must(executor.Submit(t.Context(), pool, after(5, nil))),
			must(executor.Submit(t.Context(), pool, after(5, nil))),
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		fails(t, pool.Shutdown(ctx), context.DeadlineExceeded)
		ok(t, pool.AwaitTermination(t.Context()))
		ok(t, errors.Join(errorOf(futures[0]), errorOf(futures[1])))
		ok(t, pool.Shutdown(ctx)) // termination beats an ended context
	})
}

func TestShutdownNowReturnsTasksWithoutTheirDecorators(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var events journal[string]
		pool := newPool(t, fixed(1, 1, executor.Abort),
			executor.WithDecorator(func(_ context.Context, task executor.TaskInfo, next executor.Task) executor.Task {
				if task.Name == "queued" {
					return events.task("decorated")
				}
				return next
			}))
		hold(t, pool)
		ok(t, pool.Execute(t.Context(), events.task("as submitted"), executor.Name("queued")))
		ok(t, only(t, pool.ShutdownNow())(t.Context()))
		equal(t, "events", events.atRest(), []string{"as submitted"})
		equal(t, "tasks returned by a second call", len(pool.ShutdownNow()), 0)
	})
}

func TestTheTerminatedHookRunsOnceWhileTidying(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var pool *executor.Pool
		var states journal[executor.State]
		pool = newPool(t, fixed(2, 0, executor.Abort), executor.WithTerminatedHook(func() { states.add(pool.Stats().State) }))
		pool.Prestart()
		for range 4 {
			go pool.ShutdownNow()
			go func() { _ = pool.Shutdown(t.Context()) }()
		}
		equal(t, "states", states.atRest(), []executor.State{executor.Tidying})
	})
}

func TestStoppingClosesForGoodWhenADrainOrShutdownBegins(t *testing.T) {
	beginnings := map[string]func(*executor.Pool){
		"drain":       func(pool *executor.Pool) { inside.Of(pool).BeginDrain() },
		"Shutdown":    func(pool *executor.Pool) { _ = pool.Shutdown(endedContext()) },
		"ShutdownNow": func(pool *executor.Pool) { pool.ShutdownNow() },
	}
	for name, begin := range beginnings {
		bubble(t, name, func(t *testing.T) {
			pool := newPool(t, fixed(1, 0, executor.Abort))
			ctx := runningContext(t.Context(), t, pool, false)
			equal(t, "open at first", pending(executor.Stopping(ctx)), true)
			begin(pool)
			equal(t, "open afterwards", pending(executor.Stopping(ctx)), false)
			equal(t, "the task is cancelled", ctx.Err() != nil, name == "ShutdownNow")
			for _, again := range beginnings {
				again(pool)
			}
			equal(t, "open in the end", pending(executor.Stopping(withRequest(ctx, "derived"))), false)
		})
	}
	equal(t, "outside a task", executor.Stopping(t.Context()), nil)
}

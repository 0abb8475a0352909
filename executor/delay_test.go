package executor_test

import (
	"context"
	"errors"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/inside"
)

func TestADelayedTaskStartsNoWorkerUntilItIsDue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool, starts := newPool(t, fixed(4, 5, executor.Abort)), newStopwatch()
		ok(t, pool.Execute(t.Context(), starts.returning(nil), executor.After(3*time.Second)))
		ok(t, pool.Execute(t.Context(), starts.returning(nil), executor.At(time.Now().Add(time.Second))))
		equal(t, "stats", statsAtRest(t, pool), executor.Stats{Accepted: 2, Queued: 2, Delayed: 2})
		ok(t, pool.Execute(t.Context(), starts.returning(nil), executor.At(time.Time{})))
		ok(t, pool.Execute(t.Context(), starts.returning(nil), executor.After(-time.Hour)))
		ok(t, pool.Shutdown(t.Context()))
		equal(t, "starts", starts.atRest(), seconds(0, 0, 1, 3))
	})
}

func TestADelayedTaskHoldsItsKeyButOtherwiseJoinsTheLineWhenDue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, fixed(1, 5, executor.Abort))
		release := hold(t, pool)
		var ran journal[string]
		ok(t, errors.Join(
			pool.Execute(t.Context(), ran.task("delayed"), executor.After(time.Second), executor.Key("k")),
			pool.Execute(t.Context(), ran.task("same key"), executor.Key("k")),
			pool.Execute(t.Context(), ran.task("before"))))
		time.Sleep(2 * time.Second)
		ok(t, pool.Execute(t.Context(), ran.task("after")))
		release()
		equal(t, "order", ran.atRest(), []string{"before", "delayed", "same key", "after"})
	})
}

func TestAPoolWithoutAQueueRefusesDelayedTasks(t *testing.T) {
	for _, policy := range []executor.Policy{executor.Abort, executor.CallerRuns, executor.Discard, executor.Block} {
		pool := newPool(t, fixed(1, 0, policy))
		fails(t, pool.Execute(t.Context(), nothing, executor.After(time.Hour)), executor.ErrRejected, "queueCapacity is 0")
	}
}

func TestCallerRunsNeverRunsADelayedTaskEarly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool, starts := newPool(t, fixed(1, 1, executor.CallerRuns)), newStopwatch()
		ok(t, pool.Execute(t.Context(), starts.returning(nil), executor.After(2*time.Second)))
		ok(t, pool.Execute(t.Context(), starts.returning(nil), executor.After(5*time.Second)))
		equal(t, "the wait for room", time.Since(starts.zero), 2*time.Second)
		ok(t, pool.Shutdown(t.Context()))
		equal(t, "starts", starts.atRest(), seconds(2, 5))
	})
}

func TestDiscardOldestSparesTasksThatAreNotDue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var drops reports
		pool := newPool(t, fixed(1, 1, executor.DiscardOldest), executor.WithDropHandler(drops.handle))
		hold(t, pool)
		ok(t, pool.Execute(t.Context(), nothing, executor.After(time.Hour)))
		ok(t, pool.Execute(t.Context(), nothing, executor.Name("newcomer")))
		equal(t, "dropped", only(t, drops.atRest()).task.Name, "newcomer")
	})
}

func TestADrainGivesUpAtOnceWhatCannotStartInTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var failures, drops reports
		pool := newPool(t, retrying(fixed(2, 9, executor.Abort), 9, 4*time.Second), executor.WithErrorHandler(failures.handle), executor.WithDropHandler(drops.handle))
		door, starts := inside.Of(pool), newStopwatch()
		ok(t, pool.Execute(t.Context(), starts.returning(errTask)))
		ok(t, pool.Execute(t.Context(), starts.returning(nil), executor.After(time.Hour), executor.Key("k")))
		ok(t, pool.Execute(t.Context(), starts.returning(nil), executor.After(time.Second), executor.Key("k")))
		door.BeginDrain()
		door.GiveUpAfter(10*time.Second, time.Now().Add(time.Minute))
		fails(t, only(t, drops.atRest()).err, executor.ErrShutdown, "before the drain stops the pool")

		ok(t, pool.Shutdown(t.Context()))
		equal(t, "starts, and the end", append(starts.atRest(), time.Since(starts.zero)), seconds(0, 1, 4, 8, 8))
		fails(t, only(t, failures.atRest()).err, errTask, "attempt 4 was given up")
		equal(t, "given up", door.Activity().GivenUp, inside.Loss{Dropped: 1, Retries: 1})
	})
}

func TestADrainGivesUpWhatTheRateLimitWouldHoldTooLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool, starts := newPool(t, limited(fixed(1, 9, executor.Abort), 1, 4*time.Second, 1)), newStopwatch()
		for range 5 {
			ok(t, pool.Execute(t.Context(), starts.returning(nil)))
		}
		inside.Of(pool).BeginDrain()
		inside.Of(pool).GiveUpAfter(time.Minute, time.Now().Add(10*time.Second))
		ok(t, pool.Shutdown(context.Background()))
		equal(t, "starts, and the end", append(starts.atRest(), time.Since(starts.zero)), seconds(0, 4, 8, 8))
		equal(t, "given up", inside.Of(pool).Activity().GivenUp, inside.Loss{Dropped: 2})
	})
}

func TestADrainRefusesAHopelessTaskRatherThanLoopEvictOrWait(t *testing.T) {
	drain := func(pool *executor.Pool) {
		inside.Of(pool).BeginDrain()
		inside.Of(pool).GiveUpAfter(10*time.Second, time.Now().Add(time.Minute))
	}
	bubble(t, "from a drop handler", func(t *testing.T) {
		var pool *executor.Pool
		var results journal[error]
		pool = newPool(t, fixed(1, 9, executor.Abort), executor.WithDropHandler(func(ctx context.Context, _ executor.TaskInfo, _ error) {
			results.add(pool.Execute(ctx, nothing, executor.After(time.Minute)))
		}))
		ok(t, pool.Execute(t.Context(), nothing, executor.After(time.Minute)))
		drain(pool)
		fails(t, only(t, results.atRest()), executor.ErrShutdown, "drain")
	})
	bubble(t, "under discard-oldest", func(t *testing.T) {
		pool := newPool(t, fixed(1, 1, executor.DiscardOldest))
		hold(t, pool)
		hold(t, pool)
		drain(pool)
		fails(t, pool.Execute(t.Context(), nothing, executor.After(time.Hour)), executor.ErrShutdown)
		equal(t, "dropped", statsAtRest(t, pool).Dropped, 0)
	})
	bubble(t, "waiting for the rate limit", func(t *testing.T) {
		pool := newPool(t, limited(fixed(1, 0, executor.CallerRuns), 1, time.Hour, 1))
		ok(t, pool.Execute(t.Context(), nothing))
		waiting := aside(func() error { return pool.Execute(t.Context(), nothing) })
		drain(pool)
		fails(t, <-waiting, executor.ErrShutdown, "drain")
	})
}

func TestTheLongestDelayIsKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, fixed(1, 1, executor.Abort))
		ok(t, pool.Execute(t.Context(), nothing, executor.After(math.MaxInt64)))
		time.Sleep(time.Hour)
		equal(t, "stats", statsAtRest(t, pool), executor.Stats{Accepted: 1, Queued: 1, Delayed: 1})
	})
}

package executor_test

import (
	"context"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poolhouse/poolhouse/executor"
)

func TestTaskTimeoutCountsFromTheTasksStart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, executor.Settings{Max: 1, QueueCapacity: 1, TaskTimeout: time.Minute})
		start := time.Now()
		hold(t, pool)
		err := errorOf(must(executor.Submit(t.Context(), pool, untilCancelled)))
		fails(t, err, context.DeadlineExceeded, `"test"`, "taskTimeout", "1m")
		equal(t, "time for both tasks", time.Since(start), 2*time.Minute)
	})
}

func TestTaskTimeoutIsTheDeadlineOfACallerRunTaskToo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, executor.Settings{Max: 1, Policy: executor.CallerRuns, TaskTimeout: time.Minute})
		hold(t, pool)
		var deadline time.Time
		ok(t, pool.Execute(context.Background(), func(ctx context.Context) error { deadline, _ = ctx.Deadline(); return nil }))
		equal(t, "time allowed", time.Until(deadline), time.Minute)
	})
}

func TestTheResultOfATaskThatOverrunsStands(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, executor.Settings{Max: 1, TaskTimeout: time.Second})
		future := must(executor.Submit(t.Context(), pool, func(context.Context) (int, error) { time.Sleep(time.Hour); return 7, nil }))
		equal(t, "value", must(future.Get(t.Context())), 7)
	})
}

func TestQueueTimeoutCountsFromEachTasksArrival(t *testing.T) {
	for order := executor.FIFO; order <= executor.ByPriority; order++ {
		bubble(t, order.String(), func(t *testing.T) {
			var droppedAt journal[time.Duration]
			var start time.Time
			pool := newPool(t, executor.Settings{Max: 1, QueueCapacity: 5, Order: order, QueueTimeout: 10 * time.Second},
				executor.WithDropHandler(func(context.Context, executor.TaskInfo, error) { droppedAt.add(time.Since(start)) }))
			hold(t, pool) // no worker ever comes to the queue
			time.Sleep(time.Hour)

			start = time.Now()
			for priority := range 2 {
				ok(t, pool.Execute(t.Context(), nothing, executor.Priority(priority)))
				time.Sleep(time.Second)
			}
			err := errorOf(must(executor.Submit(t.Context(), pool, returning(1))))
			fails(t, err, executor.ErrDropped, "queueTimeout", "10s")
			fails(t, err, context.DeadlineExceeded)
			equal(t, "times of the drops", droppedAt.atRest(), []time.Duration{10 * time.Second, 11 * time.Second, 12 * time.Second})
		})
	}
}

func TestANewQueueTimeoutCountsFromWhenItWasSet(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, fixed(1, 1, executor.Abort))
		hold(t, pool)
		future := must(executor.Submit(t.Context(), pool, returning(1)))
		time.Sleep(time.Hour)
		start := time.Now()
		reconfigure(t, pool, func(s *executor.Settings) { s.QueueTimeout = time.Minute })
		fails(t, errorOf(future), executor.ErrDropped)
		equal(t, "wait", time.Since(start), time.Minute)
	})
}

func TestShorterQueueTimeoutAppliesBeforeNewWorkersStart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, executor.Settings{Max: 2, QueueCapacity: 1, QueueTimeout: time.Minute})
		hold(t, pool)
		future := must(executor.Submit(t.Context(), pool, returning(1)))
		time.Sleep(10 * time.Second)
		reconfigure(t, pool, func(s *executor.Settings) { s.Core, s.QueueTimeout = 2, time.Second })
		fails(t, errorOf(future), executor.ErrDropped)
	})
}

func TestTheLongestDurationsDoNotOverflow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const longest = time.Duration(math.MaxInt64)
		pool := newPool(t, executor.Settings{Max: 1, QueueCapacity: 1, KeepAlive: longest, QueueTimeout: longest, TaskTimeout: longest})
		time.Sleep(time.Hour)
		release := hold(t, pool)
		future := must(executor.Submit(t.Context(), pool, returning(1)))
		time.Sleep(time.Hour)
		equal(t, "the future is pending", pending(future.Done()), true)
		release()
		time.Sleep(time.Hour)
		equal(t, "stats", statsAtRest(t, pool), executor.Stats{Workers: 1, LargestWorkers: 1, Accepted: 2, Succeeded: 2})
	})
}

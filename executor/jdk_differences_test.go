package executor_test

import (
	"context"
	"fmt"
	"runtime"
	"testing"
	"testing/synctest"

	"github.com/poolhouse/poolhouse/executor"
)

// Each test here is one place where a pool departs from the JDK's on purpose.

func TestEveryPolicyRefusesAfterShutdown(t *testing.T) {
	for _, policy := range everyPolicy {
		bubble(t, policy.String(), func(t *testing.T) {
			pool := newPool(t, fixed(1, 1, policy))
			release := hold(t, pool)
			fails(t, pool.Shutdown(endedContext()), context.Canceled)

			var ran journal[string]
			fails(t, pool.Execute(t.Context(), ran.task("while draining")), executor.ErrShutdown, `"test"`)
			release()
			ok(t, pool.AwaitTermination(t.Context()))
			_, err := executor.Submit(t.Context(), pool, returning(1))
			fails(t, err, executor.ErrShutdown)
			equal(t, "ran", ran.atRest(), nil)
			equal(t, "rejected", pool.Stats().Rejected, 2)
		})
	}
}

func TestFuturesOfDroppedTasksFailWithTheReason(t *testing.T) {
	bubble(t, "discarded", func(t *testing.T) {
		pool := newPool(t, fixed(1, 0, executor.Discard))
		hold(t, pool)
		fails(t, errorOf(must(executor.Submit(t.Context(), pool, returning(1)))), executor.ErrDropped, `"test"`, "discarded")
		equal(t, "stats", statsAtRest(t, pool), executor.Stats{Workers: 1, LargestWorkers: 1, Active: 1, Accepted: 2, Dropped: 1})
	})
	bubble(t, "evicted", func(t *testing.T) {
		pool := newPool(t, fixed(1, 1, executor.DiscardOldest))
		hold(t, pool)
		future := must(executor.Submit(t.Context(), pool, returning(1)))
		ok(t, pool.Execute(t.Context(), nothing))
		fails(t, errorOf(future), executor.ErrDropped, "evicted")
	})
	bubble(t, "stopped", func(t *testing.T) {
		pool := newPool(t, fixed(1, 1, executor.Abort))
		hold(t, pool)
		future := must(executor.Submit(t.Context(), pool, returning(1)))
		equal(t, "tasks returned", len(pool.ShutdownNow()), 0)
		fails(t, errorOf(future), executor.ErrDropped)
		fails(t, errorOf(future), executor.ErrShutdown)
	})
}

func TestIdleWorkersCountAsRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, fixed(8, 4, executor.Abort))
		pool.Prestart()
		for range 12 {
			hold(t, pool)
		}
		fails(t, pool.Execute(t.Context(), nothing), executor.ErrRejected, `"test"`, "workers 8/8", "queue 4/4")
	})
}

func TestUnboundedRoomDoesNotOverflow(t *testing.T) {
	for _, limits := range [][2]int{{executor.Unbounded, 2}, {2, executor.Unbounded}, {executor.Unbounded, executor.Unbounded}} {
		bubble(t, fmt.Sprint(limits), func(t *testing.T) {
			pool := newPool(t, executor.Settings{Core: 1, Max: limits[0], QueueCapacity: limits[1]})
			for range 20 {
				hold(t, pool)
			}
			equal(t, "queued", statsAtRest(t, pool).Queued, min(limits[1], 19))
		})
	}
}

func TestRoomIsFreeBeforeTheFutureCompletes(t *testing.T) {
	for _, core := range []int{0, 1} {
		bubble(t, fmt.Sprint("core ", core), func(t *testing.T) {
			pool := newPool(t, executor.Settings{Core: core, Max: 1})
			for range 2000 {
				future, err := executor.Submit(t.Context(), pool, returning(1))
				ok(t, err)
				ok(t, errorOf(future))
			}
		})
	}
}

// A waiter that sleeps wakes too late to find the worker still holding the room.
// This one polls, and meanwhile keeps the pool's locks busy to delay the worker.
func TestRoomIsFreeAsSoonAsDoneCloses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, fixed(1, 0, executor.Abort))
		for range 2000 {
			future := must(executor.Submit(context.Background(), pool, returning(1)))
			for done, polls := future.Done(), 1; !closed(done); polls++ {
				pool.Stats()
				if polls%1000 == 0 { // in case there is one processor
					runtime.Gosched()
				}
			}
			if active := pool.Stats().Active; active != 0 {
				t.Fatalf("the future is complete, but %d task is active", active)
			}
		}
	})
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func TestCallerRunTasksAreActiveAndAwaited(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, fixed(1, 0, executor.CallerRuns))
		releaseWorker := hold(t, pool)
		releaseCaller := make(chan struct{})
		caller := aside(func() error {
			return pool.Execute(t.Context(), func(context.Context) error { <-releaseCaller; return nil })
		})
		equal(t, "active", statsAtRest(t, pool).Active, 2)

		releaseWorker()
		shutdown := aside(func() error { return pool.Shutdown(t.Context()) })
		equal(t, "stats", statsAtRest(t, pool),
			executor.Stats{State: executor.Shutdown, LargestWorkers: 1, Active: 1, Accepted: 2, Succeeded: 1, CallerRan: 1})
		close(releaseCaller)
		ok(t, <-caller)
		ok(t, <-shutdown)
	})
}

func TestCancelFreesTheQueueSlotAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, fixed(1, 1, executor.Abort))
		hold(t, pool)
		for range 100 {
			future, err := executor.Submit(t.Context(), pool, returning(1))
			ok(t, err)
			future.Cancel()
			_, err = future.Get(endedContext())
			fails(t, err, executor.ErrDropped, "cancelled")
		}
		equal(t, "dropped", statsAtRest(t, pool).Dropped, 100)
	})
}

func TestDiscardOldestNeedsAQueue(t *testing.T) {
	_, err := executor.New(fixed(1, 0, executor.DiscardOldest))
	fails(t, err, nil, "discard-oldest", "queueCapacity")
}

func TestReconfigureChangesEverythingAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, fixed(1, 5, executor.Abort))
		var releases []func()
		for range 6 {
			releases = append(releases, hold(t, pool))
		}
		// The new core is above the old max, and the new capacity below what stays queued.
		reconfigure(t, pool, func(s *executor.Settings) { s.Core, s.Max, s.QueueCapacity = 3, 3, 2 })
		equal(t, "stats", statsAtRest(t, pool), executor.Stats{Workers: 3, LargestWorkers: 3, Active: 3, Queued: 3, Accepted: 6})

		for _, release := range releases[:2] {
			fails(t, pool.Execute(t.Context(), nothing), executor.ErrRejected)
			release()
			synctest.Wait()
		}
		ok(t, pool.Execute(t.Context(), nothing))
	})
}

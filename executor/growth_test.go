package executor_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/poolhouse/poolhouse/executor"
)

func TestGrowthDecidesWhetherWorkersOrTheQueueFillFirst(t *testing.T) {
	for growth, want := range map[executor.Growth][]int{
		executor.QueueFirst: {1, 1, 1, 2, 3},
		executor.Eager:      {1, 2, 3, 3, 3},
	} {
		bubble(t, growth.String(), func(t *testing.T) {
			pool := newPool(t, executor.Settings{Core: 1, Max: 3, QueueCapacity: 2, Growth: growth})
			var workers []int
			for range want {
				hold(t, pool)
				workers = append(workers, statsAtRest(t, pool).Workers)
			}
			equal(t, "workers after each task", workers, want)
			fails(t, pool.Execute(t.Context(), nothing), executor.ErrRejected)
		})
	}
}

func TestEagerGrowthPrefersAnIdleWorker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, executor.Settings{Core: 1, Max: 8, KeepAlive: time.Minute, Growth: executor.Eager})
		for range 10 {
			equal(t, "worker", workerOfNextTask(t, pool), "test-1")
		}
	})
}

func TestRaisingMaxStartsWorkersForQueuedTasksOnlyUnderEagerGrowth(t *testing.T) {
	for growth, want := range map[executor.Growth]int{executor.QueueFirst: 1, executor.Eager: 4} {
		bubble(t, growth.String(), func(t *testing.T) {
			pool := newPool(t, executor.Settings{Core: 1, Max: 1, QueueCapacity: 5, Growth: growth})
			for range 4 {
				hold(t, pool)
			}
			reconfigure(t, pool, func(s *executor.Settings) { s.Max = 8 })
			equal(t, "running", statsAtRest(t, pool).Active, want)
		})
	}
}

func TestATrickleOfTasksDoesNotKeepSurplusWorkersAlive(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, executor.Settings{Core: 1, Max: 4, KeepAlive: 10 * time.Second})
		for _, release := range []func(){hold(t, pool), hold(t, pool), hold(t, pool), hold(t, pool)} {
			release()
		}
		for range 10 {
			equal(t, "workers within KeepAlive", statsAtRest(t, pool).Workers, 4)
			ok(t, pool.Execute(t.Context(), nothing))
			time.Sleep(time.Second)
		}
		equal(t, "workers", statsAtRest(t, pool).Workers, 1)
	})
}

func TestPrestartStartsOnlyMissingCoreWorkers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, executor.Settings{Core: 3, Max: 5})
		equal(t, "workers of a new pool", statsAtRest(t, pool).Workers, 0)
		hold(t, pool)
		pool.Prestart()
		pool.Prestart()
		equal(t, "workers", statsAtRest(t, pool).Workers, 3)
		pool.ShutdownNow()
		pool.Prestart()
		equal(t, "workers after a shutdown", statsAtRest(t, pool).Workers, 0)
	})
}

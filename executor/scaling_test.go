package executor_test

import (
	"context"
	"fmt"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poolhouse/poolhouse/executor"
)

// A search allocates for each blocked task that it reaches, so allocations show its
// work without a clock.
func TestBlockedTasksCostNoMoreEachAsTheyGrowInNumber(t *testing.T) {
	for name, pass := range map[string]func(context.Context, *executor.Pool, executor.Task) error{
		"waiting for room": func(ctx context.Context, next *executor.Pool, task executor.Task) error {
			return next.Execute(ctx, task)
		},
		"waiting with Get": func(ctx context.Context, next *executor.Pool, task executor.Task) error {
			future, err := executor.Submit(ctx, next, withFuture(task))
			if err == nil {
				_, err = future.Get(ctx)
			}
			return err
		},
	} {
		bubble(t, name, func(t *testing.T) {
			const workers, mostBytes = 300, 2000
			var first *executor.Pool
			task := withoutValue(untilCancelled)
			for i := range 3 {
				if next, nextTask := first, task; i > 0 {
					task = func(ctx context.Context) error { return pass(ctx, next, nextTask) }
				}
				first = newPool(t, fixed(workers, 0, executor.Block), new(logbook).option())
			}
			go func() {
				for err := error(nil); err == nil; {
					err = first.Execute(t.Context(), task)
				}
			}()
			synctest.Wait()
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			time.Sleep(time.Second + time.Millisecond)
			runtime.ReadMemStats(&after)
			if each := (after.TotalAlloc - before.TotalAlloc) / workers; each > mostBytes {
				t.Errorf("a second of waiting took %d bytes for each worker of a pool", each)
			}
			equal(t, "blocked", first.Stats().Active, workers)
		})
	}
}

func BenchmarkEvictingAmongDelayedTasksOfOneKey(b *testing.B) {
	for _, tasks := range []int{1000, 16_000} {
		b.Run(fmt.Sprint(tasks), func(b *testing.B) {
			pool := must(executor.New(executor.Settings{Max: 1, QueueCapacity: executor.Unbounded, QueueCapacityPerKey: tasks, Policy: executor.DiscardOldest},
				new(logbook).option()))
			defer pool.ShutdownNow()
			submit := func() { _ = pool.Execute(b.Context(), nothing, executor.Key("k"), executor.After(time.Hour)) } // it discards, and never refuses
			for range tasks {
				submit()
			}
			for b.Loop() {
				submit()
			}
		})
	}
}

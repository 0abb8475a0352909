package executor_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/poolhouse/poolhouse/executor"
)

// Block slows a producer to the pool's pace, so nothing is refused.
func ExamplePolicy_block() {
	ctx := context.Background()
	pool, _ := executor.New(executor.Settings{Name: "import", Core: 2, Max: 2, QueueCapacity: 4, Policy: executor.Block})

	var imported atomic.Int64
	for range 1000 {
		if err := pool.Execute(ctx, func(context.Context) error { imported.Add(1); return nil }); err != nil {
			panic(err) // ctx ended, or the pool was shut down
		}
	}
	_ = pool.Shutdown(ctx)
	fmt.Println(imported.Load(), "rows")
	// Output: 1000 rows
}

// By default a pool stays at Core until its queue is full.
func ExampleGrowth_eager() {
	for _, growth := range []executor.Growth{executor.QueueFirst, executor.Eager} {
		pool, _ := executor.New(executor.Settings{Name: "http", Core: 2, Max: 8, QueueCapacity: 100, Growth: growth})
		for range 10 {
			_ = pool.Execute(context.Background(), func(ctx context.Context) error { <-ctx.Done(); return nil })
		}
		stats := pool.Stats()
		fmt.Printf("%v: %d workers, %d queued\n", growth, stats.Workers, stats.Queued)
		pool.ShutdownNow()
	}
	// Output:
	// queue-first: 2 workers, 8 queued
	// eager: 8 workers, 2 queued
}

func ExampleSettings_taskTimeout() {
	ctx := context.Background()
	pool, _ := executor.New(executor.Settings{Name: "quotes", Core: 1, Max: 1, TaskTimeout: time.Millisecond})

	future, _ := executor.Submit(ctx, pool, func(ctx context.Context) (int, error) {
		<-ctx.Done() // a supplier that never answers
		return 0, context.Cause(ctx)
	})
	_, err := future.Get(ctx)
	fmt.Println(err)

	_ = pool.Shutdown(ctx)
	// Output: pool "quotes": the task ran past the taskTimeout of 1ms
}

// A task that has waited too long is dropped, even while every worker is stuck.
func ExampleSettings_queueTimeout() {
	ctx := context.Background()
	quiet := executor.WithLogger(slog.New(slog.DiscardHandler))
	pool, _ := executor.New(executor.Settings{Name: "quotes", Core: 1, Max: 1, QueueCapacity: 10, QueueTimeout: time.Millisecond}, quiet)
	defer pool.ShutdownNow()

	_ = pool.Execute(ctx, func(ctx context.Context) error { <-ctx.Done(); return nil })
	future, _ := executor.Submit(ctx, pool, func(context.Context) (int, error) { return 42, nil })
	_, err := future.Get(ctx)
	fmt.Println(errors.Is(err, executor.ErrDropped), errors.Is(err, context.DeadlineExceeded))
	// Output: true true
}

// A loop that watches Stopping ends cleanly, and does not hold up the shutdown.
func ExampleStopping() {
	ctx := context.Background()
	pool, _ := executor.New(executor.Settings{Name: "pollers", Core: 1, Max: 1})

	_ = pool.Execute(ctx, func(ctx context.Context) error {
		for {
			select {
			case <-time.After(time.Minute):
				fmt.Println("polling")
			case <-executor.Stopping(ctx):
				fmt.Println("saving the cursor")
				return nil
			}
		}
	})
	fmt.Println(pool.Shutdown(ctx))
	// Output:
	// saving the cursor
	// <nil>
}

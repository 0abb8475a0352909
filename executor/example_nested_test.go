package executor_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/poolhouse/poolhouse/executor"
)

// With Get in place of Join, both workers would soon wait for tasks that nobody is free to run.
func ExampleFuture_Join() {
	ctx := context.Background()
	pool, _ := executor.New(executor.Settings{Name: "sums", Core: 2, Max: 2, QueueCapacity: 8, Policy: executor.CallerRuns})

	var sum func(ctx context.Context, from, to int) (int, error)
	sum = func(ctx context.Context, from, to int) (int, error) {
		if from == to {
			return from, nil
		}
		middle := (from + to) / 2
		fork, err := executor.Submit(ctx, pool, func(ctx context.Context) (int, error) { return sum(ctx, from, middle) })
		if err != nil {
			return 0, err
		}
		upper, upperErr := sum(ctx, middle+1, to)
		lower, lowerErr := fork.Join(ctx)
		return lower + upper, errors.Join(lowerErr, upperErr)
	}
	fmt.Println(sum(ctx, 1, 100))

	_ = pool.Shutdown(ctx)
	// Output: 5050 <nil>
}

func ExampleInvokeAll() {
	ctx := context.Background()
	pool, _ := executor.New(executor.Settings{Name: "lookups", Core: 2, Max: 2, QueueCapacity: 10})

	fmt.Println(executor.InvokeAll(ctx, pool,
		func(context.Context) (string, error) { return "price", nil },
		func(context.Context) (string, error) { return "stock", nil },
		func(context.Context) (string, error) { return "reviews", nil },
	))

	_ = pool.Shutdown(ctx)
	// Output: [price stock reviews] <nil>
}

func ExampleInvokeAny() {
	ctx := context.Background()
	pool, _ := executor.New(executor.Settings{Name: "mirrors", Core: 3, Max: 3})

	fmt.Println(executor.InvokeAny(ctx, pool,
		func(context.Context) (string, error) { return "", errors.New("connection refused") },
		func(ctx context.Context) (string, error) { <-ctx.Done(); return "", ctx.Err() }, // hangs until cancelled
		func(context.Context) (string, error) { return "the third mirror", nil },
	))

	_ = pool.Shutdown(ctx)
	// Output: the third mirror <nil>
}

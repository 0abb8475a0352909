package executor_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/poolhouse/poolhouse/executor"
)

func Example() {
	ctx := context.Background()
	pool, err := executor.New(executor.Settings{Name: "email", Core: 2, Max: 4, QueueCapacity: 100, KeepAlive: time.Minute})
	if err != nil {
		panic(err)
	}

	err = pool.Execute(ctx, func(ctx context.Context) error {
		fmt.Println("sending on", executor.WorkerName(ctx))
		return nil
	})
	if err != nil {
		fmt.Println("it will never run:", err)
	}

	// Shutdown waits for the tasks that were accepted.
	if err := pool.Shutdown(ctx); err != nil {
		panic(err)
	}
	stats := pool.Stats()
	fmt.Println(stats.State, "after", stats.Succeeded, "task")
	// Output:
	// sending on email-1
	// terminated after 1 task
}

func ExampleSubmit() {
	ctx := context.Background()
	pool, _ := executor.New(executor.Settings{Name: "prices", Core: 2, Max: 2, QueueCapacity: 10})

	future, err := executor.Submit(ctx, pool, func(context.Context) (int, error) { return 6 * 7, nil })
	if err != nil {
		panic(err)
	}
	fmt.Println(future.Get(ctx))

	_ = pool.Shutdown(ctx)
	// Output: 42 <nil>
}

// A full pool refuses work, and says how full it is.
func ExamplePool_Execute_rejected() {
	ctx := context.Background()
	quiet := executor.WithLogger(slog.New(slog.DiscardHandler))
	pool, _ := executor.New(executor.Settings{Name: "email", Core: 1, Max: 1, QueueCapacity: 1}, quiet)
	defer pool.ShutdownNow()

	for range 3 {
		err := pool.Execute(ctx, func(ctx context.Context) error { <-ctx.Done(); return nil })
		fmt.Println(errors.Is(err, executor.ErrRejected), err)
	}
	// Output:
	// false <nil>
	// false <nil>
	// true pool "email": task rejected (1 active, workers 1/1, queue 1/1)
}

func ExamplePool_Reconfigure() {
	pool, _ := executor.New(executor.Settings{Name: "email", Core: 1, Max: 1, QueueCapacity: 10})
	defer pool.ShutdownNow()
	for range 5 {
		_ = pool.Execute(context.Background(), func(ctx context.Context) error { <-ctx.Done(); return nil })
	}
	fmt.Println("queued:", pool.Stats().Queued)

	settings := pool.Settings()
	settings.Core, settings.Max = 4, 4
	if err := pool.Reconfigure(settings); err != nil {
		panic(err)
	}
	fmt.Println("queued:", pool.Stats().Queued)
	// Output:
	// queued: 4
	// queued: 1
}

// Wait for as long as there is time, then stop what is left.
func ExamplePool_ShutdownNow() {
	pool, _ := executor.New(executor.Settings{Name: "reports", Core: 1, Max: 1, QueueCapacity: 10})
	for range 3 {
		_ = pool.Execute(context.Background(), func(ctx context.Context) error { <-ctx.Done(); return nil })
	}

	ctx, cancel := context.WithTimeout(context.Background(), time.Millisecond)
	defer cancel()
	if err := pool.Shutdown(ctx); err != nil {
		fmt.Println(len(pool.ShutdownNow()), "tasks never started")
	}
	fmt.Println(pool.AwaitTermination(context.Background()))
	// Output:
	// 2 tasks never started
	// <nil>
}

func ExampleWithErrorHandler() {
	ctx := context.Background()
	pool, _ := executor.New(executor.Settings{Name: "email", Core: 1, Max: 1, QueueCapacity: 10},
		executor.WithErrorHandler(func(_ context.Context, task executor.TaskInfo, err error) {
			fmt.Printf("%s/%s: %v\n", task.Pool, task.Name, err)
		}))

	_ = pool.Execute(ctx, func(context.Context) error { return errors.New("mailbox full") }, executor.Name("receipt"))
	_ = pool.Execute(ctx, func(context.Context) error { panic("no template") }, executor.Name("welcome"))

	_ = pool.Shutdown(ctx)
	// Output:
	// email/receipt: mailbox full
	// email/welcome: panic: no template
}

func ExampleWithDecorator() {
	ctx := context.Background()
	pool, _ := executor.New(executor.Settings{Name: "email", Core: 1, Max: 1},
		executor.WithDecorator(func(_ context.Context, task executor.TaskInfo, next executor.Task) executor.Task {
			return func(ctx context.Context) error {
				fmt.Println("before", task.Name)
				defer fmt.Println("after", task.Name)
				return next(ctx)
			}
		}))

	_ = pool.Execute(ctx, func(context.Context) error { fmt.Println("sending"); return nil }, executor.Name("receipt"))

	_ = pool.Shutdown(ctx)
	// Output:
	// before receipt
	// sending
	// after receipt
}

// A transaction ends with its request, so a task must not find it.
func ExampleWithContextFilter() {
	type (
		traceKey       struct{}
		transactionKey struct{}
	)
	pool, _ := executor.New(executor.Settings{Name: "email", Core: 1, Max: 1},
		executor.WithContextFilter(func(submitter context.Context) context.Context {
			return context.WithValue(context.Background(), traceKey{}, submitter.Value(traceKey{}))
		}))

	request := context.WithValue(context.Background(), traceKey{}, "trace-7")
	request = context.WithValue(request, transactionKey{}, "open")
	_ = pool.Execute(request, func(ctx context.Context) error {
		fmt.Println(ctx.Value(traceKey{}), ctx.Value(transactionKey{}))
		return nil
	})

	_ = pool.Shutdown(context.Background())
	// Output: trace-7 <nil>
}

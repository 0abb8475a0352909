package executor_test

import (
	"context"
	"fmt"

	"github.com/poolhouse/poolhouse/executor"
)

func ExampleOrder_lifo() {
	ctx := context.Background()
	pool, _ := executor.New(executor.Settings{Name: "previews", Core: 1, Max: 1, QueueCapacity: 10, Order: executor.LIFO})

	busy := make(chan struct{}) // keeps the worker busy, so that the rest queue
	_ = pool.Execute(ctx, func(context.Context) error { <-busy; return nil })
	for page := 1; page <= 3; page++ {
		_ = pool.Execute(ctx, func(context.Context) error { fmt.Println("page", page); return nil })
	}
	close(busy)

	_ = pool.Shutdown(ctx)
	// Output:
	// page 3
	// page 2
	// page 1
}

func ExamplePriority() {
	ctx := context.Background()
	pool, _ := executor.New(executor.Settings{Name: "email", Core: 1, Max: 1, QueueCapacity: 10, Order: executor.ByPriority})
	send := func(mail string) executor.Task {
		return func(context.Context) error { fmt.Println(mail); return nil }
	}

	busy := make(chan struct{}) // keeps the worker busy, so that the rest queue
	_ = pool.Execute(ctx, func(context.Context) error { <-busy; return nil })
	_ = pool.Execute(ctx, send("newsletter"), executor.Priority(-1))
	_ = pool.Execute(ctx, send("receipt"))
	_ = pool.Execute(ctx, send("password reset"), executor.Priority(10))
	close(busy)

	_ = pool.Shutdown(ctx)
	// Output:
	// password reset
	// receipt
	// newsletter
}

// Each order's events are handled in sequence, and a slow order holds up no other.
func ExampleKey() {
	ctx := context.Background()
	pool, _ := executor.New(executor.Settings{Name: "orders", Core: 4, Max: 4, QueueCapacity: 100})

	bank := make(chan struct{})
	_ = pool.Execute(ctx, func(context.Context) error { <-bank; fmt.Println("order 1 paid"); return nil }, executor.Key("1"))
	_ = pool.Execute(ctx, func(context.Context) error { fmt.Println("order 1 shipped"); return nil }, executor.Key("1"))
	_ = pool.Execute(ctx, func(context.Context) error { fmt.Println("order 2 paid"); close(bank); return nil }, executor.Key("2"))

	_ = pool.Shutdown(ctx)
	// Output:
	// order 2 paid
	// order 1 paid
	// order 1 shipped
}

package async_test

import (
	"context"
	"fmt"
	"log"

	"github.com/poolhouse/poolhouse/async"
	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/registry"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// start does by hand what lifecycle.Module does in an fx application.
func start(yaml string) (stop func()) {
	pools := must(registry.New(must(config.Parse([]byte(yaml)))))
	unbind := must(async.Bind(pools))
	return func() {
		defer unbind() // after the drain, whose tasks may submit more
		if err := pools.Shutdown(context.Background()); err != nil {
			log.Print(err)
		}
	}
}

func ExampleRun() {
	stop := start("executors.pools.email: {core: 4}")
	defer stop()

	if err := async.Run("email", func() { fmt.Println("mail sent") }); err != nil {
		fmt.Println("mail will not be sent:", err)
	}
	// Output: mail sent
}

// The task keeps the request's values, and runs even though the request is over.
func ExampleRunContext() {
	stop := start("executors.pools.email: {core: 4}")
	defer stop()

	type userKey struct{}
	request, end := context.WithCancel(context.WithValue(context.Background(), userKey{}, "ada"))
	end()
	err := async.RunContext(request, "email", func(ctx context.Context) error {
		fmt.Println("mail for", ctx.Value(userKey{}), "on", executor.WorkerName(ctx))
		return ctx.Err()
	})
	if err != nil {
		fmt.Println("mail will not be sent:", err)
	}
	// Output: mail for ada on email-1
}

func ExampleCall() {
	stop := start("executors.pools.quotes: {core: 4}")
	defer stop()

	ctx := context.Background()
	road := must(async.Call(ctx, "quotes", func(context.Context) (int, error) { return 490, nil }))
	rail := must(async.Call(ctx, "quotes", func(context.Context) (int, error) { return 420, nil }))
	fmt.Println(min(must(road.Get(ctx)), must(rail.Get(ctx))))
	// Output: 420
}

// Nothing is bound here: the context carries the registry.
func ExampleWithRegistry() {
	pools := must(registry.New(must(config.Parse([]byte("executors.pools.email: {core: 4}")))))
	ctx := async.WithRegistry(context.Background(), pools)

	if err := async.RunContext(ctx, "email", func() { fmt.Println("mail sent") }); err != nil {
		log.Fatal(err)
	}
	if err := pools.Shutdown(ctx); err != nil {
		log.Fatal(err)
	}
	// Output: mail sent
}

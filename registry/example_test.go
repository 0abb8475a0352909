package registry_test

import (
	"context"
	"fmt"
	"log"

	"go.uber.org/zap"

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

// All pools stay open until all are idle, so a task's follow-up is not lost.
func Example() {
	pools := must(registry.New(must(config.Parse([]byte(`
executors:
  pools:
    email: {core: 4}
    audit: {core: 1}
`)))))
	email, audit := must(pools.Get("email")), must(pools.Get("audit"))

	err := email.Execute(context.Background(), func(ctx context.Context) error {
		fmt.Println("mail sent")
		return audit.Execute(ctx, func(context.Context) error {
			fmt.Println("mail recorded")
			return nil
		})
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("lost:", pools.Shutdown(context.Background()))
	// Output:
	// mail sent
	// mail recorded
	// lost: <nil>
}

func ExampleRegistry_Get() {
	pools := must(registry.New(must(config.Parse([]byte("executors.pools: {email: {core: 4}, audit: {core: 1}}")))))
	_, err := pools.Get("emial")
	fmt.Println(err)
	// Output: unknown pool "emial"; the pools are audit, email
}

// A drain that runs out of time says what that cost.
func ExampleRegistry_Drain() {
	cfg := must(config.Parse([]byte("executors.pools.email: {core: 1, awaitTermination: 10ms}")))
	pools := must(registry.New(cfg, registry.WithLogger(zap.NewNop())))
	email := must(pools.Get("email"))
	for range 3 {
		hang := func(ctx context.Context) error { <-ctx.Done(); return nil }
		if err := email.Execute(context.Background(), hang, executor.Name("send-receipt")); err != nil {
			log.Fatal(err)
		}
	}
	fmt.Println(pools.Drain(context.Background()))
	// Output:
	// the drain ran out of time and lost work: pool "email": 2 dropped, 1 cancelled ("send-receipt" on email-1), 0 refused during the drain
}

func ExampleRegistry_Apply() {
	cfg := must(config.Parse([]byte("executors.pools.email: {core: 4, max: 16}")))
	pools := must(registry.New(cfg, registry.WithLogger(zap.NewExample())))

	if err := pools.Apply(must(config.Parse([]byte("executors.pools.email: {core: 4, max: 50}")))); err != nil {
		log.Fatal(err)
	}
	// Output:
	// {"level":"info","msg":"setting changed","pool":"email","setting":"max","old":"16","new":"50"}
}

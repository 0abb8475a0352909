package health_test

import (
	"context"
	"fmt"
	"log"

	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/health"
	"github.com/poolhouse/poolhouse/registry"
)

func ExampleMonitor() {
	cfg, err := config.Parse([]byte("executors: {pools: {email: {core: 2, queueCapacity: 10}}}"))
	if err != nil {
		log.Fatal(err)
	}
	pools, err := registry.New(cfg, registry.WithLogger(zap.NewNop()))
	if err != nil {
		log.Fatal(err)
	}
	monitor := health.NewMonitor(pools)

	// A burst of 40 tasks meets two workers and a queue of 10.
	email, _ := pools.Get("email")
	sent := make(chan struct{})
	for range 40 {
		_ = email.Execute(context.Background(), func(context.Context) error { <-sent; return nil })
	}

	pool := monitor.Report().Pools[0]
	fmt.Println(pool.Name, "is", pool.Verdict)
	fmt.Println(pool.Advice[0].Text)
	fmt.Println("Ready:", monitor.Ready())

	close(sent)
	_ = pools.Shutdown(context.Background())
	fmt.Println("Ready:", monitor.Ready())
	// Output:
	// email is refusing
	// Raise queueCapacity to 50: it must hold a burst of 40 tasks, and a quarter to spare.
	// Ready: <nil>
	// Ready: the pools have been shut down
}

package main

import (
	"context"
	"fmt"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/async"
	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/inside"
	"github.com/poolhouse/poolhouse/registry"
)

// poolhouse is a way to use our pool.
type poolhouse struct {
	ctx                           context.Context // for the prebuilt task
	bounded, observed, controlled bool
}

func (h poolhouse) start(workers int, j job) pool {
	settings := unbounded(workers)
	if h.bounded {
		settings.QueueCapacity, settings.Policy = boundedQueue, executor.Block
	}
	if h.controlled {
		settings.Growth, settings.Breaker = executor.Adaptive, executor.Breaker{FailureRate: 0.5, Minimum: 20, Wait: 5 * time.Second, MaxWait: time.Minute}
	}
	pools := newRegistry(1, settings)
	unbind := must(async.Bind(pools))
	p, handle := must(pools.Get("")), j.handle
	task := func(context.Context) error { j.prebuilt(); return nil }                         //nolint:unparam // a Task's signature
	call := func(context.Context) (struct{}, error) { j.prebuilt(); return struct{}{}, nil } //nolint:unparam // Submit's signature
	calls := pool{
		submit:        func() { check(p.Execute(h.ctx, task)) },
		submitAndWait: func() { must(must(executor.Submit(h.ctx, p, call)).Get(h.ctx)) },
		serve: func(ctx context.Context, order int) {
			check(async.RunContext(ctx, "pool-0", func(ctx context.Context) error { handle(ctx, order); return nil }))
		},
		stop: func() { check(pools.Shutdown(context.Background())); unbind() },
	}
	if h.observed {
		inside.Of(pools).Observe() // all that metrics, health and admin add to a task
		calls.serve = func(ctx context.Context, order int) {
			check(async.RunContext(ctx, "pool-0", func(ctx context.Context) error { handle(ctx, order); return nil }, executor.Name("send-receipt")))
		}
	}
	return calls
}

func unbounded(workers int) config.Pool {
	settings := config.DefaultPool()
	settings.Core, settings.Max, settings.QueueCapacity = workers, workers, executor.Unbounded
	return settings
}

func newRegistry(pools int, settings config.Pool) *registry.Registry {
	cfg := &config.Config{Default: "pool-0", Pools: map[string]config.Pool{}}
	for i := range pools {
		cfg.Pools[fmt.Sprint("pool-", i)] = settings
	}
	return must(registry.New(cfg, registry.WithLogger(zap.NewNop())))
}

// requestContext is like an HTTP request's: it can end, and has a few values.
func requestContext() context.Context {
	type key int
	ctx, cancel := context.WithCancel(context.Background())
	_ = cancel // the request lasts as long as the program
	for i := range 3 {
		ctx = context.WithValue(ctx, key(i), i)
	}
	return ctx
}

// requests are the contexts that workload S picks from.
var requests = func() (all [256]context.Context) {
	for i := range all {
		all[i] = requestContext()
	}
	return all
}()

func countingDown(done *sync.WaitGroup, tasks int) executor.Task {
	done.Add(tasks)
	return func(context.Context) error { done.Done(); return nil }
}

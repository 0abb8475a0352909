package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"

	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/async"
	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/seam"
	"github.com/poolhouse/poolhouse/registry"
)

// poolhouse is a way to use our pool.
type poolhouse struct {
	ctx               context.Context
	bounded, observed bool
	manyRequests      bool // whether each task has one of many requests' contexts
}

func (h poolhouse) start(workers int, work func()) pool {
	settings := unbounded(workers)
	if h.bounded {
		settings.QueueCapacity, settings.Policy = boundedQueue, executor.Block
	}
	pools := newRegistry(1, settings)
	if h.observed {
		seam.Of(pools).Observe() // all that metrics and admin add to a task
	}
	p := must(pools.Get(""))
	task := func(context.Context) error { work(); return nil }                         //nolint:unparam // a Task's signature
	call := func(context.Context) (struct{}, error) { work(); return struct{}{}, nil } //nolint:unparam // Submit's signature
	calls := pool{
		submit:        func() { check(p.Execute(h.ctx, task)) },
		submitAndWait: func() { must(must(executor.Submit(h.ctx, p, call)).Get(h.ctx)) },
		stop:          func() { check(pools.Shutdown(context.Background())) },
	}
	if h.manyRequests {
		var requests [256]context.Context
		for i := range requests {
			requests[i] = requestContext()
		}
		calls.submit = func() { check(p.Execute(requests[rand.N(len(requests))], task)) }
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

func countingDown(done *sync.WaitGroup, tasks int) executor.Task {
	done.Add(tasks)
	return func(context.Context) error { done.Done(); return nil }
}

// compareAsync runs workload A with the pool at hand, and by name among ten.
func compareAsync(o options) {
	a := workloads[0]
	trial := func(byName bool) func() cost {
		return func() cost {
			pools := newRegistry(10, unbounded(a.workers))
			defer must(async.Bind(pools))()
			defer func() { check(pools.Shutdown(context.Background())) }()
			p := must(pools.Get("pool-3"))
			var done sync.WaitGroup
			task := countingDown(&done, a.tasks)
			return timed(a.tasks, func() {
				for range a.tasks {
					if byName {
						check(async.Run("pool-3", task))
					} else {
						check(p.Execute(context.Background(), task))
					}
				}
				done.Wait()
			})
		}
	}
	costs := o.medians([]func() cost{trial(false), trial(true)})
	printHeader("Dispatch by name, on workload A", "call", "ns per task", "allocations per task")
	for i, name := range []string{"Execute", "async.Run"} {
		fmt.Printf("| %s | %.0f | %.2f |\n", name, costs[i].nanoseconds, costs[i].allocations)
	}
}

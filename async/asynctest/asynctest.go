// Package asynctest gives a unit test real pools for the code that it calls.
//
//	func TestPlaceOrder(t *testing.T) {
//		pools := asynctest.Bind(t, "email")
//		placeOrder()
//		pools.Wait()
//		// The mail has been sent.
//	}
//
// It works inside a [testing/synctest] bubble too.
package asynctest

import (
	"context"
	"errors"
	"sync"
	"testing"

	"go.uber.org/zap/zaptest"

	"github.com/poolhouse/poolhouse/async"
	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/registry"
)

// Pools are the pools of one test. They grow as needed, so they never refuse a
// task. They log to the test, fail it if a task panics, and drain when it ends.
type Pools struct {
	t        testing.TB
	registry *registry.Registry

	mu       sync.Mutex
	failures []error
}

// Bind makes the named pools, of which the first is the default, and has package
// async use them until the test ends. That holds for the whole process, so
// parallel tests use [New].
func Bind(t testing.TB, names ...string) *Pools {
	t.Helper()
	unbind := func() {}
	t.Cleanup(func() { unbind() }) // after the drain, whose tasks may submit more
	p := New(t, names...)
	bound, err := async.Bind(p.registry)
	if err != nil {
		t.Fatalf("asynctest: %v (in parallel tests, use asynctest.New)", err)
	}
	unbind = bound
	return p
}

// New is like [Bind], but only calls made with [Pools.Context] use the pools.
func New(t testing.TB, names ...string) *Pools {
	t.Helper()
	if len(names) == 0 {
		t.Fatal("asynctest: name the pools that the code under test uses")
	}
	pool := config.DefaultPool()
	pool.Core, pool.Max, pool.QueueCapacity, pool.Growth = 0, executor.Unbounded, executor.Unbounded, executor.Eager
	cfg := &config.Config{Default: names[0], Pools: map[string]config.Pool{}}
	for _, name := range names {
		cfg.Pools[name] = pool
	}

	p := &Pools{t: t}
	var err error
	p.registry, err = registry.New(cfg,
		registry.WithLogger(zaptest.NewLogger(t)),
		registry.WithPoolOptions(executor.WithErrorHandler(p.record)))
	if err != nil {
		t.Fatalf("asynctest: %v", err)
	}
	t.Cleanup(func() {
		if err := p.registry.Shutdown(context.Background()); err != nil {
			t.Errorf("asynctest: %v", err)
		}
	})
	return p
}

// Context returns the test's context, with which [async.RunContext] and
// [async.Call] use these pools.
func (p *Pools) Context() context.Context { return async.WithRegistry(p.t.Context(), p.registry) }

// Registry returns the pools' registry, for code that takes a pool as an argument.
func (p *Pools) Registry() *registry.Registry { return p.registry }

// Wait returns when all tasks have ended, including those that they submitted.
// It returns the errors of the tasks without a future that failed since the last Wait.
func (p *Pools) Wait() (failures []error) {
	_ = p.registry.WaitIdle(context.Background()) // fails only when its context ends
	p.mu.Lock()
	defer p.mu.Unlock()
	failures, p.failures = p.failures, nil
	return failures
}

func (p *Pools) record(_ context.Context, task executor.TaskInfo, err error) {
	if crash, ok := errors.AsType[*executor.PanicError](err); ok {
		p.t.Errorf("asynctest: a task of pool %q panicked: %v\n%s", task.Pool, crash.Value, crash.Stack)
	} else {
		p.t.Logf("asynctest: a task of pool %q failed: %v", task.Pool, err)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.failures = append(p.failures, err)
}

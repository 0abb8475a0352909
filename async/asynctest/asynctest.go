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
	"github.com/poolhouse/poolhouse/internal/inside"
	"github.com/poolhouse/poolhouse/registry"
)

// Pools are the pools of one test. They log to the test and drain when it ends.
// The test fails if a task panics, if the drain loses work, or if the code under
// test submits to a pool that does not exist.
type Pools struct {
	t        testing.TB
	registry *registry.Registry

	mu       sync.Mutex
	failures []error
}

// Bind makes the named pools, of which the first is the default, and has package
// async use them until the test ends. That holds for the whole process, so
// parallel tests use [New]. The pools grow as needed, so they never refuse a task.
func Bind(t testing.TB, names ...string) *Pools {
	t.Helper()
	return BindConfig(t, roomyPools(t, names))
}

// New is like [Bind], but only calls made with [Pools.Context] use the pools.
func New(t testing.TB, names ...string) *Pools {
	t.Helper()
	return NewConfig(t, roomyPools(t, names))
}

// BindConfig is [Bind] with the service's own configuration and options, so that
// the test exercises its limits, retries, handlers and decorators:
//
//	pools := asynctest.BindConfig(t, cfg, registry.WithPoolOptions(executor.WithDecorator(withTenant)))
//
// Durable pools run in memory, so no store is opened, and no schedule fires.
func BindConfig(t testing.TB, cfg *config.Config, options ...registry.Option) *Pools {
	t.Helper()
	unbind := func() {}
	t.Cleanup(func() { unbind() }) // runs after the drain, whose tasks may submit more
	p := NewConfig(t, cfg, options...)
	bound, err := async.Bind(p.registry)
	if err != nil {
		t.Fatalf("asynctest: %v (in parallel tests, use asynctest.New or asynctest.NewConfig)", err)
	}
	unbind = bound
	return p
}

// NewConfig is like [BindConfig], but only calls made with [Pools.Context] use the pools.
func NewConfig(t testing.TB, cfg *config.Config, options ...registry.Option) *Pools {
	t.Helper()
	if err := cfg.Validate(); err != nil {
		t.Fatalf("asynctest: %v", err)
	}
	p := &Pools{t: t}
	own := []registry.Option{
		registry.WithLogger(zaptest.NewLogger(t)),
		registry.WithPoolOptions(executor.WithErrorHandler(p.record)),
	}
	var err error
	if p.registry, err = registry.New(inMemory(cfg), append(own, options...)...); err != nil {
		t.Fatalf("asynctest: %v", err)
	}
	inside.Of(p.registry).OnRefusal(func(err error) {
		if errors.Is(err, registry.ErrUnknownPool) {
			t.Errorf("asynctest: %v", err)
		}
	})
	t.Cleanup(func() {
		if err := p.registry.Shutdown(context.Background()); err != nil {
			t.Errorf("asynctest: %v", err)
		}
	})
	p.registry.Prestart()
	return p
}

func roomyPools(t testing.TB, names []string) *config.Config {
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
	return cfg
}

// inMemory returns a copy of cfg without the settings that need a store.
func inMemory(cfg *config.Config) *config.Config {
	copied := &config.Config{
		Default: cfg.Default, GracePeriod: cfg.GracePeriod,
		Pools: map[string]config.Pool{}, Schedules: map[string]config.Schedule{},
	}
	for name, pool := range cfg.Pools {
		if pool.Durable {
			// A durable pool grows to its max and never refuses or drops a stored task.
			pool.Durable, pool.Growth = false, executor.Eager
			pool.QueueCapacity, pool.QueueTimeout, pool.Policy = executor.Unbounded, 0, executor.Abort
		}
		copied.Pools[name] = pool
	}
	for name, schedule := range cfg.Schedules {
		schedule.CatchUp = 0
		copied.Schedules[name] = schedule
	}
	return copied
}

// Context returns the test's context, with which [async.RunContext] and
// [async.Call] use these pools.
func (p *Pools) Context() context.Context { return async.WithRegistry(p.t.Context(), p.registry) }

// Registry returns the pools' registry, for code that takes a pool as an argument.
func (p *Pools) Registry() *registry.Registry { return p.registry }

// Wait returns when all tasks have ended, including those that they submitted and
// those that wait for a delay, a retry or a paused pool's Resume. It returns the errors
// of the tasks without a future that failed since the last Wait.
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

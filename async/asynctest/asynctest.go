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
	"cmp"
	"context"
	"errors"
	"maps"
	"sync"
	"testing"

	"go.uber.org/zap/zaptest"

	"github.com/poolhouse/poolhouse/async"
	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/extension"
	"github.com/poolhouse/poolhouse/internal/inside"
	"github.com/poolhouse/poolhouse/internal/roomy"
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
	return BindConfig(t, roomy.Pools(t, names, false))
}

// New is like [Bind], but only calls made with [Pools.Context] use the pools.
func New(t testing.TB, names ...string) *Pools {
	t.Helper()
	return NewConfig(t, roomy.Pools(t, names, false))
}

// BindConfig is [Bind] with the service's own configuration and options, so that
// the test exercises its limits, retries, handlers and decorators:
//
//	pools := asynctest.BindConfig(t, cfg, registry.WithPoolOptions(executor.WithDecorator(withTenant)))
//
// No database is opened, and no schedule fires. For stored tasks, see package durabletest.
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
		registry.Option(extension.NewOption(func(o *extension.Options) { o.StoreInMemory = true })),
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

// inMemory returns a copy of cfg that names no database. Its durable pools refuse no closure.
func inMemory(cfg *config.Config) *config.Config {
	copied := *cfg
	copied.Store, copied.StoreSchema, copied.Pools = "", "", maps.Clone(cfg.Pools)
	for name, pool := range cfg.Pools {
		if pool.Durable {
			pool.QueueCapacity, pool.QueueTimeout, pool.Policy = executor.Unbounded, 0, executor.Abort
			pool.Growth = cmp.Or(pool.Growth, executor.Eager)
			copied.Pools[name] = pool
		}
	}
	return &copied
}

// Context returns the test's context, with which [async.RunContext] and
// [async.Call] use these pools.
func (p *Pools) Context() context.Context { return async.WithRegistry(p.t.Context(), p.registry) }

// Registry returns the pools' registry, for code that takes a pool as an argument.
func (p *Pools) Registry() *registry.Registry { return p.registry }

// Wait returns when all tasks have ended, including those that they submitted and
// those that wait for a delay, a retry or a paused pool's Resume. It does not wait for a
// stored task without a handler. It returns the errors of the tasks without a future that
// failed since the last Wait.
func (p *Pools) Wait() (failures []error) {
	if store, attached := inside.Of(p.registry).Source(inside.Store).(extension.Idler); attached {
		store.WaitIdle()
	}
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

// Package part is package durable as the registry sees it. It knows the handlers,
// opens and closes the database, and sends each task either to the store or
// straight to its pool.
package part

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/async"
	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/durable/internal/replica"
	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/seam"
	"github.com/poolhouse/poolhouse/internal/taskstore"
	"github.com/poolhouse/poolhouse/registry"
)

var errNotOpen = errors.New("the store is not open yet: it opens in the start hook of lifecycle.Module, or in durable.Start")

// Part is a registry's part in [seam.StoreRole].
type Part struct {
	// Detach undoes Attach, after a failed start.
	Detach func()

	pools   seam.Registry
	drivers []taskstore.Driver
	// defaultPool is executors.default as it was at the start. The handlers stay on
	// that pool when a reload changes the key, so their tasks must too.
	defaultPool string
	// blank is the context that every task starts from. It holds only the registry,
	// so that the task's follow-ups go to the same pools.
	blank context.Context
	// replica is nil until a database is open, and stays set after it has closed.
	replica atomic.Pointer[replica.Replica]

	mu       sync.Mutex
	handlers map[taskID]Handler
	inMemory memoryTasks
	closed   bool
}

var (
	_ seam.Starter     = (*Part)(nil)
	_ seam.FiringStore = (*Part)(nil)
)

// Attach gives the registry its store. It opens nothing.
func Attach(pools *registry.Registry, drivers []taskstore.Driver) (*Part, error) {
	p := &Part{
		pools: seam.Of(pools), drivers: drivers, blank: async.WithRegistry(context.Background(), pools),
		handlers: map[taskID]Handler{}, inMemory: newMemoryTasks(),
	}
	p.defaultPool = p.pools.Config().Default
	var err error
	if p.Detach, err = p.pools.Attach(seam.StoreRole, p); err != nil {
		return nil, fmt.Errorf("durable: %w", err)
	}
	return p, nil
}

// Start opens the database if any pool is durable. From then on tasks can be stored.
func (p *Part) Start(ctx context.Context) error {
	cfg := p.pools.Config()
	if !slices.ContainsFunc(slices.Collect(maps.Keys(cfg.Pools)), p.isDurable) {
		return nil
	}
	store, err := taskstore.Connect(cfg, p.drivers)
	if err != nil {
		return fmt.Errorf("durable: %w", err)
	}
	r := replica.New(store, p.pools, replica.TimingOf(ctx), p.taskContext)
	p.handleStored(r)
	if err := r.Open(ctx); err != nil {
		return fmt.Errorf("durable: cannot open the store at %s: %w", store.Location(), errors.Join(err, store.Close()))
	}

	p.mu.Lock()
	p.replica.Store(r)
	closed := p.closed
	p.mu.Unlock()
	if closed { // a shutdown overtook the start, and found nothing to close
		r.Close(ctx)
		return fmt.Errorf("durable: %w", executor.ErrShutdown)
	}
	p.pools.Logger().Info("the store of the durable pools is open", zap.String("store", store.Location()), zap.String("replica", r.ID()))
	return nil
}

// StartFetching starts to run stored tasks.
func (p *Part) StartFetching() {
	if r := p.replica.Load(); r != nil {
		r.StartFetching()
	}
}

// Run stores the task, or submits it in memory if its pool is not durable.
func (p *Part) Run(ctx context.Context, task taskstore.Task) error {
	id, pool, err := p.resolve(taskID{task.Pool, task.Name})
	if err != nil {
		return err
	}
	task.Pool = id.pool
	if !p.isDurable(id.pool) {
		return p.runInMemory(ctx, pool, task)
	}
	r := p.replica.Load()
	if r == nil {
		return errNotOpen
	}
	return r.Insert(ctx, task)
}

// taskContext returns the values that a task gets.
func (p *Part) taskContext(trace map[string]string) context.Context {
	if seam.Trace == nil || trace == nil {
		return p.blank
	}
	return seam.Trace.Restore(p.blank, trace)
}

// Apply does nothing: the replica reads the settings in force whenever it needs them.
func (*Part) Apply(*config.Config) {}

// BeginDrain does nothing: the replica watches the registry's Draining channel,
// which also closes when an fx hook stops before the drain.
func (*Part) BeginDrain() {}

// Close writes the last results and closes the database. It returns no error,
// because tasks that it could not hand back are still in the store.
func (p *Part) Close(ctx context.Context) error {
	p.mu.Lock()
	p.closed = true
	r := p.replica.Load()
	p.mu.Unlock()
	if r != nil {
		r.Close(ctx)
	}
	return nil
}

// Describe adds the store's state and the backlogs.
func (p *Part) Describe(snapshot *seam.Snapshot) {
	if r := p.replica.Load(); r != nil {
		r.Describe(snapshot)
	}
}

package part

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/inspect"
	"github.com/poolhouse/poolhouse/internal/taskstore"
)

// memoryTasks tracks the unfinished tasks of pools that are not durable. Part.mu guards it.
type memoryTasks struct {
	countByPool map[string]int
	// holders has a channel for each unique key that is taken. It closes when the pool
	// has accepted or refused the task, and a refused task has let go of the key by then.
	holders map[uniqueKey]chan struct{}
}

type uniqueKey struct {
	taskID
	key string
}

func newMemoryTasks() memoryTasks {
	return memoryTasks{countByPool: map[string]int{}, holders: map[uniqueKey]chan struct{}{}}
}

// PoolRefusal marks an error that the pool has logged already.
type PoolRefusal struct{ error }

// Unwrap returns the pool's error.
func (r PoolRefusal) Unwrap() error { return r.error }

func (p *Part) runInMemory(ctx context.Context, pool *executor.Pool, task taskstore.Task) error {
	if task.Tx != nil {
		return fmt.Errorf("InTx needs a store, and pool %q runs its tasks in memory; give it durable: true", task.Pool)
	}
	id := taskID{task.Pool, task.Name}
	p.mu.Lock()
	handler, handled := p.handlers[id]
	p.mu.Unlock()
	if !handled {
		return fmt.Errorf("it has no handler, and pool %q runs its tasks in memory; "+
			"pass one to durable.Provide or durable.Start, or give the pool durable: true", task.Pool)
	}

	var key *uniqueKey
	decided := func() {}
	if task.Unique != nil {
		key = &uniqueKey{id, *task.Unique}
		var err error
		if decided, err = p.takeKey(ctx, *key); decided == nil {
			return err
		}
		defer decided()
	}
	ended := p.track(task.Pool, key)

	submitter := newSubmitterContext(ctx, p.taskContext(task.Trace))
	defer submitter.forget()
	_, err := inspect.Of(pool).Submit(submitter, inspect.Submission{
		Name: task.Name, Admission: inspect.ByPolicy, Due: task.Due,
		Task: func(ctx context.Context) error {
			decided() // under caller-runs, Submit returns only after the task
			return handler.run(ctx, task.Args)
		},
		Ended: func(inspect.Outcome) { ended() },
	})
	if err == nil {
		return nil
	}
	ended()
	if errors.Is(err, executor.ErrRejected) || errors.Is(err, executor.ErrShutdown) || ctx.Err() != nil {
		return PoolRefusal{err}
	}
	return err
}

// takeKey returns nil if an accepted task has the key. Otherwise the caller has it, and
// calls decided once the pool has accepted or refused its task. Until then others with
// that key wait, since returning nil beside a task that is then refused would lose work.
func (p *Part) takeKey(ctx context.Context, key uniqueKey) (decided func(), err error) {
	var awaited chan struct{}
	for {
		p.mu.Lock()
		holder, taken := p.inMemory.holders[key]
		if !taken {
			holder = make(chan struct{})
			p.inMemory.holders[key] = holder
		}
		p.mu.Unlock()
		if !taken {
			return sync.OnceFunc(func() { close(holder) }), nil
		}
		if holder == awaited {
			return nil, nil
		}
		select {
		case <-holder:
			awaited = holder
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// track counts a task as unfinished until ended is called, which also frees its key.
func (p *Part) track(pool string, key *uniqueKey) (ended func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.inMemory.countByPool[pool]++
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.inMemory.countByPool[pool]--
		if key != nil {
			delete(p.inMemory.holders, *key)
		}
	}
}

// submitterContext is the context with which a task is submitted in memory. The
// pool gets the submitter's cancellation, which ends a wait for room, and its own
// values, which tell it that one of its tasks is submitting. All other values are
// those that a stored task would get.
type submitterContext struct {
	submitter atomic.Pointer[context.Context]
	values    context.Context
}

func newSubmitterContext(submitter, values context.Context) *submitterContext {
	c := &submitterContext{values: values}
	c.submitter.Store(&submitter)
	return c
}

// forget lets go of the submitter, which the task would otherwise keep in memory.
func (c *submitterContext) forget() { c.submitter.Store(&c.values) }

func (c *submitterContext) Deadline() (time.Time, bool) { return (*c.submitter.Load()).Deadline() }
func (c *submitterContext) Done() <-chan struct{}       { return (*c.submitter.Load()).Done() }
func (c *submitterContext) Err() error                  { return (*c.submitter.Load()).Err() }

var executorPackage = reflect.TypeFor[executor.Pool]().PkgPath()

func (c *submitterContext) Value(key any) any {
	if key != nil && reflect.TypeOf(key).PkgPath() == executorPackage {
		return (*c.submitter.Load()).Value(key)
	}
	return c.values.Value(key)
}

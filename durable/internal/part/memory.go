package part

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/inspect"
	"github.com/poolhouse/poolhouse/internal/taskstore"
)

// memoryTasks tracks the unfinished tasks of pools that are not durable. Part.mu guards it.
type memoryTasks struct {
	byPool map[string]map[*memoryTask]struct{}
	// giveUpAt has the deadline of each pool whose tasks a stop hook is waiting for.
	giveUpAt map[string]time.Time
	// holders has a channel for each unique key that is taken. It closes when the pool
	// has accepted or refused the task, and a refused task has let go of the key by then.
	holders map[uniqueKey]chan struct{}
}

type memoryTask struct {
	pool   string
	key    *uniqueKey     // nil unless the task is unique
	handle inspect.Handle // nil until the pool has accepted the task
}

type uniqueKey struct {
	taskID
	key string
}

func newMemoryTasks() memoryTasks {
	return memoryTasks{
		byPool: map[string]map[*memoryTask]struct{}{}, giveUpAt: map[string]time.Time{}, holders: map[uniqueKey]chan struct{}{},
	}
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

	tracked := &memoryTask{pool: task.Pool}
	decided := func() {}
	if task.Unique != nil {
		tracked.key = &uniqueKey{id, *task.Unique}
		var err error
		if decided, err = p.takeKey(ctx, *tracked.key); decided == nil {
			return err
		}
		defer decided()
	}
	p.track(tracked)

	submitter := newSubmitterContext(ctx, p.taskContext(task.Trace))
	defer submitter.forget()
	handle, err := inspect.Of(pool).Submit(submitter, inspect.Submission{
		Name: task.Name, Admission: inspect.ByPolicy, Due: task.Due, Stopping: p.pools.Draining(),
		Task: func(ctx context.Context) error {
			decided() // under caller-runs, Submit returns only after the task
			return handler.run(ctx, task.Args)
		},
		Ended: func(inspect.Outcome) { p.untrack(tracked) },
	})
	if err == nil {
		p.accepted(tracked, handle)
		return nil
	}
	p.untrack(tracked)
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

func (p *Part) track(task *memoryTask) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.inMemory.byPool[task.pool] == nil {
		p.inMemory.byPool[task.pool] = map[*memoryTask]struct{}{}
	}
	p.inMemory.byPool[task.pool][task] = struct{}{}
}

func (p *Part) accepted(task *memoryTask, handle inspect.Handle) {
	p.mu.Lock()
	task.handle = handle
	deadline, stopping := p.inMemory.giveUpAt[task.pool]
	p.mu.Unlock()
	if stopping {
		handle.GiveUpAfter(deadline)
	}
}

// untrack also frees the task's unique key.
func (p *Part) untrack(task *memoryTask) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.inMemory.byPool[task.pool], task)
	if task.key != nil {
		delete(p.inMemory.holders, *task.key)
	}
}

package durable

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/inside"
	"github.com/poolhouse/poolhouse/internal/storage"
)

// poolRefusal marks an error that the pool has logged already.
type poolRefusal struct{ error }

func (r poolRefusal) Unwrap() error { return r.error }

// runInMemory submits a task to a pool that is not durable.
func (s *source) runInMemory(ctx context.Context, pool *executor.Pool, route storage.Route, task storage.Task) error {
	if task.Tx != nil {
		return fmt.Errorf("InTx needs a store, and pool %q runs its tasks in memory; give it durable: true", task.Pool)
	}
	s.mu.Lock()
	run := s.handlers[route]
	s.mu.Unlock()
	if run == nil {
		return fmt.Errorf("it has no handler, and pool %q runs its tasks in memory; "+
			"pass one to durable.Provide or durable.Start, or give the pool durable: true", task.Pool)
	}

	decided, freeKey := func() {}, func() {}
	if task.Unique != nil {
		key := uniqueKey{route, *task.Unique}
		var err error
		if decided, err = s.takeKey(ctx, key); decided == nil {
			return err
		}
		defer decided()
		freeKey = func() { s.freeKey(key) }
	}

	submitter := newSubmitterContext(ctx, s.taskContext(task.Trace))
	defer submitter.forget()
	_, err := inside.Of(pool).Source().Submit(submitter, inside.Submission{
		Name: task.Name, Admission: inside.ByPolicy, Due: task.Due,
		Task: func(ctx context.Context) error {
			decided() // under caller-runs, Submit returns only after the task
			return run(ctx, task.Args)
		},
		Ended: func(inside.Outcome) { freeKey() },
	})
	if err == nil {
		return nil
	}
	freeKey()
	if errors.Is(err, executor.ErrRejected) || errors.Is(err, executor.ErrShutdown) || ctx.Err() != nil {
		return poolRefusal{err}
	}
	return err
}

type uniqueKey struct {
	storage.Route
	key string
}

// takeKey returns nil if an accepted task has the key. Otherwise the caller has it, and
// calls decided once the pool has accepted or refused its task. Until then others with
// that key wait, since returning nil beside a task that is then refused would lose work.
func (s *source) takeKey(ctx context.Context, key uniqueKey) (decided func(), err error) {
	var awaited chan struct{}
	for {
		s.mu.Lock()
		holder, taken := s.uniqueKeys[key]
		if !taken {
			holder = make(chan struct{})
			s.uniqueKeys[key] = holder
		}
		s.mu.Unlock()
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

func (s *source) freeKey(key uniqueKey) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.uniqueKeys, key)
}

// submitterContext is the context with which a task is submitted in memory. The
// pool gets the submitter's cancellation, which ends a wait for room, and learns
// whether one of its own tasks is submitting. All other values are those that a
// stored task would get.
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

func (c *submitterContext) Value(key any) any {
	if key == (inside.TaskKey{}) {
		return (*c.submitter.Load()).Value(key)
	}
	return c.values.Value(key)
}

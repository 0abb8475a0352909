package durable

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/inside"
	"github.com/poolhouse/poolhouse/internal/storage"
)

// runInMemory submits a task to a pool that is not durable.
func (s *source) runInMemory(ctx context.Context, pool *executor.Pool, task storage.Task) error {
	if task.Tx != nil {
		return needsStore("InTx", task.Pool)
	}
	s.mu.Lock()
	run := s.handlers[storage.Route{Pool: task.Pool, Name: task.Name}]
	s.mu.Unlock()
	if run == nil {
		return fmt.Errorf("it has no handler, and pool %q runs its tasks in memory; "+
			"pass one to durable.Provide or durable.Start, or give the pool durable: true", task.Pool)
	}

	values, err := s.taskContext(task.Trace, task.Carried)
	if err != nil {
		return err
	}
	current := &unstored{task, time.Now()}
	submitter := newSubmitterContext(ctx, context.WithValue(values, inside.CurrentKey{}, current))
	defer submitter.forget()
	_, err = inside.Of(pool).Source().Submit(submitter, inside.Submission{
		Name: task.Name, Admission: inside.ByPolicy, Due: task.Due, Current: current,
		Key: cmp.Or(task.Key, task.Unique), Unique: task.Unique != nil, Replace: task.Replace,
		Task: func(ctx context.Context) error { return run(ctx, task.Args) },
	})
	if err == nil {
		return nil
	}
	if errors.Is(err, executor.ErrRejected) || errors.Is(err, executor.ErrShutdown) || ctx.Err() != nil {
		return unlogged{err} // the pool has logged it
	}
	return err
}

// unstored is the [current] of a task in memory.
type unstored struct {
	task    storage.Task
	created time.Time
}

func (*unstored) Identify() (id int64, schedule bool) { return 0, false }

func (u *unstored) Save([]byte) error { return needsStore("Save", u.task.Pool) }

func (u *unstored) Record() storage.Record {
	return storage.Record{
		Pool: u.task.Pool, Name: u.task.Name, Key: cmp.Or(u.task.Key, u.task.Unique), State: storage.Running, Args: u.task.Args, Created: u.created.UTC(),
	}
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

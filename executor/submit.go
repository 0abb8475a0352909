package executor

import (
	"context"
	"errors"
	"fmt"
)

// Execute submits a task whose result nobody waits for. An error means that the
// task will never run: it matches [ErrRejected] or [ErrShutdown], is ctx's if
// ctx ended a wait for room, or names a bad argument.
//
// The task gets ctx's values but not its cancellation or deadline, so it
// outlives the request that submitted it. Its error goes to the error handler.
func (p *Pool) Execute(ctx context.Context, task Task, options ...TaskOption) error {
	if p == nil || ctx == nil || task == nil {
		return p.nilArgument(ctx)
	}
	j := job{task: task}
	if len(options) > 0 || len(p.hooks.decorators) > 0 {
		j.ticket = new(ticket)
	}
	if err := p.prepare(ctx, &j, options); err != nil {
		return err
	}
	if j.plain() && p.queueOnCredit(&j) {
		return nil
	}
	return p.admit(ctx, j)
}

// Submit submits a task and returns its future. Its errors are those of
// [Pool.Execute].
//
// Someone waits for the result, so the task stays tied to ctx: when ctx ends,
// that acts as [Future.Cancel]. Pass [context.WithoutCancel] to opt out, as a
// task must for work that outlives it: its own context may end when it returns.
func Submit[T any](ctx context.Context, p *Pool, fn func(context.Context) (T, error), options ...TaskOption) (*Future[T], error) {
	if p == nil || ctx == nil || fn == nil {
		return nil, p.nilArgument(ctx)
	}
	f := new(Future[T])
	f.promise.init(ctx, p)
	j := job{ticket: &f.promise.ticket, task: func(ctx context.Context) (err error) {
		f.value, err = fn(ctx)
		return err
	}}
	err := p.prepare(ctx, &j, options)
	if err == nil {
		err = p.admit(ctx, j)
	}
	if err != nil {
		f.promise.ctx.release()
		return nil, err
	}
	return f, nil
}

func (p *Pool) nilArgument(ctx context.Context) error {
	switch {
	case p == nil:
		return errors.New("executor: the pool is nil")
	case ctx == nil:
		return fmt.Errorf("pool %q: the context is nil", p.name)
	default:
		return fmt.Errorf("pool %q: the task is a nil function", p.name)
	}
}

// prepare does the submitter's share of the work, before any lock is taken.
func (p *Pool) prepare(ctx context.Context, j *job, options []TaskOption) error {
	j.values = valuesOf(ctx)
	if len(p.hooks.filters) > 0 {
		if err := p.filter(ctx, j); err != nil {
			return err
		}
	}
	if j.ticket == nil {
		return nil
	}
	j.ticket.apply(options)
	j.ticket.submitted = j.task
	if j.ticket.keyed && p.queue.order != FIFO {
		return fmt.Errorf("pool %q: a task with a key needs order fifo, not %v", p.name, p.queue.order)
	}
	return p.decorate(ctx, j)
}

// queueOnCredit is the submitters' shortcut.
func (p *Pool) queueOnCredit(j *job) bool {
	g := &p.gate
	g.mu.Lock()
	if g.credit <= 0 {
		g.mu.Unlock()
		return false
	}
	g.credit--
	g.accepted++
	if g.timed {
		j.queuedAt = p.now()
	}
	g.tail.push(j)
	g.mu.Unlock()
	return true
}

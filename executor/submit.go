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
	j := job{Task: task}
	if err := p.prepare(ctx, &j, options); err != nil {
		return err
	}
	if j.Ticket.plain() && p.queueOnCredit(&j) {
		return nil
	}
	return p.admission.admit(ctx, &request{job: j})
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
	return submit(ctx, p, nil, fn, options)
}

// submit is Submit for a task that belongs to the joiner, unless that is nil.
func submit[T any](ctx context.Context, p *Pool, owner *joiner, fn func(context.Context) (T, error), options []TaskOption) (*Future[T], error) {
	f := new(Future[T])
	f.promise.init(ctx, p, owner)
	r := request{job: job{Ticket: &f.promise.ticket, Task: func(ctx context.Context) (err error) {
		f.value, err = fn(ctx)
		return err
	}}}
	if err := p.prepare(ctx, &r.job, options); err != nil {
		return nil, err
	}
	if err := p.admission.admit(ctx, &r); err != nil {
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
func (p *Pool) prepare(ctx context.Context, j *job, options []TaskOption) (err error) {
	if len(p.hooks.filters) == 0 {
		j.Values = p.valuesOf(ctx)
	} else if j.Values, err = p.hooks.filteredValuesOf(ctx); err != nil {
		return err
	}
	if len(options) > 0 {
		if err := p.applyOptions(j, options); err != nil {
			return err
		}
	}
	if len(p.hooks.decorators) > 0 {
		ticketOf(j).undecorated = j.Task
		j.Task, err = p.hooks.decorate(ctx, p.infoOf(j), j.Task)
	}
	return err
}

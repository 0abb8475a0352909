package executor

import (
	"context"
	"fmt"
	"runtime/debug"
	"slices"
)

// try calls the user's code, and returns its panic as an error.
func try(call func()) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = &PanicError{Value: value, Stack: debug.Stack()}
		}
	}()
	call()
	return nil
}

// survive calls a hook whose panic can only be logged.
func (p *Pool) survive(hook string, call func()) {
	if err := try(call); err != nil {
		p.log.hookPanic(hook, err)
	}
}

func (p *Pool) filter(ctx context.Context, j *job) error {
	if task := asTaskContext(ctx); task != nil {
		if task.host.pool == p {
			return nil // filtered already, and each pass may add a wrapper
		}
		// A filter that wraps ours would bury it where valuesOf cannot shed it.
		ctx = orBackground(j.values)
	}
	for _, filter := range p.hooks.filters {
		if err := try(func() { ctx = filter(ctx) }); err != nil {
			return fmt.Errorf("pool %q: context filter: %w", p.name, err)
		}
		if ctx == nil {
			return fmt.Errorf("pool %q: the context filter returned nil", p.name)
		}
	}
	j.values = valuesOf(ctx)
	return nil
}

func (p *Pool) decorate(ctx context.Context, j *job) error {
	for _, decorate := range slices.Backward(p.hooks.decorators) {
		if err := try(func() { j.task = decorate(ctx, p.infoOf(j.ticket), j.task) }); err != nil {
			return fmt.Errorf("pool %q: decorator: %w", p.name, err)
		}
		if j.task == nil {
			return fmt.Errorf("pool %q: a decorator returned a nil task", p.name)
		}
	}
	return nil
}

func (p *Pool) askPolicy(ctx context.Context, j *job, full error) Policy {
	policy := Abort
	p.survive("rejection handler", func() { policy = p.hooks.onRejection(ctx, p.infoOf(j.ticket), full) })
	return policy
}

func (p *Pool) reportFailure(ctx *taskContext, err error) {
	info, handled := p.infoOf(ctx.ticket), false
	for _, handle := range p.hooks.onError {
		p.survive("error handler", func() {
			handle(ctx, info, err)
			handled = true
		})
	}
	if !handled {
		p.log.failure(ctx, info, err)
	}
}

func (p *Pool) callDropHandlers(d drop) {
	for _, handle := range p.hooks.onDrop {
		ctx := handlerContext(&host{pool: p, labels: context.Background()}, &d.job)
		p.survive("drop handler", func() { handle(ctx, p.infoOf(d.job.ticket), d.err) })
	}
}

func orBackground(values context.Context) context.Context {
	if values == nil {
		return context.Background()
	}
	return values
}

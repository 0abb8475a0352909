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
func (p *Pool) survive(ctx context.Context, hook string, call func()) {
	if err := try(call); err != nil {
		p.log.hookPanic(ctx, hook, err)
	}
}

func (p *Pool) decorate(ctx context.Context, info TaskInfo, task Task) (Task, error) {
	for _, decorate := range slices.Backward(p.hooks.decorators) {
		if err := try(func() { task = decorate(ctx, info, task) }); err != nil {
			return nil, fmt.Errorf("pool %q: decorator: %w", p.name, err)
		}
		if task == nil {
			return nil, fmt.Errorf("pool %q: a decorator returned a nil task", p.name)
		}
	}
	return task, nil
}

func (p *Pool) askPolicy(ctx context.Context, info TaskInfo, full error) Policy {
	policy := Abort
	p.survive(ctx, "rejection handler", func() { policy = p.hooks.onRejection(ctx, info, full) })
	return policy
}

// reportFailure takes the cause with which the task was cancelled, or nil, for the log.
func (p *Pool) reportFailure(ctx *taskContext, info TaskInfo, err, cancelled error) {
	handled := false
	for _, handle := range p.hooks.onError {
		p.survive(ctx, "error handler", func() {
			handle(ctx, info, err)
			handled = true
		})
	}
	if !handled {
		p.log.failure(ctx, info, err, cancelled)
	}
}

// reportRefusal gives err to the handlers, and its longer form to the log.
func (p *Pool) reportRefusal(ctx context.Context, j *job, err, logged error) {
	p.log.refused.Add(1, logEvent{j.Values, logged})
	for _, handle := range p.hooks.onRefusal {
		p.survive(ctx, "refusal handler", func() { handle(ctx, p.infoOf(j), err) })
	}
}

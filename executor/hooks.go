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
func (h *hooks) survive(ctx context.Context, hook string, call func()) {
	if err := try(call); err != nil {
		h.pool.log.hookPanic(ctx, hook, err)
	}
}

func (h *hooks) decorate(ctx context.Context, info TaskInfo, task Task) (Task, error) {
	p := h.pool
	for _, decorate := range slices.Backward(h.decorators) {
		if err := try(func() { task = decorate(ctx, info, task) }); err != nil {
			return nil, fmt.Errorf("pool %q: decorator: %w", p.name, err)
		}
		if task == nil {
			return nil, fmt.Errorf("pool %q: a decorator returned a nil task", p.name)
		}
	}
	return task, nil
}

func (h *hooks) askPolicy(ctx context.Context, info TaskInfo, full error) Policy {
	policy := Abort
	h.survive(ctx, "rejection handler", func() { policy = h.onRejection(ctx, info, full) })
	return policy
}

// reportFailure takes the cause with which the task was cancelled, or nil, for the log.
func (h *hooks) reportFailure(ctx *taskContext, info TaskInfo, err, cancelled error) {
	handled := false
	for _, handle := range h.onError {
		h.survive(ctx, "error handler", func() {
			handle(ctx, info, err)
			handled = true
		})
	}
	if !handled {
		h.pool.log.failure(ctx, info, err, cancelled)
	}
}

// reportRefusal gives err to the handlers, and its longer form to the log.
func (h *hooks) reportRefusal(ctx context.Context, j *job, err, logged error) {
	p := h.pool
	p.log.refused.Add(1, logEvent{j.Values, logged})
	for _, handle := range h.onRefusal {
		h.survive(ctx, "refusal handler", func() { handle(ctx, p.infoOf(j), err) })
	}
}

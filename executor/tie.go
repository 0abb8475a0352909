package executor

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/poolhouse/poolhouse/internal/ctxchain"
)

// A future or a group is tied to its submitter's context, and is cancelled when that
// ends. This file makes the two exceptions: a context that a server will recycle must
// not be watched, and the end of a task's context at its return cancels nothing.

// errReturned is the cause with which a task's context ends when the task has returned.
var errReturned = fmt.Errorf("%w: the task has returned", context.Canceled)

// tieFor returns the context to tie to in place of ctx. Call untie, unless it is nil,
// when the tie is no longer needed.
func tieFor(ctx context.Context) (tie context.Context, untie func()) {
	switch ctxchain.BaseOf(ctx) {
	case ctxchain.Recycled:
		return ctxchain.Detach(ctx), nil
	case ctxchain.OnTask:
		if task := enclosingTask(ctx); task != nil && task.endsAtReturn() && ctx.Done() != nil {
			return outliveReturn(ctx)
		}
	}
	return ctx, nil
}

// ownTie is a result of tieFor that a future must untie. It spares all other futures a field.
type ownTie struct {
	context.Context
	untie func()
}

func (a *attempt) endsAtReturn() bool { return a.Context != a.runner.pool.life.ctx }

// outliveReturn returns a context that ends with from, unless a task's return ends that.
func outliveReturn(from context.Context) (tie context.Context, untie func()) {
	if from.Err() != nil && !errors.Is(context.Cause(from), errReturned) {
		return from, nil
	}
	tie, cancel := context.WithCancelCause(context.WithoutCancel(from))
	// The deadline of a TaskTimeout is left out, because it lapses with the return.
	deadline, hasDeadline := chosenDeadline(from)
	stopTimer := func() {}
	if hasDeadline {
		tie, stopTimer = context.WithDeadline(tie, deadline)
	}
	stop := context.AfterFunc(from, func() {
		timerIsDue := hasDeadline && !time.Now().Before(deadline)
		if cause := context.Cause(from); !timerIsDue && !errors.Is(cause, errReturned) {
			cancel(cause)
		}
	})
	return tie, func() { stop(); cancel(errReturned); stopTimer() }
}

// chosenDeadline is ctx.Deadline, unless that is only the TaskTimeout of ctx's task, or
// of a task that it is tied to.
func chosenDeadline(ctx context.Context) (time.Time, bool) {
	deadline, ok := ctx.Deadline()
	if !ok {
		return deadline, false
	}
	for task := enclosingTask(ctx); task != nil; task = enclosingTask(task.extras.tie()) {
		if own, _ := task.Deadline(); task.deadlineIsOwn && own.Equal(deadline) {
			return time.Time{}, false
		}
	}
	return deadline, true
}

// tie returns the context that the job is tied to, or nil.
func (x *extras) tie() context.Context {
	if x == nil || x.promise == nil {
		return nil
	}
	return x.promise.ctx.submitter
}

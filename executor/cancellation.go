package executor

import (
	"context"
	"sync/atomic"
	"time"
)

// cancellation is the context of a task with a future. It acts like the result of
// [context.WithCancelCause], but makes that only once the task asks for Done, which
// a short task never does. That saves a fifth of a tied future's round trip.
type cancellation struct {
	submitter     context.Context // nil unless it can end
	submitterDone <-chan struct{}
	marked        atomic.Pointer[error] // the cause, unless the submitter's context ended first
	made          atomic.Pointer[cancelable]
}

type cancelable struct {
	context.Context
	cancel context.CancelCauseFunc
}

func (c *cancellation) tieTo(submitter context.Context) {
	if done := submitter.Done(); done != nil {
		c.submitter, c.submitterDone = submitter, done
	}
}

// The next five methods call no code of the user's, so they may be used under a lock.

func (c *cancellation) tied() bool { return c.submitter != nil }

func (c *cancellation) submitterEnded() bool { return c.tied() && isClosed(c.submitterDone) }

func (c *cancellation) ended() bool { return c.marked.Load() != nil || c.submitterEnded() }

// mark is the first half of cancelling, and deliver the second.
func (c *cancellation) mark(cause error) {
	if !c.ended() {
		c.marked.CompareAndSwap(nil, &cause)
	}
}

// explain fills in e's cause. If the submitter's context has it, e gets that context
// to ask later.
func (c *cancellation) explain(e *abandonError) {
	if marked := c.marked.Load(); marked != nil {
		e.cause = *marked
	} else if c.submitterEnded() {
		e.submitter = c.submitter
	} else {
		e.cause = context.Canceled // its group has failed, and is about to cancel it
	}
}

func (c *cancellation) deliver() {
	if made, cause := c.made.Load(), c.marked.Load(); made != nil && cause != nil {
		made.cancel(*cause)
	}
}

// release detaches the context from its parent and its children once the task has ended.
func (c *cancellation) release() {
	if (c.tied() || c.made.Load() != nil) && !c.submitterEnded() {
		c.marked.CompareAndSwap(nil, &context.Canceled)
	}
	c.deliver()
}

func (c *cancellation) get() context.Context {
	if c.made.Load() == nil {
		parent := context.Background()
		if c.tied() && c.marked.Load() == nil {
			parent = c.submitter
		}
		ctx, cancel := context.WithCancelCause(parent)
		if !c.made.CompareAndSwap(nil, &cancelable{ctx, cancel}) {
			cancel(nil)
		}
	}
	c.deliver() // for a mark that came before there was anything to deliver it to
	return c.made.Load().Context
}

func (c *cancellation) Done() <-chan struct{} { return c.get().Done() }
func (c *cancellation) Value(key any) any     { return c.get().Value(key) }

func (c *cancellation) Deadline() (time.Time, bool) {
	if c.tied() {
		return c.submitter.Deadline()
	}
	return time.Time{}, false
}

func (c *cancellation) Err() error {
	if c.made.Load() == nil && !c.ended() {
		return nil
	}
	return c.get().Err()
}

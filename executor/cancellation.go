package executor

import (
	"context"
	"sync/atomic"
	"time"
)

// cancellation is a context as from [context.WithCancelCause]. Unless it is given
// a parent, it is made on first use, which a short task may never come to.
type cancellation struct{ made atomic.Pointer[cancelable] }

type cancelable struct {
	context.Context
	cancel context.CancelCauseFunc
}

func (c *cancellation) deriveFrom(parent context.Context) {
	ctx, cancel := context.WithCancelCause(parent)
	c.made.CompareAndSwap(nil, &cancelable{ctx, cancel})
}

func (c *cancellation) get() *cancelable {
	if c.made.Load() == nil {
		c.deriveFrom(context.Background())
	}
	return c.made.Load()
}

func (c *cancellation) Deadline() (time.Time, bool) { return c.get().Deadline() }
func (c *cancellation) Done() <-chan struct{}       { return c.get().Done() }
func (c *cancellation) Value(key any) any           { return c.get().Value(key) }
func (c *cancellation) cancel(cause error)          { c.get().cancel(cause) }

func (c *cancellation) Err() error {
	if made := c.made.Load(); made != nil {
		return made.Err()
	}
	return nil
}

// release detaches the context from its parent and its children, if it has any.
func (c *cancellation) release() {
	if made := c.made.Load(); made != nil {
		made.cancel(nil)
	}
}

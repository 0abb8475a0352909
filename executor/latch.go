package executor

import (
	"context"
	"sync"
	"sync/atomic"
)

// latch is like a channel that closes once, but makes the channel only for
// someone who must select on it. That saves a tenth of a future's round trip, and keeps
// a waiting future under 500 bytes.
//
// Yielding before the wait would be quicker still on an idle machine. On a busy
// one it sends the waiter to the back of the scheduler's queue, for milliseconds.
type latch struct {
	open sync.WaitGroup
	made atomic.Pointer[chan struct{}] // nil, then perhaps an open channel, and in the end &closedChannel
}

var closedChannel = make(chan struct{})

func init() { close(closedChannel) }

func (l *latch) init() { l.open.Add(1) }

func (l *latch) close() {
	if made := l.made.Swap(&closedChannel); made != nil {
		close(*made)
	}
	l.open.Done()
}

func (l *latch) isClosed() bool { return l.made.Load() == &closedChannel }

func (l *latch) channel() <-chan struct{} {
	if l.made.Load() == nil {
		l.made.CompareAndSwap(nil, new(make(chan struct{})))
	}
	return *l.made.Load()
}

// wait returns nil once l is closed, even if ctx has ended too.
func (l *latch) wait(ctx context.Context) error {
	switch {
	case ctx == nil:
		return errNilContext
	case l.isClosed():
		return nil
	case ctx.Done() == nil:
		l.open.Wait()
		return nil
	default:
		return awaitClosed(ctx, l.channel())
	}
}

// awaitClosed returns nil once signal is closed, even if ctx has ended too.
func awaitClosed(ctx context.Context, signal <-chan struct{}) error {
	if ctx == nil {
		return errNilContext
	}
	select {
	case <-signal:
	case <-ctx.Done():
		if !isClosed(signal) {
			return ctx.Err()
		}
	}
	return nil
}

package executor

import (
	"context"
	"sync"
	"sync/atomic"
)

// latch is like a channel that closes once, but makes the channel only for
// someone who must select on it.
//
// Yielding before the wait would be quicker still on an idle machine. On a busy
// one it sends the waiter to the back of the scheduler's queue, for milliseconds.
type latch struct {
	open   sync.WaitGroup
	closed atomic.Bool
	mu     sync.Mutex // guards made; taken last, after the pool's locks
	made   chan struct{}
}

func (l *latch) init() { l.open.Add(1) }

func (l *latch) close() {
	l.mu.Lock()
	l.closed.Store(true)
	if l.made != nil {
		close(l.made)
	}
	l.mu.Unlock()
	l.open.Done()
}

func (l *latch) isClosed() bool { return l.closed.Load() }

func (l *latch) channel() <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.made == nil {
		l.made = make(chan struct{})
		if l.isClosed() {
			close(l.made)
		}
	}
	return l.made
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

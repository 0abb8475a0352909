package executor

import (
	"context"
	"sync"
)

// latch is like a channel that closes once, but makes the channel only for
// someone who must select on it. A wait on the condition costs a fifth less of a
// future's round trip.
//
// Yielding before the wait would be quicker still on an idle machine. On a busy
// one it sends the waiter to the back of the scheduler's queue, for milliseconds.
type latch struct {
	mu      sync.Mutex // taken last, after the pool's locks
	changed sync.Cond
	closed  bool
	made    chan struct{}
}

func (l *latch) init() { l.changed.L = &l.mu }

func (l *latch) close() {
	l.mu.Lock()
	l.closed = true
	if l.made != nil {
		close(l.made)
	}
	l.mu.Unlock()
	l.changed.Broadcast()
}

func (l *latch) isClosed() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.closed
}

func (l *latch) channel() <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.made == nil {
		l.made = make(chan struct{})
		if l.closed {
			close(l.made)
		}
	}
	return l.made
}

// wait returns nil once l is closed, even if ctx has ended too.
func (l *latch) wait(ctx context.Context) error {
	if ctx == nil {
		return errNilContext
	}
	if ended := ctx.Done(); ended != nil && !l.isClosed() {
		select {
		case <-l.channel():
		case <-ended:
			if !l.isClosed() {
				return ctx.Err()
			}
		}
		return nil
	}
	l.mu.Lock()
	for !l.closed {
		l.changed.Wait()
	}
	l.mu.Unlock()
	return nil
}

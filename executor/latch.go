package executor

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/poolhouse/poolhouse/internal/chans"
)

// signal is like a channel that closes once, but makes the channel only for someone
// who must select on it. That saves a tenth of a future's round trip, and keeps a
// waiting future under 500 bytes.
type signal struct {
	made atomic.Pointer[chan struct{}] // nil, then perhaps an open channel, and in the end &closedChannel
}

var closedChannel = make(chan struct{})

func init() { close(closedChannel) }

func (s *signal) close() {
	if made := s.made.Swap(&closedChannel); made != nil {
		close(*made)
	}
}

func (s *signal) isClosed() bool { return s.made.Load() == &closedChannel }

func (s *signal) channel() <-chan struct{} {
	if s.made.Load() == nil {
		s.made.CompareAndSwap(nil, new(make(chan struct{})))
	}
	return *s.made.Load()
}

// latch is a signal that can also be awaited without a channel.
//
// Yielding before the wait would be quicker still on an idle machine. On a busy
// one it sends the waiter to the back of the scheduler's queue, for milliseconds.
type latch struct {
	signal
	open sync.WaitGroup
}

func (l *latch) init() { l.open.Add(1) }

// close may be repeated, under one lock.
func (l *latch) close() {
	if !l.isClosed() {
		l.signal.close()
		l.open.Done()
	}
}

// wait returns nil once l is closed, even if ctx has ended too.
func (l *latch) wait(ctx context.Context) error {
	if ctx.Done() == nil {
		l.open.Wait()
		return nil
	}
	return awaitClosed(ctx, l.channel())
}

// awaitClosed returns nil once closed is, even if ctx has ended too.
func awaitClosed(ctx context.Context, closed <-chan struct{}) error {
	if ctx == nil {
		return errNilContext
	}
	select {
	case <-closed:
	case <-ctx.Done():
		if !chans.IsClosed(closed) {
			return ctx.Err()
		}
	}
	return nil
}

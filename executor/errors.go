package executor

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/poolhouse/poolhouse/internal/inspect"
)

// Match these with [errors.Is]. The errors that wrap them name the pool and its load.
var (
	// ErrRejected means that a pool had no room for the task.
	ErrRejected = errors.New("task rejected")
	// ErrShutdown means that a pool takes no more tasks. It is also the cause
	// with which [Pool.ShutdownNow] cancels and drops them.
	ErrShutdown = errors.New("pool is shut down")
	// ErrDropped means that an accepted task will never run. The error gives the
	// reason, and also matches [ErrShutdown] after ShutdownNow,
	// [context.DeadlineExceeded] after the QueueTimeout, and the context's cause
	// after a cancellation.
	ErrDropped = errors.New("task dropped")
)

var errNilContext = errors.New("executor: the context is nil")

// PanicError is a recovered panic.
type PanicError struct {
	// Value is what was passed to panic.
	Value any
	// Stack is the panicking goroutine's stack.
	Stack []byte
}

// Error gives the value, without the stack.
func (e *PanicError) Error() string { return fmt.Sprintf("panic: %v", e.Value) }

// Unwrap returns the value if it is an error.
func (e *PanicError) Unwrap() error {
	err, _ := e.Value.(error)
	return err
}

// The errors below put their messages together only when asked, since an
// overloaded pool makes many that nobody reads.

type load struct{ active, workers, max, queued, capacity int }

func (p *Pool) loadLocked() load {
	return load{p.activeLocked(), p.workers.Len(), p.settings.Max, p.queue.len(), p.settings.QueueCapacity}
}

func (l load) String() string {
	return fmt.Sprintf("%d active, workers %d/%s, queue %d/%s", l.active, l.workers, limit(l.max), l.queued, limit(l.capacity))
}

func limit(n int) string {
	if n == Unbounded {
		return "unbounded"
	}
	return strconv.Itoa(n)
}

type refusalError struct {
	pool string
	kind error
	load load
}

func (p *Pool) refusalLocked(kind error) error { return &refusalError{p.name, kind, p.loadLocked()} }

func (e *refusalError) Error() string { return fmt.Sprintf("pool %q: %v (%v)", e.pool, e.kind, e.load) }
func (e *refusalError) Unwrap() error { return e.kind }

type dropError struct {
	pool         string
	reason       inspect.DropReason
	cause        error
	queueTimeout time.Duration
	load         load
}

func (e *dropError) Error() string {
	var why string
	switch e.reason {
	case inspect.Discarded:
		why = "discarded for lack of room"
	case inspect.Evicted:
		why = "evicted from the queue to make room"
	case inspect.Cancelled:
		why = fmt.Sprintf("cancelled before it started: %v", e.cause)
	case inspect.QueueTimeout:
		why = fmt.Sprintf("still queued after the queueTimeout of %v", e.queueTimeout)
	default:
		why = "still queued when the pool was stopped"
	}
	return fmt.Sprintf("pool %q: %v: %s (%v)", e.pool, ErrDropped, why, e.load)
}

func (e *dropError) Is(target error) bool { return target == ErrDropped }
func (e *dropError) Unwrap() error        { return e.cause }

type taskTimeoutError struct {
	pool    string
	timeout time.Duration
}

func (e *taskTimeoutError) Error() string {
	return fmt.Sprintf("pool %q: the task ran past the taskTimeout of %v", e.pool, e.timeout)
}

func (e *taskTimeoutError) Unwrap() error { return context.DeadlineExceeded }

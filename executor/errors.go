package executor

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/poolhouse/poolhouse/internal/inspect"
)

// Match these with [errors.Is]. The errors that wrap them name the pool and its load.
var (
	// ErrRejected means that a pool had no room for the task, or that waiting for
	// room would have deadlocked it.
	ErrRejected = errors.New("task rejected")
	// ErrShutdown means that a pool takes no more tasks. It is also the cause
	// with which [Pool.ShutdownNow] cancels and drops them.
	ErrShutdown = errors.New("pool is shut down")
	// ErrDropped means that an accepted task will never run. The error gives the
	// reason, and also matches [ErrShutdown] after ShutdownNow,
	// [context.DeadlineExceeded] after the QueueTimeout, and the context's cause
	// after a cancellation. A task that has run is never dropped: if its retry is
	// given up, it fails with its last error, joined to such a reason.
	ErrDropped = errors.New("task dropped")
)

const tooLateForDrain = "it could not start before the drain stops the pool"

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
	return load{p.workers.active(), p.workers.all.Len(), p.settings.Max, p.queue.Len(), p.settings.QueueCapacity}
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
	why  string // may be empty
}

func (p *Pool) refusalLocked(kind error, why string) error {
	return &refusalError{p.name, kind, p.loadLocked(), why}
}

func (e *refusalError) Error() string {
	text := fmt.Sprintf("pool %q: %v (%v)", e.pool, e.kind, e.load)
	if e.why != "" {
		text += "; " + e.why
	}
	return text
}

func (e *refusalError) Unwrap() error { return e.kind }

// abandonError says why a task was dropped, or why its retry was given up.
type abandonError struct {
	pool         string
	reason       inspect.DropReason
	tooLate      bool // it could not have started before a drain stopped the pool
	attempt      int  // the one that was given up; 0 for a task that never ran
	queueTimeout time.Duration
	load         load
	// One of these may be set. The submitter's context is asked for its cause only
	// later, because the error is made under the locks.
	cause     error
	submitter context.Context
}

func (e *abandonError) Error() string {
	var why string
	switch {
	case e.tooLate:
		why = tooLateForDrain
	case e.reason == inspect.Discarded:
		why = "discarded for lack of room"
	case e.reason == inspect.Evicted:
		why = "evicted from the queue to make room"
	case e.reason == inspect.Cancelled:
		why = fmt.Sprintf("cancelled before it started: %v", e.Unwrap())
	case e.reason == inspect.QueueTimeout:
		why = fmt.Sprintf("still queued after the queueTimeout of %v", e.queueTimeout)
	default:
		why = "still queued when the pool was stopped"
	}
	if e.attempt > 0 {
		return fmt.Sprintf("pool %q: attempt %d was given up: %s (%v)", e.pool, e.attempt, why, e.load)
	}
	return fmt.Sprintf("pool %q: %v: %s (%v)", e.pool, ErrDropped, why, e.load)
}

func (e *abandonError) Is(target error) bool {
	return target == ErrDropped && e.attempt == 0 || e.submitter != nil && target == e.submitter.Err()
}

func (e *abandonError) Unwrap() error {
	if e.submitter != nil {
		return context.Cause(e.submitter)
	}
	return e.cause
}

// givenUpError is how a task fails whose retry was given up.
type givenUpError struct {
	last error
	why  *abandonError
}

func (e *givenUpError) Error() string   { return fmt.Sprintf("%v; %v", e.last, e.why) }
func (e *givenUpError) Unwrap() []error { return []error{e.last, e.why} }

type taskTimeoutError struct {
	pool    string
	timeout time.Duration
}

func (e *taskTimeoutError) Error() string {
	return fmt.Sprintf("pool %q: the task ran past the taskTimeout of %v", e.pool, e.timeout)
}

func (e *taskTimeoutError) Unwrap() error { return context.DeadlineExceeded }

// timeoutIn returns the TaskTimeout that is the cause of an attempt's cancellation, or 0.
func timeoutIn(cause error) time.Duration {
	if own, ok := cause.(*taskTimeoutError); ok { //nolint:errorlint // only the pool's own cause counts
		return own.timeout
	}
	return 0
}

// manyErrors is like the result of errors.Join, but its text stays short.
type manyErrors struct{ all []error }

const errorsShown = 10

func joinErrors(all []error) error {
	if len(all) == 0 {
		return nil
	}
	return &manyErrors{all}
}

func (e *manyErrors) Unwrap() []error { return e.all }

func (e *manyErrors) Error() string {
	var lines []string
	for _, err := range e.all[:min(len(e.all), errorsShown)] {
		lines = append(lines, err.Error())
	}
	if len(e.all) > errorsShown {
		lines = append(lines, fmt.Sprintf("and %d more, %d failures in all", len(e.all)-errorsShown, len(e.all)))
	}
	return strings.Join(lines, "\n")
}

func (p *Pool) nilArgument(ctx context.Context) error {
	switch {
	case p == nil:
		return errors.New("executor: the pool is nil")
	case ctx == nil:
		return fmt.Errorf("pool %q: the context is nil", p.name)
	default:
		return fmt.Errorf("pool %q: the task is a nil function", p.name)
	}
}

package executor

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/poolhouse/poolhouse/internal/chans"
	"github.com/poolhouse/poolhouse/internal/ctxchain"
)

// A future or a group is tied to its submitter's context, and is cancelled when that
// ends. This file makes the two exceptions: a context that a server will recycle must
// not be watched, and the end of a task's context at its return cancels nothing.

// errReturned is the cause with which a task's context ends when the task has returned.
var errReturned = fmt.Errorf("%w: the task has returned", context.Canceled)

// tieFor returns the context to tie to in place of ctx. If that is a [*relay], it has the
// deadline that deadlineOf finds, and must be released.
func (p *Pool) tieFor(ctx context.Context, deadlineOf func(context.Context) (time.Time, bool)) context.Context {
	if task := enclosingTask(ctx); task != nil && task.endsAtReturn() && ctx.Done() != nil && ctxchain.BaseOf(ctx) != ctxchain.Recycled {
		r := &relay{pool: p}
		r.link.deadline, r.link.hasDeadline = deadlineOf(ctx)
		r.start(ctx, task.attempt)
		return r
	}
	return ctxchain.Detach(ctx)
}

func (a *attempt) endsAtReturn() bool { return a.Context != a.runner.pool.life.ctx }

// chosenDeadline is ctx.Deadline without the TaskTimeout of ctx's task, or of a task that
// it is tied to.
func chosenDeadline(ctx context.Context) (time.Time, bool) {
	for {
		deadline, ok := ctx.Deadline()
		if !ok {
			return deadline, false
		}
		task := enclosingTask(ctx)
		if task == nil {
			return deadline, true
		}
		if tasks, _ := task.Deadline(); !tasks.Equal(deadline) {
			return deadline, true
		}
		if task.extras == nil || task.extras.promise == nil || !task.extras.promise.ctx.tied() {
			return time.Time{}, false
		}
		ctx = task.extras.promise.ctx.submitter
	}
}

// relay is a context that ends as a task's does. If that ends only because the task has
// returned, the relay lets go of it, and goes on until its own deadline.
type relay struct {
	context.Context // a child of link
	cancel          context.CancelCauseFunc
	done            <-chan struct{}
	pool            *Pool
	link            link

	mu   sync.Mutex
	stop func() // ends the watch of the link's source; nil once the relay is released
}

// relaySource is the context that a relay follows.
type relaySource struct {
	context.Context
	done <-chan struct{}
	task *attempt // nil once that has returned
}

func (r *relay) start(from context.Context, task *attempt) {
	r.mu.Lock()
	r.follow(from, task, func() {})
	r.Context, r.cancel = context.WithCancelCause(&r.link)
	r.done = r.Done()
	r.mu.Unlock()
	r.catchUp()
}

func (r *relay) follow(source context.Context, task *attempt, release func()) {
	r.link.source.Store(&relaySource{source, source.Done(), task})
	stop := context.AfterFunc(source, r.catchUp)
	r.stop = func() { stop(); release() }
}

// catchUp acts on the end of the source. A goroutine is started to do so, but whoever
// is about to look at the relay need not wait for that.
func (r *relay) catchUp() {
	if !chans.IsClosed(r.link.source.Load().done) {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	switch source := r.link.source.Load(); {
	case r.stop == nil || !chans.IsClosed(source.done):
	case source.task == nil || !errors.Is(context.Cause(source.Context), errReturned):
		r.link.end()
	default:
		rest, release := context.WithoutCancel(orBackground(r.pool.valuesOf(source.Context))), context.CancelFunc(func() {})
		if r.link.hasDeadline {
			rest, release = context.WithDeadline(rest, r.link.deadline)
		}
		r.follow(rest, nil, release)
	}
}

// ended is what can be told under a lock. Until catchUp, it misses a cancellation that the
// task made itself before it returned.
func (r *relay) ended() bool {
	source := r.link.source.Load()
	return chans.IsClosed(r.done) || chans.IsClosed(source.done) && (source.task == nil || !source.task.returned.Load())
}

func (r *relay) Err() error {
	r.catchUp()
	return r.Context.Err()
}

func (r *relay) release() {
	r.catchUp()
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stop != nil {
		r.cancel(errReturned)
		r.stop()
		r.stop = nil
	}
}

// link is a parent that ends its one child on demand, with the error and the cause of its
// source. A CancelCauseFunc could not, since its error is always context.Canceled.
type link struct {
	source      atomic.Pointer[relaySource]
	deadline    time.Time
	hasDeadline bool
	end         func()
}

var neverClosed = make(chan struct{})

func (l *link) Deadline() (time.Time, bool) { return l.deadline, l.hasDeadline }
func (l *link) Done() <-chan struct{}       { return neverClosed }
func (l *link) Err() error                  { return l.source.Load().Err() }
func (l *link) Value(key any) any           { return l.source.Load().Value(key) }

// AfterFunc is how package context gives a parent the means to end its child.
func (l *link) AfterFunc(end func()) (stop func() bool) {
	l.end = end
	return func() bool { return true }
}

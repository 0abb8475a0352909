package executor

import (
	"context"

	"github.com/poolhouse/poolhouse/executor/internal/queue"
)

// WorkerName returns the name of the worker that runs ctx's task, such as
// "email-3". It is empty outside a task. A task run by its caller has the
// caller's worker name, if any.
func WorkerName(ctx context.Context) string {
	if task := enclosingTask(ctx); task != nil {
		return task.runner.worker
	}
	return ""
}

// PoolName returns the name of the pool that ctx's task was submitted to. It
// is empty outside a task.
func PoolName(ctx context.Context) string {
	if task := enclosingTask(ctx); task != nil {
		return task.runner.pool.name
	}
	return ""
}

// Attempt returns which attempt of its task ctx belongs to, counted from 1. In an
// error handler that is the last attempt. It is 0 outside a task.
func Attempt(ctx context.Context) int {
	if task := enclosingTask(ctx); task != nil {
		return task.number
	}
	return 0
}

// Stopping returns a channel that closes, for good, when a drain or shutdown
// of the task's pool begins, so that a long loop can end early and cleanly.
// Outside a task it returns nil, which never becomes ready.
func Stopping(ctx context.Context) <-chan struct{} {
	if task := enclosingTask(ctx); task != nil {
		return task.stopping()
	}
	return nil
}

// taskContext is the context that a task gets. It takes its values from the
// submitter's context, and everything else from the attempt.
type taskContext struct {
	*attempt
	values context.Context // may be nil
}

// attempt is the pool's part of a task's context. The first attempts of a worker's
// tasks share one, unless they have a ticket or a time-out.
type attempt struct {
	context.Context // for the cancellation and the deadline
	runner          *runnerInfo
	ticket          *ticket
	number          int
	due             instant
}

// runnerInfo is what a task's context shows of the goroutine that runs the task.
type runnerInfo struct {
	pool   *Pool
	worker string
	labels context.Context // holds the pprof labels and nothing else
	outer  *taskContext    // the caller's own task, when a task runs on its caller
}

// attemptContext is a taskContext and its attempt in one allocation.
type attemptContext struct {
	ctx     taskContext
	attempt attempt
}

func (a *attemptContext) set(cancellation context.Context, runner *runnerInfo, j *job) *taskContext {
	a.attempt = attempt{Context: cancellation, runner: runner, ticket: j.Ticket, number: j.Ticket.attempt()}
	if j.Ticket != nil {
		a.attempt.due = j.Ticket.due
	}
	a.ctx = taskContext{&a.attempt, j.Values}
	return &a.ctx
}

// handlerContext is a context for j's handlers, which is never cancelled.
// context.WithoutCancel would add a wrapper each time that a handler resubmits.
func handlerContext(runner *runnerInfo, j *job) *taskContext {
	return new(attemptContext).set(context.Background(), runner, j)
}

type taskContextKey struct{}

func (c *taskContext) Value(key any) any {
	if key == (taskContextKey{}) {
		return c
	}
	// The pool's context knows one key: the private one by which package context
	// finds a cancellation. Sent to the submitter's context, it would give the
	// wrong Cause and cost every derived context a goroutine.
	if c.runner.pool.life.ctx.Value(key) != nil {
		return c.Context.Value(key)
	}
	if labels := c.runner.labels.Value(key); labels != nil || c.values == nil {
		return labels
	}
	return c.values.Value(key)
}

// String keeps fmt from reading the pool's fields without its locks.
func (c *taskContext) String() string { return "executor.Task(" + c.runner.pool.name + ")" }

func enclosingTask(ctx context.Context) *taskContext {
	if ctx == nil {
		return nil
	}
	task, _ := ctx.Value(taskContextKey{}).(*taskContext)
	return task
}

func (c *taskContext) stopping() <-chan struct{} {
	if s := c.ticket.submission(); s != nil && s.stopping != nil {
		return s.stopping
	}
	return c.runner.pool.life.stopping
}

// The methods below work on a nil context too, which is in no task.

// holds reports whether e is c's task, or a task that runs c's task as its caller.
func (c *taskContext) holds(e *queue.Entry[ticket]) bool {
	for ; c != nil && e != nil; c = c.runner.outer {
		if c.ticket.hasKey() && c.ticket.entry == e {
			return !e.Queued()
		}
	}
	return false
}

// occupies reports whether a task of p cannot go on while c's task waits.
func (c *taskContext) occupies(p *Pool) bool { return c.occupiedPools(nil).has(p) }

// occupiedPools lists the pools that c's task occupies, other than except.
func (c *taskContext) occupiedPools(except *Pool) (pools *poolChain) {
	add := func(p *Pool) {
		if p != except && !pools.has(p) {
			pools = &poolChain{p, pools}
		}
	}
	for ; c != nil; c = c.runner.outer {
		add(c.runner.pool)
		if j := c.ticket.joiner(); j != nil {
			for link := j.awaitedBy; link != nil; link = link.next {
				add(link.pool)
			}
		}
	}
	return pools
}

// poolChain is a small set of pools. Nil is the empty one.
type poolChain struct {
	pool *Pool
	next *poolChain
}

func (c *poolChain) has(p *Pool) bool { return c != nil && (c.pool == p || c.next.has(p)) }

package executor

import (
	"context"
	"reflect"
)

// WorkerName returns the name of the worker that runs ctx's task, such as
// "email-3". It is empty outside a task. A task run by its caller has the
// caller's worker name, if any.
func WorkerName(ctx context.Context) string {
	if task := enclosingTask(ctx); task != nil {
		return task.host.worker
	}
	return ""
}

// PoolName returns the name of the pool that ctx's task was submitted to. It
// is empty outside a task.
func PoolName(ctx context.Context) string {
	if task := enclosingTask(ctx); task != nil {
		return task.host.pool.name
	}
	return ""
}

// Stopping returns a channel that closes, for good, when a drain or shutdown
// of the task's pool begins, so that a long loop can end early and cleanly.
// Outside a task it returns nil, which never becomes ready.
func Stopping(ctx context.Context) <-chan struct{} {
	if task := enclosingTask(ctx); task != nil {
		return task.host.pool.stopping
	}
	return nil
}

// taskContext takes its cancellation from one context and its values from another.
type taskContext struct {
	*frame
	values context.Context // the submitter's; may be nil
}

// frame is the pool's part of a task's context. The tasks of a worker that
// differ only in their values share one.
type frame struct {
	context.Context // cancellation and deadline
	host            *host
	ticket          *ticket
}

// ownContext is a taskContext and its frame in one allocation.
type ownContext struct {
	ctx   taskContext
	frame frame
}

func (o *ownContext) set(cancellation, values context.Context, h *host, t *ticket) *taskContext {
	o.frame.Context, o.frame.host, o.frame.ticket = cancellation, h, t
	o.ctx.frame, o.ctx.values = &o.frame, values
	return &o.ctx
}

// handlerContext is a context for j's handlers, which is never cancelled.
// context.WithoutCancel would add a wrapper with each retry from a handler.
func handlerContext(h *host, j *job) *taskContext {
	return new(ownContext).set(context.Background(), j.values, h, j.ticket)
}

// host is the goroutine that runs a task, as the task's context shows it.
type host struct {
	pool   *Pool
	worker string
	labels context.Context // holds the pprof labels and nothing else
	outer  *taskContext    // the caller's own task, when a task runs on its caller
}

type taskContextKey struct{}

func (c *taskContext) Value(key any) any {
	if key == (taskContextKey{}) {
		return c
	}
	// The pool's context knows one key: the private one by which package context
	// finds a cancellation. Sent to the submitter's context, it would give the
	// wrong Cause and cost every derived context a goroutine.
	if c.host.pool.ctx.Value(key) != nil {
		return c.Context.Value(key)
	}
	if labels := c.host.labels.Value(key); labels != nil || c.values == nil {
		return labels
	}
	return c.values.Value(key)
}

// String keeps fmt from reading the pool's fields without its locks.
func (c *taskContext) String() string { return "executor.Task(" + c.host.pool.name + ")" }

func enclosingTask(ctx context.Context) *taskContext {
	if ctx == nil {
		return nil
	}
	task, _ := ctx.Value(taskContextKey{}).(*taskContext)
	return task
}

// valuesOf returns the least that has the user's values in ctx, or nil for
// none. Shedding our own wrapper keeps a task that resubmits itself from
// growing a chain of them.
func valuesOf(ctx context.Context) context.Context {
	if ctx == context.Background() {
		return nil
	}
	if task := asTaskContext(ctx); task != nil {
		return task.values
	}
	return ctx
}

var withoutCancelType = reflect.TypeOf(context.WithoutCancel(context.Background()))

// asTaskContext returns nil unless ctx is a task's context, as it came or
// through context.WithoutCancel.
func asTaskContext(ctx context.Context) *taskContext {
	task, _ := ctx.(*taskContext)
	if reflect.TypeOf(ctx) == withoutCancelType { // spares all others the search
		if task = enclosingTask(ctx); task != nil && ctx != context.WithoutCancel(task) {
			return nil
		}
	}
	return task
}

// identical is == for the contexts that are pointers. On others == may panic.
func identical(a, b context.Context) bool {
	return reflect.TypeOf(a).Kind() == reflect.Pointer && a == b
}

// holds reports whether t is c's task, or one that is running c's task as its caller.
func (c *taskContext) holds(t *ticket) bool {
	for ; c != nil; c = c.host.outer {
		if c.ticket == t {
			return true
		}
	}
	return false
}

// occupies reports whether c's task keeps a worker of p from other work.
func (c *taskContext) occupies(p *Pool) bool {
	for ; c != nil; c = c.host.outer {
		if c.host.pool == p {
			return true
		}
	}
	return false
}

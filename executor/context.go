package executor

import (
	"context"
	"fmt"
	"math"
	"reflect"
	"sync/atomic"

	"github.com/poolhouse/poolhouse/executor/internal/queue"
	"github.com/poolhouse/poolhouse/internal/ctxchain"
	"github.com/poolhouse/poolhouse/internal/inside"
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
		return int(task.number)
	}
	return 0
}

// Stopping returns a channel that closes, for good, when the application begins to
// stop or the task's pool to shut down, so that a long loop can end early and cleanly.
// Outside a task it returns nil, which never becomes ready.
func Stopping(ctx context.Context) <-chan struct{} {
	if task := enclosingTask(ctx); task != nil {
		return task.runner.pool.life.stopping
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
// tasks share one, unless they have extras or a time-out.
type attempt struct {
	context.Context // for the cancellation and the deadline
	runner          *runnerInfo
	extras          *extras
	number          int32
	returned        atomic.Bool // it has returned with its context live; unused unless endsAtReturn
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
	a.attempt.Context, a.attempt.runner, a.attempt.extras = cancellation, runner, j.Extras
	a.attempt.number = int32(min(j.Extras.attempt(), math.MaxInt32))
	a.ctx = taskContext{&a.attempt, j.Values}
	return &a.ctx
}

// handlerContext is a context for j's handlers, which is never cancelled.
// context.WithoutCancel would add a wrapper each time that a handler resubmits.
func handlerContext(runner *runnerInfo, j *job) *taskContext {
	return new(attemptContext).set(context.Background(), runner, j)
}

func (c *taskContext) Value(key any) any {
	switch key.(type) {
	case inside.TaskKey:
		return c
	case inside.DueKey:
		if c.extras == nil || c.extras.due == 0 {
			return nil
		}
		return c.runner.pool.timeOf(c.extras.due)
	case inside.CurrentKey:
		if current := c.OwnCurrent(); current != nil {
			return current
		} else if !c.extras.awaited() { // only a future or a group is part of its submitter's work
			return nil
		}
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

// OwnCurrent is for [inside.CurrentOf].
func (c *taskContext) OwnCurrent() inside.Current {
	if s := c.extras.submission(); s != nil {
		return s.current
	}
	return nil
}

// String keeps fmt from reading the pool's fields without its locks.
func (c *taskContext) String() string { return "executor.Task(" + c.runner.pool.name + ")" }

func enclosingTask(ctx context.Context) *taskContext {
	if ctx == nil {
		return nil
	}
	task, _ := ctx.Value(inside.TaskKey{}).(*taskContext)
	return task
}

// The methods below work on a nil context too, which is in no task.

// holds reports whether e is c's task, or a task that runs c's task as its caller.
func (c *taskContext) holds(e *queue.Entry[extras]) bool {
	for ; c != nil && e != nil; c = c.runner.outer {
		if c.extras.hasKey() && c.extras.entry == e {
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
		if set := c.extras.joinSet(); set != nil {
			for link := set.awaitedBy; link != nil; link = link.next {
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

// A task keeps its submitter's context for the values in it. When a task resubmits
// itself, that must not grow a chain of contexts, one link for each hop.

// longChain is the number of hops after which the pool warns of such a chain.
const longChain = 1000

// SubmitterValues implements [ctxchain.Task].
func (c *taskContext) SubmitterValues() context.Context { return c.values }

// valuesOf returns a context that has the user's values in ctx and is safe to keep, or
// nil if there are none. If ctx is a task's context, that is the task's own submitter's.
func (p *Pool) valuesOf(ctx context.Context) context.Context {
	if ctx == context.Background() {
		return nil
	}
	if task, ok := ctx.(*taskContext); ok {
		return task.values
	}
	switch ctxchain.BaseOf(ctx) {
	case ctxchain.Ordinary:
		return ctx
	case ctxchain.Recycled:
		return ctxchain.CopyValues(ctx)
	}
	if flat := ctxchain.Flatten(ctx); flat != nil {
		return flat
	}
	task := enclosingTask(ctx)
	if task == nil {
		return ctx
	}
	// The user has wrapped a task's context in a type of their own, which only they could shed.
	next := &hop{Context: ctx, count: 1 + hopsIn(task.values), registry: ctx.Value(inside.RegistryKey{})}
	if next.count > longChain {
		p.log.warnOfLongChain(ctx)
	}
	return next
}

// hopsIn returns the length of the chain in a task's values.
func hopsIn(values context.Context) (count int) {
	for task := enclosingTask(values); task != nil; task = enclosingTask(values) {
		if marked, ok := values.(*hop); ok {
			return count + marked.count
		}
		count, values = count+1, task.values
	}
	return count
}

// hop marks a link in a chain of contexts. It answers the question that package
// async asks at each submission, which would otherwise go down the whole chain.
type hop struct {
	context.Context
	count    int
	registry any // as Value returns it
}

func (h *hop) Value(key any) any {
	if key == (inside.RegistryKey{}) {
		return h.registry
	}
	return h.Context.Value(key)
}

func (h *hooks) filteredValuesOf(ctx context.Context) (context.Context, error) {
	p := h.pool
	if task := enclosingTask(ctx); task != nil && isUnchanged(ctx, task) {
		if task.runner.pool == p {
			return task.values, nil // filtered already, and each pass may add a wrapper
		}
		// A filter that wraps the task's context would keep valuesOf from shedding it.
		ctx = orBackground(task.values)
	}
	for _, filter := range h.filters {
		if err := try(func() { ctx = filter(ctx) }); err != nil {
			return nil, fmt.Errorf("pool %q: context filter: %w", p.name, err)
		}
		if ctx == nil {
			return nil, fmt.Errorf("pool %q: the context filter returned nil", p.name)
		}
	}
	return p.valuesOf(ctx), nil
}

// isUnchanged reports whether ctx is the task's context, as it came or through
// context.WithoutCancel.
func isUnchanged(ctx context.Context, task *taskContext) bool {
	return ctx == context.Context(task) || ctx == context.WithoutCancel(task)
}

// identical is == for the contexts that are pointers. On others == may panic.
func identical(a, b context.Context) bool {
	return reflect.TypeOf(a).Kind() == reflect.Pointer && a == b
}

func orBackground(values context.Context) context.Context {
	if values == nil {
		return context.Background()
	}
	return values
}

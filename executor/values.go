package executor

import (
	"context"
	"fmt"
	"math/rand/v2"
	"reflect"

	"github.com/poolhouse/poolhouse/internal/inspect"
)

// A task keeps its submitter's context for the values in it. When a task resubmits
// itself, that must not grow a chain of contexts, one link for each hop.

// longChain is the number of hops after which the pool warns of such a chain.
const longChain = 1000

// valuesOf returns a context that has the user's values in ctx, or nil if there are
// none. If ctx is a task's context, that is the task's own submitter's context.
func (p *Pool) valuesOf(ctx context.Context) context.Context {
	if ctx == context.Background() {
		return nil
	}
	if task, ok := ctx.(*taskContext); ok {
		return task.values
	}
	// Searching every context for a task's would cost a tenth of a submission. So until
	// the pool has seen a chain, it searches one context in 16.
	if !p.seenChain.Load() && reflect.TypeOf(ctx) != withoutCancelType && rand.Uint32()%16 != 0 {
		return ctx
	}
	task := enclosingTask(ctx)
	switch {
	case task == nil:
		return ctx
	case isUnchanged(ctx, task):
		return task.values
	case !p.seenChain.Load():
		p.seenChain.Store(true)
	}
	// The user has wrapped a task's context, and only they could shed the wrapper.
	next := &hop{Context: ctx, count: 1 + hopsIn(task.values), registry: ctx.Value(inspect.RegistryKey{})}
	if next.count > longChain {
		p.log.warnOfLongChain(ctx)
	}
	return next
}

var withoutCancelType = reflect.TypeOf(context.WithoutCancel(context.Background()))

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
	if key == (inspect.RegistryKey{}) {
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

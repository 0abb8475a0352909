package executor

import (
	"context"
	"fmt"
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
	task := enclosingTask(ctx)
	switch {
	case task == nil:
		return ctx
	case isUnchanged(ctx, task):
		return task.values
	}
	// The user has wrapped a task's context, and only they could shed the wrapper.
	next := &hop{Context: ctx, count: 1, registry: ctx.Value(inspect.RegistryKey{})}
	if last, ok := task.values.(*hop); ok {
		next.count += last.count
	}
	if next.count > longChain {
		p.log.warnOfLongChain(ctx)
	}
	return next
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

// Package async runs functions on pools by name, as Spring's @Async does.
//
//	err := async.Run("email", func() { /* ... */ })
//
// The pools come from the registry given to [Bind], which the fx module calls.
// The name "" means the configured default pool. An error means that the
// function will never run; since callers often ignore it, it is also logged,
// rate-limited. Unit tests get pools from package asynctest.
package async

import (
	"context"
	"errors"
	"fmt"

	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/binding"
	"github.com/poolhouse/poolhouse/internal/inside"
	"github.com/poolhouse/poolhouse/registry"
)

// Func is any function that [Run] takes. A named function type needs a
// conversion to one of these.
type Func interface {
	func() | func() error | func(context.Context) | func(context.Context) error
}

// Run is [RunContext] with no context values to pass on.
func Run[F Func](pool string, fn F, opts ...executor.TaskOption) error {
	return execute(context.Background(), binding.Global.Load(), pool, asTask(fn), opts)
}

// RunContext runs fn on the named pool, as [executor.Pool.Execute] does: fn
// sees ctx's values, but is not cancelled with it. A function cannot be stored,
// so on a durable pool it runs in memory, and the first one causes a warning.
func RunContext[F Func](ctx context.Context, pool string, fn F, opts ...executor.TaskOption) error {
	return execute(ctx, binding.Find(ctx), pool, asTask(fn), opts)
}

// Call runs fn on the named pool and returns its future, as [executor.Submit]
// does: when ctx ends, fn is cancelled.
func Call[T any](ctx context.Context, pool string, fn func(context.Context) (T, error), opts ...executor.TaskOption) (*executor.Future[T], error) {
	pools := binding.Find(ctx)
	p, err := find(ctx, pools, pool)
	if err != nil {
		return nil, err
	}
	future, err := executor.Submit(ctx, p, fn, opts...)
	if err != nil {
		logUnlessPoolDid(ctx, pools, pool, err)
	}
	return future, err
}

func execute(ctx context.Context, pools *registry.Registry, pool string, task executor.Task, opts []executor.TaskOption) error {
	if pools == nil {
		return binding.Refuse(fmt.Sprintf("pool %q", pool))
	}
	p, err := inside.Of(pools).GetForClosure(pool)
	if err != nil {
		inside.Of(pools).LogRefusal(ctx, pool, err)
	} else if err = p.Execute(ctx, task, opts...); err != nil {
		logUnlessPoolDid(ctx, pools, pool, err)
	}
	return err
}

func find(ctx context.Context, pools *registry.Registry, pool string) (*executor.Pool, error) {
	if pools == nil {
		return nil, binding.Refuse(fmt.Sprintf("pool %q", pool))
	}
	p, err := pools.Get(pool)
	if err != nil {
		inside.Of(pools).LogRefusal(ctx, pool, err)
	}
	return p, err
}

// logUnlessPoolDid logs a mistake in the call, such as a nil function. It skips
// the refusals that the pool has logged itself.
func logUnlessPoolDid(ctx context.Context, pools *registry.Registry, pool string, err error) {
	for _, refusal := range []error{executor.ErrRejected, executor.ErrShutdown, context.Canceled, context.DeadlineExceeded} {
		if errors.Is(err, refusal) {
			return
		}
	}
	inside.Of(pools).LogRefusal(ctx, pool, err)
}

// asTask returns nil for a nil function, which the pool then refuses.
func asTask[F Func](fn F) executor.Task {
	if fn == nil {
		return nil
	}
	switch fn := any(fn).(type) {
	case func():
		return func(context.Context) error { fn(); return nil }
	case func() error:
		return func(context.Context) error { return fn() }
	case func(context.Context):
		return func(ctx context.Context) error { fn(ctx); return nil }
	default:
		return fn.(executor.Task)
	}
}

package async

import (
	"context"
	"iter"

	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/binding"
)

// NewGroup returns a group of tasks on the named pool, as [executor.NewGroup] does.
// If there is no such pool, the group runs nothing and its Wait returns the reason.
func NewGroup(ctx context.Context, pool string) *executor.Group {
	p, err := find(ctx, binding.Find(ctx), pool)
	if err != nil {
		failed, fail := context.WithCancelCause(context.Background())
		fail(err)
		return executor.NewGroup(failed, nil)
	}
	return executor.NewGroup(ctx, p)
}

// ForEach calls fn for each item on the named pool, as [executor.ForEach] does: it
// waits for room, stops at the first error, and returns when every call has.
func ForEach[T any](ctx context.Context, pool string, items iter.Seq[T], fn func(context.Context, T) error) error {
	p, err := find(ctx, binding.Find(ctx), pool)
	if err != nil {
		return err
	}
	return executor.ForEach(ctx, p, items, fn)
}

// Map calls fn for each item on the named pool, and yields the results in the
// items' order, as [executor.Map] does. If there is no such pool when the loop
// begins, it yields only that error.
func Map[T, R any](ctx context.Context, pool string, items iter.Seq[T], fn func(context.Context, T) (R, error)) iter.Seq2[R, error] {
	return func(yield func(R, error) bool) {
		p, err := find(ctx, binding.Find(ctx), pool)
		if err != nil {
			var none R
			yield(none, err)
			return
		}
		executor.Map(ctx, p, items, fn)(yield)
	}
}

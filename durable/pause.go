package durable

import (
	"context"
	"fmt"

	"github.com/poolhouse/poolhouse/internal/inside"
)

// Pause keeps every replica from starting the pool's stored tasks, within two seconds and until
// [Resume], however often they restart. Running tasks and closures go on, and storing works.
// It finds the registry as [Task.Run] does.
//
// It is apart from a process's own pause, by the key paused or [executor.Pool.Pause]: lifting either
// leaves the other. A pool that is not durable is held in this process alone, closures included.
func Pause(ctx context.Context, pool string) error { return setPaused(ctx, "pause", pool, true) }

// Resume undoes [Pause], however often and wherever that was called.
func Resume(ctx context.Context, pool string) error { return setPaused(ctx, "resume", pool, false) }

func setPaused(ctx context.Context, verb, pool string, paused bool) error {
	ctx, store, err := findStore(ctx)
	if err == nil {
		err = store.setPaused(ctx, store.orDefault(pool), paused)
	}
	if err != nil {
		return fmt.Errorf("durable: cannot %s pool %q: %w", verb, pool, err)
	}
	return nil
}

func (s *source) setPaused(ctx context.Context, name string, paused bool) error {
	pool, err := s.pools.Get(name)
	switch r := s.replica.Load(); {
	case err != nil:
		return err
	case !s.isDurable(name):
		inside.Of(pool).PauseForAll(paused)
		return nil
	case r == nil:
		return errNotOpen
	default:
		return r.SetPaused(ctx, name, paused)
	}
}

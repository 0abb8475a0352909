package async

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/poolhouse/poolhouse/internal/throttle"
	"github.com/poolhouse/poolhouse/registry"
)

// ErrNoRegistry means that a function was submitted while no registry was bound:
// under fx, before the module started or after it stopped. With no registry to
// log it, it goes to [slog.Default].
var ErrNoRegistry = errors.New("no registry is bound")

var bound atomic.Pointer[registry.Registry]

// Bind makes pools the registry of the whole process, until unbind is called.
// It fails if one is bound already.
func Bind(pools *registry.Registry) (unbind func(), err error) {
	if pools == nil {
		return nil, errors.New("async: Bind was given a nil registry")
	}
	if !bound.CompareAndSwap(nil, pools) {
		return nil, errors.New("async: a registry is already bound; " +
			"to run several in one process, use lifecycle.WithoutGlobal and async.WithRegistry")
	}
	return sync.OnceFunc(func() { bound.Store(nil) }), nil
}

type registryKey struct{}

// WithRegistry returns a context with which [RunContext] and [Call] use pools
// rather than the bound registry, as parallel tests need. Tasks inherit it,
// unless a context filter hides it.
func WithRegistry(ctx context.Context, pools *registry.Registry) context.Context {
	if ctx == nil {
		return nil // for the submission to refuse, where there is an error to return
	}
	return context.WithValue(ctx, registryKey{}, pools)
}

func registryFor(ctx context.Context) *registry.Registry {
	if ctx != nil {
		if pools, chosen := ctx.Value(registryKey{}).(*registry.Registry); chosen {
			return pools
		}
	}
	return bound.Load()
}

// unboundRefusals has no registry's logger to use. It is closed from the start,
// because a timer shared by the process would break users' synctest bubbles.
var unboundRefusals = func() *throttle.Throttle[error] {
	refusals := throttle.New(func(count int, latest error) {
		slog.Error("tasks could not be submitted", "count", count, "error", latest)
	})
	refusals.Close()
	return refusals
}()

func refuseUnbound(pool string) error {
	err := fmt.Errorf("async: pool %q: %w: async works from the start hook of lifecycle.Module until its drain ends; "+
		"without fx call async.Bind, and in a test asynctest.Bind", pool, ErrNoRegistry)
	unboundRefusals.Add(1, err)
	return err
}

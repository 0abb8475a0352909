package async

import (
	"context"
	"errors"
	"sync"

	"github.com/poolhouse/poolhouse/internal/binding"
	"github.com/poolhouse/poolhouse/internal/inside"
	"github.com/poolhouse/poolhouse/registry"
)

// ErrNoRegistry means that a function was submitted while no registry was bound:
// under fx, before the module started or after it stopped. With no registry to
// log it, it goes to [slog.Default].
var ErrNoRegistry = binding.ErrNoRegistry

// Bind makes pools the registry of the whole process, until unbind is called.
// It fails if another is bound, unless that one has been shut down.
func Bind(pools *registry.Registry) (unbind func(), err error) {
	if pools == nil {
		return nil, errors.New("async: Bind was given a nil registry")
	}
	for {
		current := binding.Global.Load()
		if current != nil && !inside.Of(current).IsClosed() {
			return nil, errors.New("async: a registry is already bound; " +
				"to run several in one process, use lifecycle.WithoutGlobal and async.WithRegistry")
		}
		if binding.Global.CompareAndSwap(current, pools) {
			// If a later Bind has replaced pools, unbind must leave its registry alone.
			return sync.OnceFunc(func() { binding.Global.CompareAndSwap(pools, nil) }), nil
		}
	}
}

// WithRegistry returns a context with which this package's functions use pools
// rather than the bound registry, as parallel tests need. Tasks inherit it,
// unless a context filter hides it.
func WithRegistry(ctx context.Context, pools *registry.Registry) context.Context {
	if ctx == nil {
		return nil // the submission will refuse a nil context with an error
	}
	return binding.With(ctx, pools)
}

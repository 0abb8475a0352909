package async

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/poolhouse/poolhouse/internal/inspect"
	"github.com/poolhouse/poolhouse/internal/seam"
	"github.com/poolhouse/poolhouse/internal/throttle"
	"github.com/poolhouse/poolhouse/registry"
)

// ErrNoRegistry means that a function was submitted while no registry was bound:
// under fx, before the module started or after it stopped. With no registry to
// log it, it goes to [slog.Default].
var ErrNoRegistry = errors.New("no registry is bound")

var bound atomic.Pointer[registry.Registry]

func init() {
	seam.Find = func(ctx context.Context) (seam.Registry, error) {
		pools := registryFor(ctx)
		if pools == nil {
			return nil, refuseUnbound("the task cannot be submitted")
		}
		return seam.Of(pools), nil
	}
}

// Bind makes pools the registry of the whole process, until unbind is called.
// It fails if another is bound, unless that one has been shut down.
func Bind(pools *registry.Registry) (unbind func(), err error) {
	if pools == nil {
		return nil, errors.New("async: Bind was given a nil registry")
	}
	for {
		current := bound.Load()
		if current != nil && !seam.Of(current).IsClosed() {
			return nil, errors.New("async: a registry is already bound; " +
				"to run several in one process, use lifecycle.WithoutGlobal and async.WithRegistry")
		}
		if bound.CompareAndSwap(current, pools) {
			// If a later Bind has replaced pools, unbind must leave its registry alone.
			return sync.OnceFunc(func() { bound.CompareAndSwap(pools, nil) }), nil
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
	return inspect.WithRegistry(ctx, pools)
}

func registryFor(ctx context.Context) *registry.Registry {
	if ctx != nil && inspect.RegistryKeyUsed() {
		if pools, chosen := ctx.Value(inspect.RegistryKey{}).(*registry.Registry); chosen {
			return pools
		}
	}
	return bound.Load()
}

// unboundRefusals logs through slog, since there is no registry whose logger it
// could use. It is closed from the start so that it never sets a timer: a timer
// shared by the whole process would break users' synctest bubbles.
var unboundRefusals = func() *throttle.Throttle[error] {
	refusals := throttle.New(func(count int, latest error) {
		slog.Error("tasks could not be submitted", "count", count, "error", latest)
	})
	refusals.Close()
	return refusals
}()

func refuseUnbound(subject string) error {
	err := fmt.Errorf("async: %s: %w: async works from the start hook of lifecycle.Module until its drain ends; "+
		"without fx call async.Bind, and in a test asynctest.Bind", subject, ErrNoRegistry)
	unboundRefusals.Add(1, err)
	return err
}

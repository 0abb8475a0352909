// Package binding finds the registry of a submission that names only its pool. Packages
// async and durable share it.
package binding

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"

	"github.com/poolhouse/poolhouse/internal/inside"
	"github.com/poolhouse/poolhouse/internal/throttle"
	"github.com/poolhouse/poolhouse/registry"
)

// Global is the registry of the whole process, or nil.
var Global atomic.Pointer[registry.Registry]

// inContexts spares each submission the search of its context until one has been given a registry.
var inContexts atomic.Bool

// With returns a context for which [Find] returns pools.
func With(ctx context.Context, pools *registry.Registry) context.Context {
	inContexts.Store(true)
	return context.WithValue(ctx, inside.RegistryKey{}, pools)
}

// Find returns ctx's registry, or else the global one, or else nil.
func Find(ctx context.Context) *registry.Registry {
	if ctx != nil && inContexts.Load() {
		if pools, chosen := ctx.Value(inside.RegistryKey{}).(*registry.Registry); chosen {
			return pools
		}
	}
	return Global.Load()
}

// ErrNoRegistry is async.ErrNoRegistry.
var ErrNoRegistry = errors.New("no registry is bound")

// refusals logs through slog, since there is no registry whose logger it could use.
// It is closed from the start so that it never sets a timer: a timer shared by the
// whole process would break users' synctest bubbles.
var refusals = func() *throttle.Throttle[error] {
	refusals := throttle.New(func(count int, latest error) {
		slog.Error("tasks could not be submitted", "count", count, "error", latest)
	})
	refusals.Close()
	return refusals
}()

// FlushRefusals logs the refusals that are held back, for a process that is about to end.
func FlushRefusals() { refusals.Close() }

// Refuse logs and returns the error of a submission for which there is no registry.
func Refuse(subject string) error {
	err := fmt.Errorf("async: %s: %w: async works from the start hook of lifecycle.Module until its drain ends; "+
		"without fx call async.Bind, and in a test asynctest.Bind", subject, ErrNoRegistry)
	refusals.Add(1, err)
	return err
}

package registry

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/extension"
	"github.com/poolhouse/poolhouse/internal/inside"
)

// sources holds the scheduler and the durable store, and the reloads that they have
// yet to hear of.
type sources struct {
	byRole     [inside.Roles]extension.Source
	reloads    []*config.Config // oldest first
	delivering bool             // true while a goroutine passes reloads to the sources
}

// Attach adds a source. It fails if the role is taken or a drain has begun. detach is
// for a source that then fails to start.
func (r registryInside) Attach(role inside.Role, source extension.Source) (detach func(), err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.shutdown.hasBegun() {
		return nil, fmt.Errorf("a %s cannot start once the drain has begun: %w", role, executor.ErrShutdown)
	}
	if r.sources.byRole[role] != nil {
		return nil, fmt.Errorf("the registry has a %s already, and can have only one", role)
	}
	r.sources.byRole[role] = source
	return sync.OnceFunc(func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.sources.byRole[role] = nil
	}), nil
}

// Source returns the source in that role, or nil.
func (r registryInside) Source(role inside.Role) extension.Source {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.sources.byRole[role]
}

// attachedSources returns the scheduler before the store, which it uses.
func (r *Registry) attachedSources() []extension.Source {
	r.mu.Lock()
	all := r.sources.byRole
	r.mu.Unlock()
	return slices.DeleteFunc(all[:], func(source extension.Source) bool { return source == nil })
}

// deliverReloads passes the waiting reloads to the sources, one at a time and in
// order. If another goroutine is doing that already, it will pass these on too.
// Waiting for it could deadlock, because a source's logger may have called Apply.
func (r *Registry) deliverReloads() {
	for cfg := r.claimReload(); cfg != nil; cfg = r.claimReload() {
		r.deliver(cfg)
	}
}

func (r *Registry) claimReload() (cfg *config.Config) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.sources.delivering || len(r.sources.reloads) == 0 || r.shutdown.hasBegun() {
		return nil
	}
	cfg, r.sources.reloads, r.sources.delivering = r.sources.reloads[0], r.sources.reloads[1:], true
	return cfg
}

func (r *Registry) deliver(cfg *config.Config) {
	defer func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.sources.delivering = false
	}()
	for _, source := range r.attachedSources() {
		source.Apply(cfg)
	}
}

func (r *Registry) closeSources(ctx context.Context) error {
	var failures []error
	for _, source := range r.attachedSources() {
		failures = append(failures, source.Close(ctx))
	}
	return errors.Join(failures...)
}

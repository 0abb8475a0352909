package registry

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/seam"
)

// parts holds the scheduler and the durable store, and the reloads that they have
// yet to hear of.
type parts struct {
	byRole     map[seam.Role]seam.Part
	reloads    []*config.Config // oldest first
	delivering bool             // true while a goroutine passes reloads to the parts
}

func (r inspector) Attach(role seam.Role, part seam.Part) (detach func(), err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.shutdown.hasBegun() {
		return nil, fmt.Errorf("a %s cannot start once the drain has begun: %w", role, executor.ErrShutdown)
	}
	if r.parts.byRole[role] != nil {
		return nil, fmt.Errorf("the registry has a %s already, and can have only one", role)
	}
	if r.parts.byRole == nil {
		r.parts.byRole = map[seam.Role]seam.Part{}
	}
	r.parts.byRole[role] = part
	return sync.OnceFunc(func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.parts.byRole, role)
	}), nil
}

func (r inspector) Part(role seam.Role) seam.Part {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.parts.byRole[role]
}

// attachedParts returns the scheduler before the store, which it uses.
func (r *Registry) attachedParts() (attached []seam.Part) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, role := range slices.Sorted(maps.Keys(r.parts.byRole)) {
		attached = append(attached, r.parts.byRole[role])
	}
	return attached
}

// deliverReloads passes the waiting reloads to the parts, one at a time and in
// order. If another goroutine is doing that already, it will pass these on too.
// Waiting for it could deadlock, because a part's logger may have called Apply.
func (r *Registry) deliverReloads() {
	for cfg := r.claimReload(); cfg != nil; cfg = r.claimReload() {
		r.deliver(cfg)
	}
}

func (r *Registry) claimReload() (cfg *config.Config) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.parts.delivering || len(r.parts.reloads) == 0 || r.shutdown.hasBegun() {
		return nil
	}
	cfg, r.parts.reloads, r.parts.delivering = r.parts.reloads[0], r.parts.reloads[1:], true
	return cfg
}

func (r *Registry) deliver(cfg *config.Config) {
	defer func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.parts.delivering = false
	}()
	for _, part := range r.attachedParts() {
		part.Apply(cfg)
	}
}

func (r *Registry) closeParts(ctx context.Context) error {
	var failures []error
	for _, part := range r.attachedParts() {
		failures = append(failures, part.Close(ctx))
	}
	return errors.Join(failures...)
}

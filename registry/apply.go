package registry

import (
	"fmt"
	"maps"
	"slices"

	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/describe"
)

// Apply puts a new configuration in force: it changes pools as
// [executor.Pool.Reconfigure] does, adds new ones, and logs each change with
// its old and new value. If cfg has a fault, Apply returns it and changes nothing.
//
// Nothing that running code may rely on is taken away: a pool or a default
// that cfg lacks stays, and so does a pool's order, each with a warning. Once a
// drain has begun, Apply fails with [executor.ErrShutdown].
func (r *Registry) Apply(cfg *config.Config) error {
	if err := cfg.Validate(); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.drainBegan.IsZero() {
		return fmt.Errorf("the configuration cannot change once the drain has begun: %w", executor.ErrShutdown)
	}
	old := r.directory.Load()
	added, err := r.buildMissing(cfg, old.byName)
	if err != nil {
		return err
	}

	for _, m := range old.members {
		if _, kept := cfg.Pools[m.name]; !kept {
			r.log.Warn("pool is no longer configured, and keeps running until a restart", zap.String("pool", m.name))
		} else if err := r.changeLocked(m, poolConfig(cfg, m.name)); err != nil {
			return err // Validate accepts only what Reconfigure does
		}
	}
	for _, name := range slices.Sorted(maps.Keys(added)) {
		r.welcomeLocked(added[name])
	}
	maps.Copy(added, old.byName)
	r.publish(added, r.nextDefault(old.defaultName, cfg.Default))
	r.logWarningsLocked(cfg)
	return nil
}

func (r *Registry) changeLocked(m *member, next config.Pool) error {
	log := r.log.With(zap.String("pool", m.name))
	// The pool is the authority, since its user may have reconfigured it.
	current := m.config
	current.Settings = m.pool.Settings()
	if next.Order != current.Order {
		log.Warn("setting needs a restart", zap.String("setting", "order"),
			zap.Stringer("old", current.Order), zap.Stringer("new", next.Order))
		next.Order = current.Order
	}
	if next == current {
		return nil
	}
	if err := m.pool.Reconfigure(next.Settings); err != nil {
		return err
	}
	m.config = next
	m.inside.WarnIfStuck(next.StuckAfter)
	if next.Prestart {
		m.pool.Prestart()
	}
	before := describe.Settings(current)
	for i, after := range describe.Settings(next) {
		if after != before[i] {
			log.Info("setting changed", zap.String("setting", after.Key), zap.String("old", before[i].Value), zap.String("new", after.Value))
		}
	}
	return nil
}

func (r *Registry) welcomeLocked(m *member) {
	m.observeLocked(r.observers > 0)
	if m.config.Prestart {
		m.pool.Prestart()
	}
	fields := []zap.Field{zap.String("pool", m.name)}
	for _, setting := range describe.Settings(m.config) {
		fields = append(fields, zap.String(setting.Key, setting.Value))
	}
	r.log.Info("pool added", fields...)
}

func (r *Registry) nextDefault(current, next string) string {
	switch next {
	case current:
	case "":
		r.log.Warn("the default pool is no longer configured, and stays until a restart", zap.String("pool", current))
		return current
	default:
		r.log.Info("setting changed", zap.String("setting", "default"), zap.String("old", current), zap.String("new", next))
	}
	return next
}

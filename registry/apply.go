package registry

import (
	"fmt"
	"slices"

	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/seam"
)

// Apply puts a new configuration in force: it changes pools as
// [executor.Pool.Reconfigure] does, adds new ones, and logs each change with
// its old and new value. If cfg has a fault, Apply returns it and changes nothing.
// It pauses or resumes a pool only if the value of Paused has changed.
//
// Nothing that running code may rely on is taken away: a pool or a default that cfg
// lacks stays, with a warning. A change to order, durable, store, storeSchema or
// gracePeriod needs a restart, and is a warning too. Once a drain has begun, Apply
// fails with [executor.ErrShutdown].
func (r *Registry) Apply(cfg *config.Config) error {
	if err := cfg.Validate(); err != nil {
		return err
	}
	change, observers, err := r.publish(cfg)
	if err != nil {
		return err
	}
	for _, m := range change.next.members {
		before, existed := change.old.config.Pools[m.name]
		if !existed {
			for _, o := range observers {
				r.observe(o, m)
			}
		}
		pausedChanged := existed && before.Paused != change.next.config.Pools[m.name].Paused
		if _, configured := cfg.Pools[m.name]; configured {
			if err := r.reconfigure(m, pausedChanged); err != nil {
				return err // cannot happen while Validate accepts only what Reconfigure does
			}
		}
	}
	// Logging comes after the changes, so that a slow logger does not delay them.
	for _, line := range change.lines {
		r.log.Log(line.level, line.message, line.fields...)
	}
	r.logWarnings(change.next.warnings, change.old.warnings)
	r.deliverReloads()
	return nil
}

// publish makes cfg the configuration in force, and returns the observers that
// the added pools need. It plans outside the lock, and so must plan again if
// another Apply has published in the meantime.
func (r *Registry) publish(cfg *config.Config) (*reload, []*observer, error) {
	for {
		change, err := r.planReload(cfg, inspector{r}.Part(seam.SchedulerRole) != nil)
		if err != nil {
			return nil, nil, err
		}
		r.mu.Lock()
		draining := r.shutdown.hasBegun()
		published := !draining && r.directory.CompareAndSwap(change.old, change.next)
		if published {
			r.parts.reloads = append(r.parts.reloads, change.next.config)
		}
		observers := slices.Clone(r.observers)
		r.mu.Unlock()

		switch {
		case draining:
			return nil, nil, fmt.Errorf("the configuration cannot change once the drain has begun: %w", executor.ErrShutdown)
		case published:
			return change, observers, nil
		}
	}
}

// reconfigure gives a pool the configuration in force. It repeats if another Apply
// has changed that meanwhile, so that the one that published last always wins.
func (r *Registry) reconfigure(m *member, pausedChanged bool) error {
	for {
		want := r.configOf(m)
		if want.Settings != m.pool.Settings() {
			if err := m.pool.Reconfigure(want.Settings); err != nil {
				return err
			}
		}
		m.inside.WarnIfStuck(want.StuckAfter)
		switch {
		case pausedChanged && want.Paused:
			m.pool.Pause()
		case pausedChanged:
			m.pool.Resume()
		}
		if want.Prestart {
			m.pool.Prestart()
		}
		if want == r.configOf(m) {
			return nil
		}
	}
}

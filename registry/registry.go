// Package registry holds a service's pools by name. It logs for them, changes
// their settings while they run, and drains them together on shutdown.
package registry

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/describe"
	"github.com/poolhouse/poolhouse/internal/extension"
	"github.com/poolhouse/poolhouse/internal/inside"
	"github.com/poolhouse/poolhouse/internal/logging"
	"github.com/poolhouse/poolhouse/internal/throttle"
	"github.com/poolhouse/poolhouse/internal/yaml/poolkey"
)

// ErrUnknownPool means that no pool has the name. The error lists those there are.
var ErrUnknownPool = errors.New("unknown pool")

// Registry is a set of named pools. Make one with [New]. It is safe for
// concurrent use.
type Registry struct {
	door
	options   extension.Options
	log       *zap.Logger
	refusals  *throttle.Throttle[refusal]
	onRefusal func(error)
	// directory is replaced whole, under mu, so that Get takes no lock.
	directory atomic.Pointer[directory]

	// mu guards the fields below. No logger, source or pool is called under it,
	// because any of them may run the user's code.
	mu        sync.Mutex
	sources   sources
	observers []*observer
	shutdown  shutdownState
}

// directory is the pools and the configuration in force. It never changes once
// it is published.
type directory struct {
	config   *config.Config
	wanted   *config.Config     // config, but with the changes that wait for a restart
	warnings []describe.Warning // about wanted
	members  []*member          // sorted by name
	byName   map[string]*member
}

// member is a pool and what the registry knows of it.
type member struct {
	name string
	pool *executor.Pool
	// warnOfClosures is true for a durable pool until the warning has been logged.
	warnOfClosures atomic.Bool
}

// New builds the pools of cfg, and logs a warning for each setting that is legal
// but surprising. It starts no worker: see [Registry.Prestart].
func New(cfg *config.Config, options ...Option) (*Registry, error) {
	if err := cfg.Validate(); err != nil {
		return nil, err
	}
	r := new(Registry)
	r.door = inside.NewDoor(registryInside{r})
	for _, option := range options {
		r.options.Apply(extension.Option(option))
	}
	if err := checkCarried(r.options.Carried); err != nil {
		return nil, err
	}
	if r.log = r.options.Logger; r.log == nil {
		r.log = logging.Default()
	}
	r.refusals = throttle.New(r.logRefusals)

	d, err := r.newDirectory(completeCopy(cfg), nil)
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(r.options.ByPool)) {
		if d.byName[name] == nil {
			return nil, fmt.Errorf("WithOptionsFor: %w", d.unknown(name))
		}
	}
	d.wanted, d.warnings = d.config, describe.Warnings(cfg)
	d.markDefaults(d.config)
	r.directory.Store(d)
	r.logWarnings(d.warnings, nil)
	return r, nil
}

// completeCopy copies cfg, and fills in what a Config built in code may leave out.
func completeCopy(cfg *config.Config) *config.Config {
	complete := *cfg
	complete.Schedules = maps.Clone(cfg.Schedules)
	complete.Pools = make(map[string]config.Pool, len(cfg.Pools))
	for name, pool := range cfg.Pools {
		pool.Name = name
		if pool.ThreadNamePrefix == "" {
			pool.ThreadNamePrefix = name + "-"
		}
		complete.Pools[name] = pool
	}
	return &complete
}

// newDirectory builds the pools of cfg that are not among existing.
func (r *Registry) newDirectory(cfg *config.Config, existing map[string]*member) (*directory, error) {
	d := &directory{config: cfg, byName: make(map[string]*member, len(cfg.Pools))}
	for _, name := range slices.Sorted(maps.Keys(cfg.Pools)) {
		m := existing[name]
		if m == nil {
			var err error
			if m, err = r.newMember(cfg.Pools[name]); err != nil {
				return nil, err
			}
		}
		d.members, d.byName[name] = append(d.members, m), m
	}
	return d, nil
}

func (r *Registry) newMember(cfg config.Pool) (*member, error) {
	logger := []executor.Option{executor.WithLogger(logging.ForPool(r.log, r.options.LogFields...))}
	pool, err := executor.New(cfg.Settings, slices.Concat(logger, r.options.AllPools, r.options.ByPool[cfg.Name])...)
	if err != nil {
		return nil, err
	}
	m := &member{name: cfg.Name, pool: pool}
	m.warnOfClosures.Store(cfg.Durable)
	inside.Of(pool).WarnIfStuck(cfg.StuckAfter)
	if cfg.Paused {
		pool.Pause()
	}
	return m, nil
}

func (r *Registry) members() []*member { return r.directory.Load().members }

// configOf returns the pool's configuration that is in force.
func (r *Registry) configOf(m *member) config.Pool { return r.directory.Load().config.Pools[m.name] }

// logWarnings leaves out the warnings that the previous configuration had too.
func (r *Registry) logWarnings(warnings, previous []describe.Warning) {
	for _, warning := range warnings {
		switch {
		case slices.Contains(previous, warning):
		case warning.Pool == "":
			r.log.Warn(warning.Message)
		default:
			r.log.Warn(warning.Message, zap.String("pool", warning.Pool))
		}
	}
}

// Get returns the pool with that name, or the configured default for "". Any
// other name is [ErrUnknownPool], never a fallback.
func (r *Registry) Get(name string) (*executor.Pool, error) {
	d := r.directory.Load()
	if m := d.find(name); m != nil {
		return m.pool, nil
	}
	if name == "" {
		return nil, fmt.Errorf("executors.default is not set: %w", d.unknown(name))
	}
	return nil, d.unknown(name)
}

// Names returns the pools' names, sorted.
func (r *Registry) Names() []string { return r.directory.Load().names() }

// Prestart starts the core workers of the pools configured with prestart. The fx
// module calls it when the application starts; without fx, call it after [New].
func (r *Registry) Prestart() {
	for _, m := range r.members() {
		r.prestart(m)
	}
}

func (r *Registry) prestart(m *member) {
	if r.configOf(m).Prestart {
		m.pool.Prestart()
	}
}

// markDefaults tells the pools of cfg which of their settings nobody chose.
func (d *directory) markDefaults(cfg *config.Config) {
	for name, pool := range cfg.Pools {
		if !inside.Of(cfg).IsDerived(pool, poolkey.MaxBackoff) {
			pool.Retry.MaxBackoff = 0
		}
		if m := d.byName[name]; m != nil {
			inside.Of(m.pool).SetDefaultMaxBackoff(pool.Retry.MaxBackoff)
		}
	}
}

// find returns nil if there is no such pool.
func (d *directory) find(name string) *member {
	if name == "" {
		name = d.config.Default
	}
	return d.byName[name]
}

func (d *directory) names() []string {
	names := make([]string, len(d.members))
	for i, m := range d.members {
		names[i] = m.name
	}
	return names
}

func (d *directory) unknown(name string) error {
	return fmt.Errorf("%w %q; the pools are %s", ErrUnknownPool, name, strings.Join(d.names(), ", "))
}

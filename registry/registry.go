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
	"time"

	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/describe"
	"github.com/poolhouse/poolhouse/internal/inspect"
	"github.com/poolhouse/poolhouse/internal/logging"
	"github.com/poolhouse/poolhouse/internal/throttle"
)

// ErrUnknownPool means that no pool has the name. The error lists those there are.
var ErrUnknownPool = errors.New("unknown pool")

// Registry is a set of named pools. Make one with [New]. It is safe for
// concurrent use.
type Registry struct {
	options  options
	log      *zap.Logger
	refusals *throttle.Throttle[refusal]
	// directory is replaced whole, under mu, so that Get takes no lock.
	directory atomic.Pointer[directory]

	mu         sync.Mutex
	warned     []describe.Warning
	observers  int
	drainBegan time.Time // zero until the first Drain; from then on no setting changes
	cutLogged  bool
}

// directory never changes once it is published.
type directory struct {
	members     []*member // sorted by name
	byName      map[string]*member
	defaultName string
}

// member is a pool and what the registry knows of it.
type member struct {
	name   string
	pool   *executor.Pool
	inside inspect.Pool

	// Guarded by Registry.mu.
	config         config.Pool
	stopObserving  func()
	rejectedBefore uint64 // Stats.Rejected when the drain began
	loss           *loss  // set when a drain gives up on the pool
}

// New builds the pools of cfg, and logs a warning for each setting that is legal
// but surprising. It starts no worker: see [Registry.Prestart].
func New(cfg *config.Config, options ...Option) (*Registry, error) {
	if err := cfg.Validate(); err != nil {
		return nil, err
	}
	r := &Registry{}
	for _, option := range options {
		if option.apply != nil {
			option.apply(&r.options)
		}
	}
	if r.log = r.options.logger; r.log == nil {
		r.log = logging.Default()
	}
	r.refusals = throttle.New(r.logRefusals)

	members, err := r.buildMissing(cfg, nil)
	if err != nil {
		return nil, err
	}
	r.publish(members, cfg.Default)
	for _, name := range slices.Sorted(maps.Keys(r.options.byPool)) {
		if members[name] == nil {
			return nil, fmt.Errorf("WithOptionsFor: %w", r.directory.Load().unknown(name))
		}
	}
	r.logWarningsLocked(cfg)
	return r, nil
}

// buildMissing builds the pools of cfg that are not among existing.
func (r *Registry) buildMissing(cfg *config.Config, existing map[string]*member) (map[string]*member, error) {
	built := map[string]*member{}
	for name := range cfg.Pools {
		if existing[name] != nil {
			continue
		}
		settings := poolConfig(cfg, name)
		logger := []executor.Option{executor.WithLogger(logging.ForPool(r.log))}
		pool, err := executor.New(settings.Settings, slices.Concat(logger, r.options.allPools, r.options.byPool[name])...)
		if err != nil {
			return nil, err
		}
		m := &member{name: name, pool: pool, inside: inspect.Of(pool), config: settings}
		m.inside.WarnIfStuck(settings.StuckAfter)
		built[name] = m
	}
	return built, nil
}

// poolConfig fills in what a Config built in code may leave out.
func poolConfig(cfg *config.Config, name string) config.Pool {
	pool := cfg.Pools[name]
	pool.Name = name
	if pool.ThreadNamePrefix == "" {
		pool.ThreadNamePrefix = name + "-"
	}
	return pool
}

func (r *Registry) publish(byName map[string]*member, defaultName string) {
	members := slices.SortedFunc(maps.Values(byName), func(a, b *member) int { return strings.Compare(a.name, b.name) })
	r.directory.Store(&directory{members: members, byName: byName, defaultName: defaultName})
}

func (r *Registry) members() []*member { return r.directory.Load().members }

// logWarningsLocked leaves out those that the previous configuration had too.
func (r *Registry) logWarningsLocked(cfg *config.Config) {
	warnings := describe.Warnings(cfg)
	for _, warning := range warnings {
		if !slices.Contains(r.warned, warning) {
			r.log.Warn(warning.Message, zap.String("pool", warning.Pool))
		}
	}
	r.warned = warnings
}

// Get returns the pool with that name, or the configured default for "". Any
// other name is [ErrUnknownPool], never a fallback.
func (r *Registry) Get(name string) (*executor.Pool, error) {
	d := r.directory.Load()
	if name == "" {
		name = d.defaultName
	}
	if m := d.byName[name]; m != nil {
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
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, m := range r.members() {
		if m.config.Prestart {
			m.pool.Prestart()
		}
	}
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

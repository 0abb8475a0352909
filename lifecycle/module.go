// Package lifecycle is the fx module: it builds the configured pools, injects
// them, and drains them when the application stops.
//
//	lifecycle.Run(cfg /* , the application's own fx options */)
//
// An application that calls [fx.New] itself lists [Module] and [StopTimeout].
package lifecycle

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"

	"go.uber.org/fx"
	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/extension"
	"github.com/poolhouse/poolhouse/internal/inside"
	"github.com/poolhouse/poolhouse/registry"
)

// Option configures [Module].
type Option struct{ apply func(*options) }

type options struct {
	withoutGlobal bool
	registry      []registry.Option
	onBuilt       func(*holder) error // for Run
}

// WithoutGlobal skips [async.Bind], so that several applications can run in one
// process. Their code uses injected pools, or [async.WithRegistry].
func WithoutGlobal() Option { return Option{func(o *options) { o.withoutGlobal = true }} }

// WithRegistryOptions passes options to the registry. For options that need
// something from the application, see [Customize].
func WithRegistryOptions(registryOptions ...registry.Option) Option {
	return Option{func(o *options) { o.registry = append(o.registry, registryOptions...) }}
}

// Module provides the *[registry.Registry], each pool as an *[executor.Pool]
// tagged with its name (`name:"email"`), and a [DrainHook]. It logs to the logger
// among the registry's options, or else to the application's *zap.Logger, or its
// *slog.Logger, or standard error.
//
// On start it binds package async, opens the durable store and prestarts workers.
// The start fails if cfg has an enabled schedule or a durable pool, and the
// application lacks schedule.Module or durable.Module.
//
// Every stop hook of the application first waits for the pools to be idle, wherever
// the module is listed, so nothing closes under a task. After the last hook, the module
// shuts the registry down and unbinds.
func Module(cfg *config.Config, opts ...Option) fx.Option {
	if err := cfg.Validate(); err != nil {
		return fx.Error(err)
	}
	var o options
	for _, option := range opts {
		if option.apply != nil {
			option.apply(&o)
		}
	}
	providers := []fx.Option{
		fx.Provide(findHooks, newHolder, (*holder).drainHook),
		fx.Provide(func(in registryInputs) (*registry.Registry, error) { return newRegistry(cfg, o, in) }),
	}
	for _, name := range slices.Sorted(maps.Keys(cfg.Pools)) {
		get := func(pools *registry.Registry) (*executor.Pool, error) { return pools.Get(name) }
		providers = append(providers, fx.Provide(fx.Annotate(get, fx.ResultTags(fmt.Sprintf("name:%q", name)))))
	}
	// The holder is filled in here, not by newRegistry, which fx.Replace would skip.
	fill := func(in holderInputs) error {
		h := in.Holder
		h.pools, h.log, h.global = in.Pools, inside.Of(in.Pools).Logger(), !o.withoutGlobal
		h.longestAwait, h.stopTimeout, h.drainsWanted = longestAwait(cfg), in.StopTimeout, in.Drains
		h.gracePeriod = cfg.GracePeriod
		if o.onBuilt == nil {
			return nil
		}
		return o.onBuilt(h)
	}
	// fx runs the invocations of child modules before those of their parent. This must
	// therefore be a module too, or the application's modules would get ahead of it.
	return fx.Module("poolhouse", fx.Options(providers...), fx.Invoke(fill))
}

type holderInputs struct {
	fx.In
	Pools       *registry.Registry // first, so that the holder is built in the order of registryInputs
	Drains      []drainPoint       `group:"poolhouse"`
	StopTimeout stopTimeout        `optional:"true"`
	Holder      *holder
}

type registryInputs struct {
	fx.In
	Hooks   hooks             // first, so that it counts those that were there before the rest is built
	Logger  *zap.Logger       `optional:"true"`
	Slog    *slog.Logger      `optional:"true"`
	Options []registry.Option `group:"poolhouse"`
	// Asking for the holder puts its start hook before the hooks of everything that uses
	// the registry. It is the last field because fx builds the fields in order. Whatever
	// the logger and the handlers need is then built first, and stops last.
	Holder *holder
}

func newRegistry(cfg *config.Config, o options, in registryInputs) (*registry.Registry, error) {
	provided := registry.WithLogger(in.Logger)
	if in.Logger == nil {
		provided = registry.WithSlog(in.Slog)
	}
	return registry.New(cfg, slices.Concat([]registry.Option{provided}, o.registry, in.Options)...)
}

// Customize gives the registry an option that is built from the application's
// graph, such as an error handler that writes to the database. Deps is one
// dependency, or a struct that embeds [fx.In]. The options of several Customize
// calls apply in no fixed order, after those of [WithRegistryOptions]. Deps
// cannot include the registry or a pool, which would be a cycle.
func Customize[Deps any](build func(Deps) registry.Option) fx.Option {
	if build == nil {
		return fx.Error(errors.New("lifecycle.Customize was given a nil function"))
	}
	return fx.Provide(func(deps Deps) customization { return customization{Option: build(deps)} })
}

// RegistryOptions is [Customize] for options that need nothing from the graph. They apply in order.
func RegistryOptions(options ...registry.Option) fx.Option {
	return Customize(func(struct{ fx.In }) registry.Option {
		return registry.Option(extension.NewOption(func(all *extension.Options) {
			for _, option := range options {
				all.Apply(extension.Option(option))
			}
		}))
	})
}

type customization struct {
	fx.Out
	Option registry.Option `group:"poolhouse"`
}

// Require fails the application's start unless all these pools are configured.
// List the names that the code passes to package async, which fx cannot check.
// [fx.ValidateApp] runs no code, so it does not check them either.
func Require(pools ...string) fx.Option {
	return fx.Invoke(func(configured *registry.Registry) error {
		var missing []error
		for _, name := range pools {
			if _, err := configured.Get(name); err != nil {
				missing = append(missing, fmt.Errorf("lifecycle.Require: %w", err))
			}
		}
		return errors.Join(missing...)
	})
}

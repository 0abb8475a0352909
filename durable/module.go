package durable

import (
	"errors"

	"go.uber.org/fx"

	"github.com/poolhouse/poolhouse/internal/lasthook"
	"github.com/poolhouse/poolhouse/registry"
)

// Module runs the tasks that [Provide] gives it handlers for, and provides the
// *[Store]. It needs lifecycle.Module and, if any pool is durable, the driver for
// executors.store.
//
// [Task.Run] works from the start hook of lifecycle.Module until the pools close.
// Fetching has a start hook of its own, after those of all the handlers' dependencies,
// so no task is fetched before they have started. lifecycle.Run puts that hook last of
// all. With an fx.New of your own, list Module after any fx.Invoke that starts something
// that a handler uses. Fetching ends before the application's first stop hook.
func Module(drivers ...Driver) fx.Option {
	newStore := func(pools *registry.Registry) (*Store, error) { return attach(pools, drivers) }
	// The store does not depend on the handlers, so they may depend on it. This is
	// no fx.Module, whose invocation would run before the application's own.
	return fx.Options(fx.Provide(newStore), fx.Supply(moduleListed(true)), fx.Invoke(appendHook))
}

// moduleListed lets Provide check for Module without building anything.
type moduleListed bool

type hookInputs struct {
	fx.In
	Store     *Store
	Handlers  []Handler `group:"poolhouse"`
	Lifecycle lasthook.Lifecycle
}

func appendHook(in hookInputs) error {
	s := in.Store.source
	if err := s.handleAll(in.Handlers); err != nil {
		return err
	}
	in.Lifecycle.Append(fx.StartHook(s.startFetching))
	return nil
}

// Provide gives [Module] a handler that is built from the application's graph. Deps
// is one dependency, or a struct that embeds [fx.In], which may have no other field.
// The start fails if two handlers are for one task, or one is for an unknown pool.
func Provide[Deps any](build func(Deps) Handler) fx.Option {
	if build == nil {
		return fx.Error(errors.New("durable.Provide was given a nil function"))
	}
	return ProvideAll(func(deps Deps) []Handler { return []Handler{build(deps)} })
}

// ProvideAll is [Provide] for several handlers that have the same dependencies.
func ProvideAll[Deps any](build func(Deps) []Handler) fx.Option {
	if build == nil {
		return fx.Error(errors.New("durable.ProvideAll was given a nil function"))
	}
	provide := func(deps Deps) handlerOutput { return handlerOutput{Handlers: build(deps)} }
	return fx.Options(fx.Provide(provide), fx.Invoke(requireModule))
}

type handlerOutput struct {
	fx.Out
	Handlers []Handler `group:"poolhouse,flatten"`
}

type provideInputs struct {
	fx.In
	Listed moduleListed `optional:"true"`
}

func requireModule(in provideInputs) error {
	if !in.Listed {
		return errors.New("the handler given to durable.Provide would never run; add durable.Module")
	}
	return nil
}

package metrics

import (
	"context"
	"fmt"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/fx"

	"github.com/poolhouse/poolhouse/internal/stophook"
	"github.com/poolhouse/poolhouse/registry"
)

// Module registers a [Collector] for the application's pools on start, and
// unregisters and closes it on stop. It uses the [prometheus.Registerer] that the
// application provides, or else its *[prometheus.Registry], or else
// [prometheus.DefaultRegisterer]. Serving the metrics is up to the application.
func Module() fx.Option { return module(NewCollector) }

// ModuleByTaskName takes the place of [Module], and adds the series that
// [NewCollectorByTaskName] describes.
func ModuleByTaskName() fx.Option { return module(NewCollectorByTaskName) }

func module(newCollector func(*registry.Registry) *Collector) fx.Option {
	return fx.Module("poolhouse-metrics", fx.Invoke(func(in moduleInputs) { registerWhileRunning(in, newCollector) }))
}

type moduleInputs struct {
	fx.In
	Lifecycle  fx.Lifecycle
	Pools      *registry.Registry
	Registerer prometheus.Registerer `optional:"true"`
	Registry   *prometheus.Registry  `optional:"true"`
}

func (in moduleInputs) registerer() prometheus.Registerer {
	switch {
	case in.Registerer != nil:
		return in.Registerer
	case in.Registry != nil:
		return in.Registry
	default:
		return prometheus.DefaultRegisterer
	}
}

// registerWhileRunning does nothing before the start, so that an application
// that fails to build leaves nothing in the default registerer.
func registerWhileRunning(in moduleInputs, newCollector func(*registry.Registry) *Collector) {
	registerer := in.registerer()
	var collector *Collector
	in.Lifecycle.Append(fx.Hook{
		OnStart: func(context.Context) error {
			collector = newCollector(in.Pools)
			if err := registerer.Register(collector); err != nil {
				collector.Close()
				return fmt.Errorf("metrics.Module: %w; list one of Module and ModuleByTaskName, once, "+
					"and give each application in a process its own *prometheus.Registry", err)
			}
			return nil
		},
		OnStop: stophook.Exempt(func(context.Context) error {
			registerer.Unregister(collector)
			collector.Close()
			return nil
		}),
	})
}

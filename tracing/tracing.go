// Package tracing records the pools' tasks as OpenTelemetry spans.
//
//	fx.New(lifecycle.Module(cfg), tracing.Module())
//
// Each attempt is a span under the submitter's, and a task that is refused or
// dropped is a span in error. A stored task has a producer span, and carries its trace to
// the consumer spans of its attempts. A scheduled run starts a trace of its own.
package tracing

import (
	"slices"

	"go.opentelemetry.io/otel"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"go.uber.org/fx"

	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/extension"
	"github.com/poolhouse/poolhouse/registry"
)

const scope = "github.com/poolhouse/poolhouse/tracing"

// Option traces every pool of a registry, including those that a reload adds. A nil
// provider means the global one, [otel.GetTracerProvider].
func Option(provider trace.TracerProvider) registry.Option { return option(provider, false) }

// option puts the span's decorator outside those that are given before it, if outermost is true.
func option(provider trace.TracerProvider, outermost bool) registry.Option {
	if provider == nil {
		provider = otel.GetTracerProvider()
	}
	r := recorder{provider.Tracer(scope)}
	hooks := []executor.Option{executor.WithDecorator(r.decorate), executor.WithRefusalHandler(r.neverRan), executor.WithDropHandler(r.neverRan)}
	return registry.Option(extension.NewOption(func(o *extension.Options) {
		o.OnStoring = r.storing
		if outermost {
			o.AllPools = slices.Concat(hooks, o.AllPools)
		} else {
			o.AllPools = append(o.AllPools, hooks...)
		}
	}))
}

// Module is [Option] for fx. It uses the [trace.TracerProvider] that the application
// provides, or else its *[sdktrace.TracerProvider], or else the global one. A
// provided one stops after the pools, so it exports the spans of the drain too.
func Module() fx.Option {
	// The span's decorator is the outermost, so the application's own run inside the span.
	provide := func(in moduleInputs) registry.Option {
		if in.Provider == nil && in.SDK != nil {
			return option(in.SDK, true)
		}
		return option(in.Provider, true)
	}
	return fx.Provide(fx.Annotated{Group: "poolhouse", Target: provide})
}

type moduleInputs struct {
	fx.In
	Provider trace.TracerProvider     `optional:"true"`
	SDK      *sdktrace.TracerProvider `optional:"true"`
}

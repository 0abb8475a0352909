package tracing

import (
	"context"

	"go.opentelemetry.io/otel/propagation"

	"github.com/poolhouse/poolhouse/internal/seam"
)

func init() { seam.Trace = carrier{} }

// carrier is a [seam.TraceCarrier]. It uses the W3C format whatever the global
// propagator is, because a stored task must open in any later process.
type carrier struct{ w3c propagation.TraceContext }

func (c carrier) Save(ctx context.Context) map[string]string {
	saved := propagation.MapCarrier{}
	c.w3c.Inject(ctx, saved)
	if len(saved) == 0 {
		return nil
	}
	return saved
}

func (c carrier) Restore(ctx context.Context, saved map[string]string) context.Context {
	return c.w3c.Extract(ctx, propagation.MapCarrier(saved))
}

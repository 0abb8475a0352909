package durable_test

import (
	"context"
	"testing"

	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/poolhouse/poolhouse/internal/testkit"
	"github.com/poolhouse/poolhouse/tracing"
)

func TestHandlerContinuesTheSubmittersTrace(t *testing.T) {
	inEveryMode(t, func(t *testing.T, yaml func(string) string) {
		var traces seen[trace.TraceID]
		s := newService(t, yaml("pools: {email: {}}"), tracing.Option(noop.NewTracerProvider())).start(mail.Handle(func(ctx context.Context, _ int) error {
			return traces.handle(ctx, trace.SpanContextFromContext(ctx).TraceID())
		}))
		span := trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{2}, TraceFlags: trace.FlagsSampled})
		testkit.NoError(t, mail.Run(trace.ContextWithSpanContext(s.ctx, span), 1))
		testkit.Equal(t, "trace", traces.await(t, 1)[0], span.TraceID())
	})
}

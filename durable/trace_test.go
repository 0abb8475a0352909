package durable_test

import (
	"context"
	"testing"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/poolhouse/poolhouse/internal/storage"
	"github.com/poolhouse/poolhouse/internal/storetest"
	"github.com/poolhouse/poolhouse/internal/testkit"
	"github.com/poolhouse/poolhouse/tracing"
)

var submitter = trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{2}, TraceFlags: trace.FlagsSampled})

func TestHandlerContinuesTheSubmittersTrace(t *testing.T) {
	inEveryMode(t, func(t *testing.T, yaml func(string) string) {
		var traces seen[trace.TraceID]
		s := newService(t, yaml("pools: {email: {}}")).start(mail.Handle(func(ctx context.Context, _ int) error {
			return traces.handle(ctx, trace.SpanContextFromContext(ctx).TraceID())
		}))
		testkit.NoError(t, mail.Run(trace.ContextWithSpanContext(s.ctx, submitter), 1))
		testkit.Equal(t, "trace", traces.await(t, 1)[0], submitter.TraceID())
	})
}

func TestTheStoredTraceIsTheParentOfAnotherReplicasSpan(t *testing.T) {
	storetest.OnEach(t, func(t *testing.T, db storetest.Database) {
		store, untraced := db.Open(t), start(t, db, "max: 1")
		testkit.NoError(t, mail.Run(trace.ContextWithSpanContext(untraced.ctx, submitter), 1))
		testkit.NoError(t, mail.Run(untraced.ctx, 2))
		garbled := storage.Task{Pool: "email", Name: "mail", Args: []byte("3"), Trace: map[string]string{"traceparent": "garbled"}}
		testkit.NoError(t, storetest.Insert(t.Context(), store, garbled))

		recorder := tracetest.NewSpanRecorder()
		provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder))
		newService(t, emailPool(db, "max: 1"), tracing.Option(provider)).start(mail.Handle(new(seen[int]).handle))
		await(t, "three spans", func() bool { return len(recorder.Ended()) == 3 })
		spans := recorder.Ended()
		testkit.Equal(t, "parent", spans[0].Parent().SpanID(), submitter.SpanID())
		testkit.Equal(t, "the others have a parent", spans[1].Parent().IsValid() || spans[2].Parent().IsValid(), false)
	})
}

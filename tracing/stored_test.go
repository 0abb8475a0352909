package tracing_test

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/async"
	"github.com/poolhouse/poolhouse/durable"
	"github.com/poolhouse/poolhouse/durable/sqlite"
	"github.com/poolhouse/poolhouse/internal/testkit"
	"github.com/poolhouse/poolhouse/registry"
	"github.com/poolhouse/poolhouse/tracing"
)

func TestAStoredTaskCarriesItsTraceToAnotherReplica(t *testing.T) {
	cfg := parse(t, fmt.Sprintf("store: %q, pools: {mail: {durable: true}}", "sqlite:"+filepath.Join(t.TempDir(), "tasks.db")))
	exporter := tracetest.NewInMemoryExporter()
	provider := sdktrace.NewTracerProvider(sdktrace.WithSyncer(exporter))
	replica := func(handlers ...durable.Handler) *registry.Registry {
		pools, err := registry.New(cfg, registry.WithLogger(zap.NewNop()), tracing.Option(provider))
		testkit.NoError(t, err)
		_, err = durable.Start(t.Context(), pools, []durable.Driver{sqlite.Driver()}, handlers...)
		testkit.NoError(t, err)
		return pools
	}
	receipt := durable.Define[int]("mail", "receipt")

	submitter := replica()
	request, _ := provider.Tracer("test").Start(t.Context(), "request")
	ctx := async.WithRegistry(request, submitter)
	id, err := receipt.Submit(ctx, 42)
	testkit.NoError(t, err)
	_, err = receipt.SubmitAll(ctx, durable.Each([]int{1, 2}), durable.After(time.Hour))
	testkit.NoError(t, errors.Join(err, submitter.Shutdown(t.Context())))
	testkit.Mentions(t, receipt.Run(ctx, 43), "closed")

	ran := make(chan struct{})
	worker := replica(receipt.Handle(func(ctx context.Context, _ int) error { return async.RunContext(ctx, "mail", func() { close(ran) }) }))
	<-ran
	s := service{pools: worker, request: request, exporter: exporter}
	spans := s.spans(t, 5)
	slices.SortStableFunc(spans, func(a, b tracetest.SpanStub) int { return a.StartTime.Compare(b.StartTime) })
	var got []string
	for _, span := range spans {
		line := fmt.Sprint(span.Name, ",", span.SpanKind, ",", span.Status.Code)
		for _, key := range []attribute.Key{"messaging.operation.type", "messaging.destination.name", "messaging.batch.message_count", "poolhouse.task"} {
			line += "," + valueOf(span.Attributes, key).String()
		}
		got = append(got, line)
	}
	testkit.Equal(t, "spans", strings.Join(got, "\n"), `send mail,producer,Unset,send,mail,,receipt
send mail,producer,Unset,send,mail,2,receipt
send mail,producer,Error,send,mail,,receipt
process mail,consumer,Unset,process,mail,,receipt
mail,internal,Unset,,,,`)
	producer, consumer := spans[0], spans[3]
	s.checkParent(t, producer)
	testkit.Equal(t, "parent and link", consumer.Parent.SpanID() == producer.SpanContext.SpanID() && consumer.Links[0].SpanContext.SpanID() == consumer.Parent.SpanID(), true)
	for _, span := range []tracetest.SpanStub{producer, consumer} {
		testkit.Equal(t, "id", valueOf(span.Attributes, "messaging.message.id").AsString(), fmt.Sprint(id))
	}
	testkit.Equal(t, "attempt", valueOf(consumer.Attributes, "poolhouse.attempt").AsInt64(), 1)
	testkit.NoError(t, worker.Shutdown(t.Context()))
}

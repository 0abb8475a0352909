package tracing_test

import (
	"context"
	"fmt"
	"path/filepath"
	"testing"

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
	testkit.NoError(t, receipt.Run(async.WithRegistry(request, submitter), 42))
	testkit.NoError(t, submitter.Shutdown(t.Context()))

	ran := make(chan struct{})
	worker := replica(receipt.Handle(func(context.Context, int) error { close(ran); return nil }))
	<-ran
	s := service{pools: worker, request: request, exporter: exporter}
	span := s.spans(t, 1)[0]
	s.checkParent(t, span)
	testkit.Equal(t, "task", valueOf(span.Attributes, "poolhouse.task").AsString(), "receipt")
	testkit.Equal(t, "attempt", valueOf(span.Attributes, "poolhouse.attempt").AsInt64(), 1)
	testkit.NoError(t, worker.Shutdown(t.Context()))
}

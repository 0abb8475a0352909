package registry_test

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"

	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/async"
	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/testkit"
	"github.com/poolhouse/poolhouse/registry"
)

type tenantKey struct{}

// tenantHandler adds a value of the line's context, as the handlers of tracing libraries do.
type tenantHandler struct{ slog.Handler }

func (h tenantHandler) Handle(ctx context.Context, record slog.Record) error {
	if tenant := ctx.Value(tenantKey{}); tenant != nil {
		record.Add("fromContext", tenant)
	}
	return h.Handler.Handle(ctx, record)
}

func TestSlogGetsEachLineWithItsLevelFieldsAndContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		pools, err := registry.New(parse(t, "a: {rateBurst: 2}"),
			registry.WithSlog(slog.New(tenantHandler{slog.NewTextHandler(&out, nil)})),
			registry.WithLogFields(func(ctx context.Context) []zap.Field { return []zap.Field{zap.Any("field", ctx.Value(tenantKey{}))} }))
		testkit.NoError(t, err)
		ctx := async.WithRegistry(context.WithValue(t.Context(), tenantKey{}, "acme"), pools)
		testkit.NoError(t, async.RunContext(ctx, "a", func() error { return errors.New("refused") }, executor.Name("send")))
		testkit.Mentions(t, async.RunContext(ctx, "b", nothing), "unknown pool")
		testkit.NoError(t, pools.Shutdown(t.Context()))

		testkit.Mentions(t, errors.New(out.String()),
			`level=WARN msg="rateBurst has no effect`,
			`level=ERROR msg="task failed" pool=a worker=a-1 task=send error=refused field=acme fromContext=acme`+"\n",
			`level=ERROR msg="tasks could not be submitted" pool=b count=1`, `the pools are a" field=acme fromContext=acme`+"\n",
			`level=INFO msg="drain started" budget=10s`)
	})
}

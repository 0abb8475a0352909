package durable_test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.uber.org/fx"
	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/durable"
	"github.com/poolhouse/poolhouse/durable/sqlite"
	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/testkit"
	"github.com/poolhouse/poolhouse/lifecycle"
)

func TestUnderRunEvenAHookFromALaterInvokeOutlivesTheHandlers(t *testing.T) {
	t.Chdir(t.TempDir()) // for the default store
	file := filepath.Join(t.TempDir(), "app.yaml")
	testkit.NoError(t, os.WriteFile(file, []byte("executors: {pools: {mail: {durable: true}}}"), 0o600))
	cfg, err := config.Load(file)
	testkit.NoError(t, err)

	var events []string // the hooks and the handler must not overlap, so this needs no lock
	began, send := make(chan struct{}), durable.Define[int]("mail", "send")
	handler := func(struct{ fx.In }) durable.Handler {
		return send.Handle(func(ctx context.Context, _ int) error {
			events = append(events, "begin")
			close(began)
			<-executor.Stopping(ctx)
			events = append(events, "end")
			return nil
		})
	}
	appendHook := func(lc fx.Lifecycle, stop fx.Shutdowner) {
		lc.Append(fx.StartStopHook(func(ctx context.Context) error {
			err := send.Run(ctx, 1)
			select {
			case <-began:
			case <-time.After(300 * time.Millisecond): // long enough for a fetch that must not happen
			}
			events = append(events, "open")
			go func() { <-began; _ = stop.Shutdown() }()
			return err
		}, func() { events = append(events, "closed") }))
	}
	lifecycle.Run(cfg, fx.NopLogger, fx.Supply(zap.NewNop()), durable.Module(sqlite.Driver()), durable.Provide(handler), fx.Invoke(appendHook))
	testkit.Equal(t, "events", strings.Join(events, " "), "open begin end closed")
}

package lifecycle

import (
	"errors"
	"log/slog"
	"strings"
	"testing"

	"go.uber.org/fx"

	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/internal/testkit"
)

func TestAFailedStartReachesSlogAsErrors(t *testing.T) {
	cfg, err := config.Parse([]byte("executors.pools.email.core: 1"))
	testkit.NoError(t, err)
	var logged strings.Builder
	logger := slog.New(slog.NewTextHandler(&logged, &slog.HandlerOptions{Level: slog.LevelError}))
	status := run(cfg, []fx.Option{fx.Supply(logger), fx.Invoke(func(lc fx.Lifecycle) {
		lc.Append(fx.StartHook(func() error { return errors.New("disk 100% full") }))
	})})
	testkit.Equal(t, "status", status, 1)
	testkit.Mentions(t, errors.New(logged.String()), " failed in ", "Failed to start: disk 100% full")
}

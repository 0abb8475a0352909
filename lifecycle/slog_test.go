//go:build unix

package lifecycle_test

import (
	"context"
	"errors"
	"log"
	"log/slog"
	"os"
	"strings"
	"testing"

	"go.uber.org/fx"
	"go.uber.org/fx/fxevent"
	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/internal/testkit"
	"github.com/poolhouse/poolhouse/lifecycle"
	"github.com/poolhouse/poolhouse/registry"
)

// captured returns a file that stands in for standard error, and one for a logger of log/slog.
func captured(t *testing.T) (stderr func() string, logger *slog.Logger, logged func() string) {
	create := func() (*os.File, func() string) {
		file, err := os.CreateTemp(t.TempDir(), "")
		testkit.NoError(t, err)
		t.Cleanup(func() { _ = file.Close() })
		return file, func() string {
			text, err := os.ReadFile(file.Name())
			testkit.NoError(t, err)
			return string(text)
		}
	}
	original := os.Stderr
	t.Cleanup(func() { os.Stderr = original })
	os.Stderr, stderr = create()
	file, logged := create()
	return stderr, slog.New(slog.NewTextHandler(file, nil)), logged
}

// runOnce runs an application whose one task fails, and which then stops.
func runOnce(t *testing.T, options ...fx.Option) {
	lifecycle.Run(parse(t, mailPools), fx.Options(options...),
		onStart(func(context.Context) error { return errors.New("refused") }), stopOnceStarted())
}

func TestRunWithSlogLeavesStandardErrorEmpty(t *testing.T) {
	for name, give := range map[string]func(*slog.Logger) fx.Option{
		"provided":  func(l *slog.Logger) fx.Option { return fx.Supply(l) },
		"an option": func(l *slog.Logger) fx.Option { return lifecycle.RegistryOptions(registry.WithSlog(l)) },
		"provided beside an fxevent.Logger": func(l *slog.Logger) fx.Option {
			return fx.Options(fx.Supply(l), fx.Provide(func() fxevent.Logger { return fxevent.NopLogger }))
		},
		"an option beside zap": func(l *slog.Logger) fx.Option {
			return fx.Options(fx.Supply(zap.NewNop()), lifecycle.RegistryOptions(registry.WithSlog(l)))
		},
	} {
		t.Run(name, func(t *testing.T) {
			stderr, logger, logged := captured(t)
			runOnce(t, give(logger))
			testkit.Equal(t, "standard error", stderr(), "")
			testkit.Mentions(t, errors.New(logged()), "fx: PROVIDE", `INFO msg="fx: RUNNING`, "task failed", "application is stopping", "drain ended")
		})
	}
}

func TestModuleWarnsThroughTheSlogAmongItsOptions(t *testing.T) {
	stderr, logger, logged := captured(t)
	app := fx.New(fx.NopLogger, lifecycle.Module(parse(t, "email: {awaitTermination: 1h}"), lifecycle.WithRegistryOptions(registry.WithSlog(logger))))
	testkit.NoError(t, app.Start(t.Context()))
	testkit.NoError(t, app.Stop(t.Context()))
	testkit.Equal(t, "standard error", stderr(), "")
	testkit.Mentions(t, errors.New(logged()), "does not fit fx's stop timeout")
}

func TestZapWinsOverAProvidedSlogAndLeavesFxItsConsole(t *testing.T) {
	stderr, logger, logged := captured(t)
	runOnce(t, fx.Supply(logger, zap.NewNop()))
	testkit.Equal(t, "slog", logged(), "")
	wantInOrder(t, stderr(), "[Fx] PROVIDE", "[Fx] RUNNING")
}

func TestRunKeepsTheApplicationsChoiceForFxEvents(t *testing.T) {
	stderr, logger, logged := captured(t)
	var printed strings.Builder
	runOnce(t, fx.Supply(logger), fx.NopLogger)
	runOnce(t, fx.Supply(logger), fx.Logger(log.New(&printed, "", 0)))
	testkit.Equal(t, "standard error", stderr(), "")
	testkit.Equal(t, "events in slog", strings.Contains(logged(), "RUNNING"), false)
	wantInOrder(t, printed.String(), "[Fx] RUNNING")
}

package registry_test

import (
	"context"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"go.uber.org/zap/zaptest/observer"

	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/testkit"
	"github.com/poolhouse/poolhouse/registry"
)

// fixture is a registry with its log. It is shut down when the test ends.
type fixture struct {
	*registry.Registry
	t    *testing.T
	logs *observer.ObservedLogs
}

// parse reads the value of executors.pools, in flow style without its braces.
func parse(t *testing.T, pools string) *config.Config {
	t.Helper()
	cfg, err := config.Parse([]byte("executors: {pools: {" + pools + "}}"))
	testkit.NoError(t, err)
	return cfg
}

func newFixture(t *testing.T, pools string, options ...registry.Option) fixture {
	t.Helper()
	return fixtureOf(t, parse(t, pools), options...)
}

func fixtureOf(t *testing.T, cfg *config.Config, options ...registry.Option) fixture {
	t.Helper()
	core, logs := observer.New(zap.InfoLevel)
	pools, err := registry.New(cfg, append(options, registry.WithLogger(zap.New(core)))...)
	testkit.NoError(t, err)
	t.Cleanup(func() { _ = pools.Shutdown(context.Background()) })
	return fixture{pools, t, logs}
}

func (f fixture) pool(name string) *executor.Pool {
	f.t.Helper()
	pool, err := f.Get(name)
	testkit.NoError(f.t, err)
	return pool
}

func (f fixture) submit(pool string, task executor.Task, options ...executor.TaskOption) error {
	p, err := f.Get(pool)
	if err != nil {
		return err
	}
	return p.Execute(context.Background(), task, options...)
}

func (f fixture) run(pool string, task executor.Task, options ...executor.TaskOption) {
	f.t.Helper()
	testkit.NoError(f.t, f.submit(pool, task, options...))
}

// logged returns the fields of each line whose message has the snippet.
func (f fixture) logged(snippet string) (lines []map[string]any) {
	for _, entry := range f.logs.FilterMessageSnippet(snippet).All() {
		lines = append(lines, entry.ContextMap())
	}
	return lines
}

func (f fixture) loggedOnce(level zapcore.Level, snippet string) map[string]any {
	f.t.Helper()
	lines := f.logs.FilterMessageSnippet(snippet).All()
	if len(lines) != 1 || lines[0].Level != level {
		f.t.Fatalf("want one line at level %v with %q, got %v", level, snippet, f.logs.All())
	}
	return lines[0].ContextMap()
}

// work takes that long, unless it is cancelled.
func work(d time.Duration) executor.Task {
	return func(ctx context.Context) error {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
		return nil
	}
}

// deaf ignores cancellation, and returns when the test ends.
func deaf(t *testing.T) executor.Task {
	return func(context.Context) error {
		<-t.Context().Done()
		return nil
	}
}

func nothing(context.Context) error { return nil }

// takes checks how long call takes on a synctest bubble's clock.
func takes(t *testing.T, want time.Duration, call func(context.Context) error) error {
	t.Helper()
	start := time.Now()
	err := call(t.Context())
	if got := time.Since(start); got != want {
		t.Errorf("returned after %v, want %v (error: %v)", got, want, err)
	}
	return err
}

func within(timeout time.Duration, call func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		return call(ctx)
	}
}

func untilStopping(ctx context.Context) error {
	<-executor.Stopping(ctx)
	return nil
}

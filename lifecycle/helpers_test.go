package lifecycle_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/fx"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"go.uber.org/zap/zaptest/observer"

	"github.com/poolhouse/poolhouse/async"
	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/testkit"
	"github.com/poolhouse/poolhouse/registry"
)

const mailPools = "email: {core: 4, prestart: true}, audit: {core: 1}"

func yaml(pools string) string { return "executors: {pools: {" + pools + "}}\n" }

func parse(t *testing.T, pools string) *config.Config {
	t.Helper()
	cfg, err := config.Parse([]byte(yaml(pools)))
	testkit.NoError(t, err)
	return cfg
}

// application is an fx application with its log. It is stopped when the test ends.
type application struct {
	*fx.App
	t    *testing.T
	logs *observer.ObservedLogs
}

func build(t *testing.T, options ...fx.Option) application {
	core, logs := observer.New(zap.InfoLevel)
	app := fx.New(fx.NopLogger, fx.Supply(zap.New(core)), fx.Options(options...))
	t.Cleanup(func() { _ = app.Stop(context.Background()) })
	return application{app, t, logs}
}

func start(t *testing.T, options ...fx.Option) application {
	t.Helper()
	app := build(t, options...)
	testkit.NoError(t, app.Start(t.Context()))
	return app
}

// stop has the deadline that fx.App.Run would give it.
func (a application) stop() error {
	ctx, cancel := context.WithTimeout(a.t.Context(), a.StopTimeout())
	defer cancel()
	return a.Stop(ctx)
}

func (a application) loggedOnce(level zapcore.Level, snippet string) map[string]any {
	a.t.Helper()
	lines := a.logs.FilterMessageSnippet(snippet).All()
	if len(lines) != 1 || lines[0].Level != level {
		a.t.Fatalf("want one line at level %v with %q, got %v", level, snippet, a.logs.All())
	}
	return lines[0].ContextMap()
}

// loggedNothing overlooks the lines with which every drain starts and ends.
func (a application) loggedNothing() {
	a.t.Helper()
	if others := testkit.BesidesDrain(a.logs); others.Len() > 0 {
		a.t.Errorf("logged %v", others.All())
	}
}

// database takes no record once it is closed.
type database struct {
	closed  atomic.Bool
	records atomic.Int64
}

func (db *database) open(lc fx.Lifecycle) *database {
	lc.Append(fx.StopHook(db.close))
	return db
}

func (db *database) close() { db.closed.Store(true) }

func (db *database) write(context.Context) error {
	if db.closed.Load() {
		return errors.New("the database is closed")
	}
	db.records.Add(1)
	return nil
}

// submitter is how a component reaches the pools.
type submitter func(pool string, task executor.Task) error

func global() submitter {
	return func(pool string, task executor.Task) error { return async.Run(pool, task) }
}

func injected(pools *registry.Registry) submitter {
	return func(pool string, task executor.Task) error {
		return async.RunContext(async.WithRegistry(context.Background(), pools), pool, task)
	}
}

// mailsPerServer is how many records a server leaves if nothing is lost.
const mailsPerServer = 20

// serve acts as a server that sends mail when it starts, and for the requests in
// flight when it stops. Each mail writes a record through the audit pool.
func serve(lc fx.Lifecycle, db *database, submit submitter) {
	send := func() error {
		var errs []error
		for range mailsPerServer / 2 {
			errs = append(errs, submit("email", func(context.Context) error {
				time.Sleep(time.Second)
				return submit("audit", db.write)
			}))
		}
		return errors.Join(errs...)
	}
	lc.Append(fx.StartStopHook(send, send))
}

// onStart runs the task on the email pool when the application starts.
func onStart(task executor.Task) fx.Option {
	return fx.Invoke(func(lc fx.Lifecycle, pools *registry.Registry) {
		lc.Append(fx.StartHook(func() error { return injected(pools)("email", task) }))
	})
}

func wantUnbound(t *testing.T) {
	t.Helper()
	if err := async.Run("email", func() {}); !errors.Is(err, async.ErrNoRegistry) {
		t.Errorf("async.Run returned %v, want ErrNoRegistry", err)
	}
}

func pool(t *testing.T, pools *registry.Registry, name string) *executor.Pool {
	t.Helper()
	p, err := pools.Get(name)
	testkit.NoError(t, err)
	return p
}

func hook(h fx.Hook) fx.Option { return fx.Invoke(func(lc fx.Lifecycle) { lc.Append(h) }) }

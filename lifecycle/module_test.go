package lifecycle_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/fx"
	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/async"
	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/testkit"
	"github.com/poolhouse/poolhouse/lifecycle"
	"github.com/poolhouse/poolhouse/registry"
)

func TestPoolsAreInjectedByName(t *testing.T) {
	var pools *registry.Registry
	var audit *executor.Pool
	start(t, fx.Module("infra", lifecycle.Module(parse(t, mailPools))),
		fx.Populate(&pools, fx.Annotate(&audit, fx.ParamTags(`name:"audit"`))))
	testkit.Equal(t, "pool", audit, pool(t, pools, "audit"))
}

func TestValidateAppCatchesAMisspeltName(t *testing.T) {
	validate := func(name string) error {
		return fx.ValidateApp(fx.NopLogger, service(t, &database{}), lifecycle.DrainBefore[*database](),
			lifecycle.StopTimeout(parse(t, mailPools)), lifecycle.Require("email"), lifecycle.Watch("app.yaml"),
			fx.Invoke(fx.Annotate(func(*executor.Pool) {}, fx.ParamTags(`name:"`+name+`"`))))
	}
	testkit.NoError(t, validate("email"))
	testkit.Mentions(t, validate("emial"), `name="emial"`)
}

func TestPoolsAndAsyncWorkFromStartToStop(t *testing.T) {
	var pools *registry.Registry
	app := build(t, lifecycle.Module(parse(t, mailPools)), fx.Populate(&pools))
	email := pool(t, pools, "email")
	testkit.Equal(t, "workers before the start", email.Stats().Workers, 0)
	wantUnbound(t)

	testkit.NoError(t, app.Start(t.Context()))
	testkit.Equal(t, "workers after it", email.Stats().Workers, 4)
	testkit.NoError(t, async.Run("email", func() {}))

	testkit.NoError(t, app.stop())
	testkit.Equal(t, "state", email.Stats().State, executor.Terminated)
	testkit.Mentions(t, async.Run("email", func() {}), "until its drain ends")
	testkit.Mentions(t, app.Start(t.Context()), "cannot start a second time")
	wantUnbound(t)
}

func TestModuleListedFirstStopsLast(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := &database{}
		app := start(t, lifecycle.Module(parse(t, mailPools)), fx.Module("server", fx.Supply(db), fx.Provide(global), fx.Invoke(serve)))
		testkit.NoError(t, app.stop())
		testkit.Equal(t, "records", db.records.Load(), mailsPerServer)
	})
}

func TestRequireNamesEveryMissingPool(t *testing.T) {
	cfg := parse(t, mailPools)
	err := build(t, lifecycle.Require("sms", "email", "push"), lifecycle.Module(cfg)).Start(t.Context())
	testkit.Equal(t, "is ErrUnknownPool", errors.Is(err, registry.ErrUnknownPool), true)
	testkit.Mentions(t, err, `"sms"`, `"push"`, "audit, email")
	wantUnbound(t)

	testkit.Mentions(t, build(t, lifecycle.Module(cfg), lifecycle.Require("")).Err(), "executors.default")
	testkit.NoError(t, build(t, lifecycle.Module(cfg), lifecycle.Require("email", "audit")).Err())
}

func TestBadInputFailsTheApplicationWithItsCause(t *testing.T) {
	cfg := parse(t, mailPools)
	for _, c := range []struct {
		option fx.Option
		want   string
	}{
		{lifecycle.Module(nil), "configuration is nil"},
		{lifecycle.Module(&config.Config{}, lifecycle.Option{}), "no pools"},
		{lifecycle.StopTimeout(nil), "configuration is nil"},
		{lifecycle.Customize[*database](nil), "nil function"},
		{lifecycle.Module(cfg, lifecycle.Option{}, lifecycle.WithRegistryOptions(registry.WithOptionsFor("sms"))), `unknown pool "sms"`},
		{fx.Options(lifecycle.Module(cfg), lifecycle.Module(cfg)), "already provided"},
		{lifecycle.Require("email"), "missing type: *registry.Registry"},
		{lifecycle.Watch("app.yaml"), "*registry.Registry"},
		{fx.Options(lifecycle.DrainBefore[*zap.Logger](), fx.Invoke(func(*zap.Logger) {})), "missing type"},
	} {
		testkit.Mentions(t, build(t, c.option).Start(t.Context()), c.want)
	}
}

func TestWithoutALoggerFailuresGoToStandardError(t *testing.T) {
	file, err := os.Create(filepath.Join(t.TempDir(), "stderr"))
	testkit.NoError(t, err)
	defer file.Close()
	defer func(stderr *os.File) { os.Stderr = stderr }(os.Stderr)
	os.Stderr = file

	app := fx.New(fx.NopLogger, lifecycle.Module(parse(t, "email: {core: 1, awaitTermination: 1m}")),
		onStart(func(context.Context) error { return errors.New("bounced") }))
	testkit.NoError(t, errors.Join(app.Start(t.Context()), app.Stop(t.Context())))
	output, err := os.ReadFile(file.Name())
	testkit.NoError(t, err)
	for _, want := range []string{"bounced", "lifecycle.StopTimeout"} {
		if !strings.Contains(string(output), want) {
			t.Errorf("standard error lacks %q:\n%s", want, output)
		}
	}
}

func TestHandlersAndDecoratorsComeFromTheGraph(t *testing.T) {
	type prefix string
	type tracing struct {
		fx.In
		Prefix prefix
	}
	wrapErrors := func(label prefix) registry.Option {
		return registry.WithOptionsFor("email", executor.WithDecorator(func(_ context.Context, _ executor.TaskInfo, next executor.Task) executor.Task {
			return func(ctx context.Context) error { return fmt.Errorf("%s: %w", label, next(ctx)) }
		}))
	}
	failures := make(chan error, 1)
	app := start(t, lifecycle.Module(parse(t, mailPools), lifecycle.WithRegistryOptions(wrapErrors("static"))),
		fx.Supply(prefix("graph"), failures),
		fx.Module("tracing", lifecycle.Customize(func(in tracing) registry.Option { return wrapErrors(in.Prefix) })),
		lifecycle.Customize(func(failures chan error) registry.Option {
			return registry.WithPoolOptions(executor.WithErrorHandler(func(_ context.Context, _ executor.TaskInfo, err error) { failures <- err }))
		}),
		onStart(func(context.Context) error { return errors.New("bounced") }))
	testkit.Equal(t, "failure", (<-failures).Error(), "static: graph: bounced")
	app.loggedNothing()
}

func TestWhatAHandlerNeedsStopsAfterThePools(t *testing.T) {
	for name, before := range map[string]fx.Option{"module first": fx.Options(), "watch first": fx.Module("reload", lifecycle.Watch("app.yaml"))} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				db := &database{}
				app := start(t, before, lifecycle.Module(parse(t, mailPools)), fx.Provide(db.open),
					lifecycle.Customize(func(db *database) registry.Option {
						return registry.WithPoolOptions(executor.WithErrorHandler(func(ctx context.Context, _ executor.TaskInfo, _ error) { _ = db.write(ctx) }))
					}),
					onStart(func(context.Context) error { time.Sleep(time.Second); return errors.New("bounced") }))
				testkit.NoError(t, app.stop())
				testkit.Equal(t, "failures recorded", db.records.Load(), 1)
			})
		})
	}
}

func TestReplacedRegistryIsTheOneBoundAndDrained(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		replacement, err := registry.New(parse(t, mailPools))
		testkit.NoError(t, err)
		db := &database{}
		wantCleanStop(start(t, service(t, db), lifecycle.DrainBefore[*database](), fx.Replace(replacement)), db)
		stats := pool(t, replacement, "email").Stats()
		testkit.Equal(t, "mails", stats.Succeeded, mailsPerServer)
		testkit.Equal(t, "state", stats.State, executor.Terminated)
	})
}

func TestSecondGlobalApplicationFailsAndLeavesTheFirstBound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // which fails if a goroutine is left
		start(t, lifecycle.Module(parse(t, "first: {core: 1}")))
		second := build(t, lifecycle.Module(parse(t, mailPools)), fx.Invoke(func(pools *registry.Registry) error {
			return injected(pools)("email", func(context.Context) error { return nil })
		}))
		testkit.Mentions(t, second.Start(t.Context()), "lifecycle.WithoutGlobal")
		testkit.NoError(t, second.stop())
		testkit.NoError(t, async.Run("first", func() {}))
	})
}

func TestStartThatFailsBeforeTheModuleLeavesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // which fails if a goroutine is left
		failing := fx.Invoke(func(lc fx.Lifecycle) { lc.Append(fx.StartHook(func() error { return errors.New("port in use") })) })
		app := build(t, fx.Module("early", failing), lifecycle.Module(parse(t, mailPools)), lifecycle.Watch("app.yaml"))
		testkit.Mentions(t, app.Start(t.Context()), "port in use")
		wantUnbound(t)
	})
}

// This is a limit of fx's, which the docs give with its remedy.
func TestStartThatTimesOutLeavesTheShutdownToTheCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var pools *registry.Registry
		app := build(t, lifecycle.Module(parse(t, mailPools), lifecycle.WithoutGlobal()), fx.Populate(&pools),
			fx.Invoke(func(lc fx.Lifecycle) {
				lc.Append(fx.StartHook(func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }))
			}))
		ctx, cancel := context.WithTimeout(t.Context(), app.StartTimeout())
		defer cancel()
		testkit.Mentions(t, app.Start(ctx), "deadline exceeded")
		synctest.Wait()
		testkit.NoError(t, app.stop())
		testkit.Equal(t, "state", pool(t, pools, "email").Stats().State, executor.Running)
		testkit.NoError(t, pools.Shutdown(t.Context()))
	})
}

func TestApplicationsWithoutGlobalRunInParallel(t *testing.T) {
	for i := range 4 {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				db := &database{}
				app := start(t, lifecycle.Module(parse(t, mailPools), lifecycle.WithoutGlobal()),
					lifecycle.DrainBefore[*database](), fx.Provide(db.open, injected), fx.Invoke(serve))
				wantUnbound(t)
				wantCleanStop(app, db)
			})
		})
	}
}

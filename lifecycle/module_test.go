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
	"github.com/poolhouse/poolhouse/lifecycle"
	"github.com/poolhouse/poolhouse/registry"
)

func TestPoolsAreInjectedByName(t *testing.T) {
	var pools *registry.Registry
	var audit *executor.Pool
	start(t, fx.Module("infra", lifecycle.Module(parse(t, mailPools))),
		fx.Populate(&pools, fx.Annotate(&audit, fx.ParamTags(`name:"audit"`))))
	equal(t, "pool", audit, pool(t, pools, "audit"))
}

func TestValidateAppCatchesAMisspeltName(t *testing.T) {
	validate := func(name string) error {
		return fx.ValidateApp(fx.NopLogger, service(t, &database{}), lifecycle.DrainBefore[*database](),
			lifecycle.StopTimeout(parse(t, mailPools)), lifecycle.Require("email"), lifecycle.Watch("app.yaml"),
			fx.Invoke(fx.Annotate(func(*executor.Pool) {}, fx.ParamTags(`name:"`+name+`"`))))
	}
	noError(t, validate("email"))
	mentions(t, validate("emial"), `name="emial"`)
}

func TestPoolsAndAsyncWorkFromStartToStop(t *testing.T) {
	var pools *registry.Registry
	app := build(t, lifecycle.Module(parse(t, mailPools)), fx.Populate(&pools))
	email := pool(t, pools, "email")
	equal(t, "workers before the start", email.Stats().Workers, 0)
	wantUnbound(t)

	noError(t, app.Start(t.Context()))
	equal(t, "workers after it", email.Stats().Workers, 4)
	noError(t, async.Run("email", func() {}))

	noError(t, app.stop())
	equal(t, "state", email.Stats().State, executor.Terminated)
	mentions(t, async.Run("email", func() {}), "until its drain ends")
	mentions(t, app.Start(t.Context()), "cannot start a second time")
	wantUnbound(t)
}

func TestModuleListedFirstStopsLast(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := &database{}
		app := start(t, lifecycle.Module(parse(t, mailPools)), fx.Module("server", fx.Supply(db), fx.Provide(global), fx.Invoke(serve)))
		noError(t, app.stop())
		equal(t, "records", db.records.Load(), mailsPerServer)
	})
}

func TestRequireNamesEveryMissingPool(t *testing.T) {
	cfg := parse(t, mailPools)
	err := build(t, lifecycle.Require("sms", "email", "push"), lifecycle.Module(cfg)).Start(t.Context())
	equal(t, "is ErrUnknownPool", errors.Is(err, registry.ErrUnknownPool), true)
	mentions(t, err, `"sms"`, `"push"`, "audit, email")
	wantUnbound(t)

	mentions(t, build(t, lifecycle.Module(cfg), lifecycle.Require("")).Err(), "executors.default")
	noError(t, build(t, lifecycle.Module(cfg), lifecycle.Require("email", "audit")).Err())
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
		{lifecycle.Watch(), "no file"},
		{lifecycle.Customize[*database](nil), "nil function"},
		{lifecycle.Module(cfg, lifecycle.Option{}, lifecycle.WithRegistryOptions(registry.WithOptionsFor("sms"))), `unknown pool "sms"`},
		{fx.Options(lifecycle.Module(cfg), lifecycle.Module(cfg)), "already provided"},
		{lifecycle.Require("email"), "missing type: *registry.Registry"},
		{lifecycle.Watch("app.yaml"), "*registry.Registry"},
		{fx.Options(lifecycle.DrainBefore[*zap.Logger](), fx.Invoke(func(*zap.Logger) {})), "missing type"},
	} {
		mentions(t, build(t, c.option).Start(t.Context()), c.want)
	}
}

func TestWithoutALoggerFailuresGoToStandardError(t *testing.T) {
	file, err := os.Create(filepath.Join(t.TempDir(), "stderr"))
	noError(t, err)
	defer file.Close()
	defer func(stderr *os.File) { os.Stderr = stderr }(os.Stderr)
	os.Stderr = file

	app := fx.New(fx.NopLogger, lifecycle.Module(parse(t, "email: {core: 1, awaitTermination: 1m}")),
		onStart(func(context.Context) error { return errors.New("bounced") }))
	noError(t, errors.Join(app.Start(t.Context()), app.Stop(t.Context())))
	output, err := os.ReadFile(file.Name())
	noError(t, err)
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
	equal(t, "failure", (<-failures).Error(), "static: graph: bounced")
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
				noError(t, app.stop())
				equal(t, "failures recorded", db.records.Load(), 1)
			})
		})
	}
}

func TestReplacedRegistryIsTheOneBoundAndDrained(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		replacement, err := registry.New(parse(t, mailPools))
		noError(t, err)
		db := &database{}
		wantCleanStop(start(t, service(t, db), lifecycle.DrainBefore[*database](), fx.Replace(replacement)), db)
		stats := pool(t, replacement, "email").Stats()
		equal(t, "mails", stats.Succeeded, mailsPerServer)
		equal(t, "state", stats.State, executor.Terminated)
	})
}

func TestSecondGlobalApplicationFailsAndLeavesTheFirstBound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // which fails if a goroutine is left
		start(t, lifecycle.Module(parse(t, "first: {core: 1}")))
		second := build(t, lifecycle.Module(parse(t, mailPools)), fx.Invoke(func(pools *registry.Registry) error {
			return injected(pools)("email", func(context.Context) error { return nil })
		}))
		mentions(t, second.Start(t.Context()), "lifecycle.WithoutGlobal")
		noError(t, second.stop())
		noError(t, async.Run("first", func() {}))
	})
}

func TestStartThatFailsBeforeTheModuleLeavesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // which fails if a goroutine is left
		failing := fx.Invoke(func(lc fx.Lifecycle) { lc.Append(fx.StartHook(func() error { return errors.New("port in use") })) })
		app := build(t, fx.Module("early", failing), lifecycle.Module(parse(t, mailPools)), lifecycle.Watch("app.yaml"))
		mentions(t, app.Start(t.Context()), "port in use")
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
		mentions(t, app.Start(ctx), "deadline exceeded")
		synctest.Wait()
		noError(t, app.stop())
		equal(t, "state", pool(t, pools, "email").Stats().State, executor.Running)
		noError(t, pools.Shutdown(t.Context()))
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

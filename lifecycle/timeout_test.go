package lifecycle_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/fx"
	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/testkit"
	"github.com/poolhouse/poolhouse/lifecycle"
	"github.com/poolhouse/poolhouse/registry"
)

func TestStopTimeoutIsFiveQuartersOfTheLongestWaitPlusFifteenSeconds(t *testing.T) {
	for wait, want := range map[string]time.Duration{"0": 15 * time.Second, "20s": 40 * time.Second, "2m": 165 * time.Second} {
		cfg := parse(t, "audit: {core: 1, awaitTermination: 0}, email: {core: 1, awaitTermination: "+wait+"}")
		testkit.Equal(t, wait, build(t, lifecycle.StopTimeout(cfg)).StopTimeout(), want)
	}
	if got := build(t, lifecycle.StopTimeout(parse(t, "email: {awaitTermination: 2562047h}"))).StopTimeout(); got < 1000*time.Hour {
		t.Errorf("the longest possible wait overflowed to %v", got)
	}
}

func TestStopTimeoutLetsALongDrainFinishAfterASlowServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := parse(t, "email: {core: 1, awaitTermination: 1m}")
		app := start(t, lifecycle.Module(cfg), lifecycle.StopTimeout(cfg),
			onStart(func(context.Context) error { time.Sleep(74 * time.Second); return nil }),
			fx.Invoke(func(lc fx.Lifecycle) { lc.Append(fx.StopHook(func() { time.Sleep(15 * time.Second) })) }))
		testkit.NoError(t, app.stop())
		app.loggedNothing()
	})
}

func TestWaitLongerThanFxAllowsIsCutSoThatLaterHooksRun(t *testing.T) {
	for name, c := range map[string]struct {
		drainBefore  fx.Option
		stop, budget time.Duration
	}{
		"after a wait": {fx.Options(), 14700 * time.Millisecond, 2400 * time.Millisecond},
		"DrainBefore":  {lifecycle.DrainBefore[*database](), 13 * time.Second, 12 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				db := &database{}
				app := start(t, fx.Module("db", fx.Provide(db.open), fx.Invoke(func(*database) {})), c.drainBefore,
					lifecycle.Module(parse(t, "email: {core: 1, awaitTermination: 1m}")),
					onStart(func(context.Context) error { <-t.Context().Done(); return nil }))
				app.loggedOnce(zap.WarnLevel, "does not fit fx's stop timeout, so the drain may be cut short; add lifecycle.StopTimeout")

				began := time.Now()
				err := app.stop()
				testkit.Equal(t, "time to stop", time.Since(began), c.stop)
				testkit.Mentions(t, err, `pool "email"`)
				testkit.Equal(t, "fx ran out of time", errors.Is(err, context.DeadlineExceeded), false)
				testkit.Equal(t, "closed", db.closed.Load(), true)
				testkit.Equal[any](t, "budget", app.loggedOnce(zap.WarnLevel, "cuts awaitTermination short")["budget"], c.budget)
				wantUnbound(t)
			})
		})
	}
}

func TestCutIsLoggedEvenIfTheWorkEndsInTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		app := start(t, lifecycle.Module(parse(t, "email: {core: 1, awaitTermination: 1m}")),
			onStart(func(context.Context) error { time.Sleep(time.Second); return nil }))
		testkit.NoError(t, app.stop())
		testkit.Equal[any](t, "budget", app.loggedOnce(zap.WarnLevel, "cuts awaitTermination short")["budget"], 12*time.Second)
	})
}

func TestFailedStartDoesNotAskForAStopTimeoutThatIsThere(t *testing.T) {
	cfg := parse(t, "email: {core: 1, awaitTermination: 1m}")
	app := build(t, lifecycle.Module(cfg), lifecycle.StopTimeout(cfg),
		fx.Invoke(func(lc fx.Lifecycle) { lc.Append(fx.StartHook(func() error { return errors.New("port in use") })) }))
	ctx, cancel := context.WithTimeout(t.Context(), app.StartTimeout())
	defer cancel()
	testkit.Mentions(t, app.Start(ctx), "port in use")
	app.loggedNothing()
}

func TestLongestWaitThatFitsFxsDefaultIsNotWarnedOf(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		app := start(t, lifecycle.Module(parse(t, "email: {core: 1, awaitTermination: 12s}")))
		testkit.NoError(t, app.stop())
		app.loggedNothing()
	})
}

func TestGracePeriodCapsTheStopTimeout(t *testing.T) {
	cfg := parse(t, "email: {core: 1, awaitTermination: 20s}")
	for grace, want := range map[time.Duration]time.Duration{
		30 * time.Second: 28 * time.Second,
		time.Minute:      40 * time.Second,
		3 * time.Second:  time.Second,
	} {
		cfg.GracePeriod = grace
		testkit.Equal(t, grace.String(), build(t, lifecycle.StopTimeout(cfg)).StopTimeout(), want)
	}
}

func TestLossIsReportedWithinTheGracePeriod(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := parse(t, "email: {core: 1, awaitTermination: 20s}")
		cfg.GracePeriod = 30 * time.Second
		app := start(t, lifecycle.Module(cfg), lifecycle.StopTimeout(cfg),
			onStart(func(context.Context) error { <-t.Context().Done(); return nil }),
			fx.Invoke(func(lc fx.Lifecycle) { lc.Append(fx.StopHook(func() { time.Sleep(3 * time.Second) })) }))
		app.loggedNothing()
		began := time.Now()
		testkit.Mentions(t, app.stop(), "1 cancelled")
		testkit.Equal(t, "time to stop", time.Since(began), 27500*time.Millisecond)
		app.loggedOnce(zap.ErrorLevel, "lost work")
	})
}

func TestStartWarnsOfTimesThatDoNotFitTheGracePeriod(t *testing.T) {
	cfg := parse(t, "email: {core: 1, awaitTermination: 25s}")
	cfg.GracePeriod = 30 * time.Second
	start(t, lifecycle.Module(cfg, lifecycle.WithoutGlobal()), lifecycle.StopTimeout(cfg)).
		loggedOnce(zap.WarnLevel, "cut short; lower awaitTermination, or raise gracePeriod")

	cfg = parse(t, "email: {core: 1, awaitTermination: 5s}")
	cfg.GracePeriod = 10 * time.Second
	start(t, lifecycle.Module(cfg, lifecycle.WithoutGlobal())).loggedOnce(zap.WarnLevel, "may be killed before lost work is reported")
}

func TestDeadLettersAreSavedBeforeTheDatabaseCloses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg, db := parse(t, "email: {core: 1}"), &database{}
		var pools *registry.Registry
		app := start(t, lifecycle.Module(cfg), lifecycle.StopTimeout(cfg), lifecycle.DrainBefore[*database](), fx.Provide(db.open),
			lifecycle.Customize(func(db *database) registry.Option {
				return registry.WithPoolOptions(executor.WithDropHandler(func(ctx context.Context, _ executor.TaskInfo, _ error) {
					time.Sleep(10 * time.Millisecond)
					_ = db.write(ctx)
				}))
			}), fx.Populate(&pools))
		for range 401 {
			testkit.NoError(t, injected(pools)("email", func(context.Context) error { <-t.Context().Done(); return nil }))
		}
		testkit.Mentions(t, app.stop(), "400 dropped")
		testkit.Equal(t, "saved", db.records.Load(), 400)
	})
}

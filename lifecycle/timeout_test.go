package lifecycle_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/fx"
	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/internal/testkit"
	"github.com/poolhouse/poolhouse/lifecycle"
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
	for name, drainBefore := range map[string]fx.Option{"module's hook": fx.Options(), "DrainBefore": lifecycle.DrainBefore[*database]()} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				db := &database{}
				app := start(t, fx.Module("db", fx.Provide(db.open), fx.Invoke(func(*database) {})), drainBefore,
					lifecycle.Module(parse(t, "email: {core: 1, awaitTermination: 1m}")),
					onStart(func(context.Context) error { <-t.Context().Done(); return nil }))
				app.loggedOnce(zap.WarnLevel, "does not fit fx's stop timeout, so the drain may be cut short; add lifecycle.StopTimeout")

				began := time.Now()
				err := app.stop()
				testkit.Equal(t, "time to stop", time.Since(began), 13*time.Second)
				testkit.Mentions(t, err, `pool "email"`)
				testkit.Equal(t, "fx ran out of time", errors.Is(err, context.DeadlineExceeded), false)
				testkit.Equal(t, "closed", db.closed.Load(), true)
				testkit.Equal[any](t, "budget", app.loggedOnce(zap.WarnLevel, "cuts awaitTermination short")["budget"], 12*time.Second)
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

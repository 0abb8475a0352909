package registry_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/extension"
	"github.com/poolhouse/poolhouse/internal/inside"
	"github.com/poolhouse/poolhouse/internal/testkit"
)

// stallingFixture has a logger that stalls, until the test ends, once stall is called.
func stallingFixture(t *testing.T, pools string) (f fixture, stall func()) {
	t.Helper()
	var stalled atomic.Bool
	f = hookedFixture(t, pools, func(string) {
		if stalled.Load() {
			select {
			case <-t.Context().Done():
			case <-time.After(time.Hour):
			}
		}
	})
	return f, func() { stalled.Store(true) }
}

func wantBackWithin(t *testing.T, limit time.Duration, call func(context.Context) error) error {
	t.Helper()
	began := time.Now()
	err := within(limit, call)(t.Context())
	if took := time.Since(began); took >= limit {
		t.Errorf("returned after %v, with a deadline of %v", took, limit)
	}
	return err
}

func TestWarningsThatAClosingPoolHeldBackDoNotDelayShutdown(t *testing.T) {
	for _, finish := range []string{"true", "false"} {
		t.Run("waitForTasksToCompleteOnShutdown "+finish, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f, stall := stallingFixture(t, "email: {core: 1, queueCapacity: 0, waitForTasksToCompleteOnShutdown: "+finish+"}, push: {core: 1}")
				f.run("email", work(time.Second))
				for range 2 { // the second refusal's warning is held back
					testkit.Mentions(t, f.submit("email", nothing), "email")
				}
				time.Sleep(2 * time.Second)
				f.run("push", work(time.Hour))
				stall()
				testkit.Mentions(t, wantBackWithin(t, 5*time.Second, f.Shutdown), `pool "push": 0 dropped, 1 cancelled`)
				testkit.Equal(t, "push is closed", f.pool("push").Stats().State > executor.Running, true)
			})
		})
	}
}

// loggingSource logs when the drain begins, as the scheduler does with its skipped firings.
type loggingSource struct {
	extension.Source
	log func()
}

func (p loggingSource) StopFeeding()              { p.log() }
func (loggingSource) Close(context.Context) error { return nil }

func TestSourceThatLogsDoesNotDelayTheDrain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, stall := stallingFixture(t, "email: {core: 1}")
		door := inside.Of(f.Registry)
		_, err := door.Attach(inside.Scheduler, loggingSource{log: func() { door.Logger().Warn("firings skipped") }})
		testkit.NoError(t, err)
		f.run("email", untilStopping)
		stall()
		testkit.NoError(t, wantBackWithin(t, 5*time.Second, f.Shutdown))
	})
}

func TestCancellingADrainEndsItsWaitForTheLogger(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, stall := stallingFixture(t, "email: {core: 1}")
		stall()
		testkit.NoError(t, takes(t, 1100*time.Millisecond, func(ctx context.Context) error {
			ctx, cancel := context.WithCancel(ctx)
			time.AfterFunc(time.Second, cancel)
			return f.Drain(ctx)
		}))
	})
}

func TestLoggerThatPanicsDoesNotCostTheDrain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := hookedFixture(t, "email: {core: 1}", func(message string) {
			if strings.Contains(message, "drain") {
				panic("the log is closed")
			}
		})
		f.run("email", work(time.Second))
		testkit.NoError(t, takes(t, time.Second, f.Shutdown))
	})
}

package registry_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"go.uber.org/zap/zaptest/observer"

	"github.com/poolhouse/poolhouse/internal/inside"
	"github.com/poolhouse/poolhouse/internal/testkit"
	"github.com/poolhouse/poolhouse/registry"
)

// hookedFixture calls hook with each message that is logged.
func hookedFixture(t *testing.T, pools string, hook func(message string)) fixture {
	t.Helper()
	core, logs := observer.New(zap.InfoLevel)
	logger := zap.New(core, zap.Hooks(func(entry zapcore.Entry) error { hook(entry.Message); return nil }))
	r, err := registry.New(parse(t, pools), registry.WithLogger(logger))
	testkit.NoError(t, err)
	t.Cleanup(func() { _ = r.Shutdown(context.Background()) })
	return fixture{r, t, logs}
}

func TestDrainLogsItsStartWithTheBusyPoolsAndItsEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, "audit: {core: 1}, email: {core: 2, awaitTermination: 20s}, idle: {core: 1}")
		f.run("audit", work(time.Second))
		for range 5 {
			f.run("email", work(time.Second))
		}
		go func() {
			synctest.Wait() // the start must be logged before the wait, since a kill may follow
			testkit.Equal(t, "lines at the start", f.logs.Len(), 1)
		}()
		testkit.NoError(t, f.Shutdown(t.Context()))
		testkit.Equal(t, "start", fmt.Sprint(f.loggedOnce(zap.InfoLevel, "drain started")),
			`map[budget:20s busy:[pool "audit": 1 running, 0 queued pool "email": 2 running, 3 queued]]`)
		testkit.Equal(t, "end", fmt.Sprint(f.loggedOnce(zap.InfoLevel, "drain ended")), "map[lostWork:false took:3s]")
	})
}

func TestStalledLoggerDoesNotMakeShutdownOverrunItsDeadline(t *testing.T) {
	for name, stallsOn := range map[string]string{"a line of Apply": "setting changed", "every line": ""} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := hookedFixture(t, "email: {core: 1, max: 1}", func(message string) {
					if strings.Contains(message, stallsOn) {
						<-t.Context().Done()
					}
				})
				f.run("email", work(time.Hour))
				bigger := parse(t, "email: {core: 1, max: 2}")
				go func() { _ = f.Apply(bigger) }()
				synctest.Wait()
				testkit.Equal(t, "max while the logger stalls", f.pool("email").Settings().Max, 2)

				began := time.Now()
				testkit.Mentions(t, within(2*time.Second, f.Shutdown)(t.Context()), "1 cancelled")
				if took := time.Since(began); took >= 2*time.Second {
					t.Errorf("Shutdown took %v", took)
				}
			})
		})
	}
}

func TestLoggerMayCallTheRegistry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var f fixture
		var inHook atomic.Bool
		var heard atomic.Int64
		next := parse(t, "email: {core: 2, order: lifo}, push: {core: 1, waitForTasksToCompleteOnShutdown: false}")
		f = hookedFixture(t, "email: {core: 1}, gone: {core: 1}", func(string) {
			if inHook.Swap(true) {
				return
			}
			defer inHook.Store(false)
			heard.Add(1)
			door := inside.Of(f.Registry)
			f.Prestart()
			door.Observe()()
			door.Snapshot()
			_ = f.Apply(next)
		})
		testkit.NoError(t, f.Apply(next))
		f.run("email", work(time.Hour))
		f.run("push", work(time.Hour))
		testkit.Mentions(t, within(time.Second, f.Shutdown)(t.Context()), `pool "email"`)
		for _, message := range []string{"needs a restart", "no longer configured", "pool added", "stopped without", "cuts await", "lost work"} {
			if len(f.logged(message)) == 0 {
				t.Errorf("nothing logged %q", message)
			}
		}
		testkit.Equal(t, "the hook ran for the reload and the drain", heard.Load() >= 10, true)
	})
}

func TestLastOfConcurrentAppliesWinsInThePoolToo(t *testing.T) {
	f := newFixture(t, "email: {core: 1, max: 1}")
	for range 200 {
		var appliers sync.WaitGroup
		for limit := range 4 {
			cfg := parse(t, fmt.Sprintf("email: {core: 1, max: %d}", limit+1))
			appliers.Go(func() { testkit.Equal(t, "Apply", f.Apply(cfg), nil) })
		}
		appliers.Wait()
		testkit.Equal(t, "max", f.pool("email").Settings().Max, inside.Of(f.Registry).Config().Pools["email"].Max)
	}
}

type orderKey struct{}

func orderField(ctx context.Context) []zap.Field {
	return []zap.Field{zap.String("order", ctx.Value(orderKey{}).(string))}
}

func TestLogFieldsSayWhichRequestATaskWasFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		region := func(context.Context) []zap.Field { return []zap.Field{zap.String("region", "eu")} }
		f := newFixture(t, "email: {core: 1}", registry.WithLogFields(orderField), registry.WithLogFields(nil), registry.WithLogFields(region))
		testkit.NoError(t, f.Apply(parse(t, "email: {core: 1}, added: {core: 1}")))
		ctx := context.WithValue(t.Context(), orderKey{}, "A-17")
		testkit.NoError(t, f.pool("added").Execute(ctx, func(context.Context) error { return errors.New("bounced") }))
		inside.Of(f.Registry).LogRefusal(ctx, "sms", registry.ErrUnknownPool)
		synctest.Wait()

		for _, message := range []string{"task failed", "could not be submitted"} {
			line := f.loggedOnce(zap.ErrorLevel, message)
			testkit.Equal(t, message, fmt.Sprint(line["order"], " ", line["region"]), "A-17 eu")
		}
		testkit.Equal(t, "region of a line about no task", f.loggedOnce(zap.InfoLevel, "pool added")["region"], nil)
	})
}

func TestLogFieldsThatPanicDoNotCostTheLine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, "email: {core: 1}", registry.WithLogFields(orderField))
		testkit.NoError(t, f.pool("email").Execute(t.Context(), func(context.Context) error { return errors.New("bounced") }))
		synctest.Wait()
		line := f.loggedOnce(zap.ErrorLevel, "task failed")
		testkit.Equal(t, "error", line["error"], "bounced")
		testkit.Equal(t, "the panic is shown", strings.Contains(fmt.Sprint(line["logFieldsPanic"]), "interface conversion"), true)
	})
}

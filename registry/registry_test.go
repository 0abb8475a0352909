package registry_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/inside"
	"github.com/poolhouse/poolhouse/internal/testkit"
	"github.com/poolhouse/poolhouse/registry"
)

func TestGetNeverFallsBack(t *testing.T) {
	cfg := parse(t, "email: {core: 1}, audit: {core: 1}")
	cfg.Default = "email"
	f := fixtureOf(t, cfg)
	testkit.Equal(t, "names", fmt.Sprint(f.Names()), "[audit email]")
	testkit.Equal(t, "default", f.pool(""), f.pool("email"))

	for _, name := range []string{"Email", "sms"} {
		pool, err := f.Get(name)
		if pool != nil || !errors.Is(err, registry.ErrUnknownPool) {
			t.Errorf("Get(%q) = %v, %v; want ErrUnknownPool", name, pool, err)
		}
		testkit.Mentions(t, err, `"`+name+`"`, "audit, email")
	}
}

func TestEmptyNameNeedsADefault(t *testing.T) {
	_, err := newFixture(t, "email: {core: 1}").Get("")
	testkit.Equal(t, "is ErrUnknownPool", errors.Is(err, registry.ErrUnknownPool), true)
	testkit.Mentions(t, err, "executors.default", "email")
}

func TestConfigBuiltInCodeIsNamedByItsKeysAndCopied(t *testing.T) {
	pool := config.DefaultPool()
	pool.Name = "ignored"
	cfg := &config.Config{Pools: map[string]config.Pool{"email": pool}}
	f := fixtureOf(t, cfg)
	testkit.NoError(t, f.Apply(cfg))
	clear(cfg.Pools)

	settings := f.pool("email").Settings()
	testkit.Equal(t, "name", settings.Name, "email")
	testkit.Equal(t, "prefix", settings.ThreadNamePrefix, "email-")
	testkit.Equal(t, "log lines", f.logs.Len(), 0)
}

func TestNewNamesTheCauseOfBadInput(t *testing.T) {
	good := parse(t, "email: {core: 1}")
	inverted := config.DefaultPool()
	inverted.Core, inverted.Max = 5, 2
	for want, c := range map[string]struct {
		cfg    *config.Config
		option registry.Option
	}{
		"configuration is nil":               {},
		"no pools":                           {cfg: &config.Config{}},
		"executors.pools.email.max":          {cfg: &config.Config{Pools: map[string]config.Pool{"email": {}}}},
		"core (5) is above max (2)":          {cfg: &config.Config{Pools: map[string]config.Pool{"email": inverted}}},
		"executors.default":                  {cfg: &config.Config{Default: "sms", Pools: good.Pools}},
		`WithOptionsFor: unknown pool "sms"`: {good, registry.WithOptionsFor("sms")},
		`WithOptionsFor: unknown pool ""`:    {&config.Config{Default: "email", Pools: good.Pools}, registry.WithOptionsFor("")},
		"WithErrorHandler was given nil":     {good, registry.WithPoolOptions(executor.WithErrorHandler(nil))},
	} {
		_, err := registry.New(c.cfg, c.option, registry.WithLogger(nil))
		testkit.Mentions(t, err, want)
	}
}

func TestNilContextIsAnErrorAndBeginsNoDrain(t *testing.T) {
	f := newFixture(t, "email: {core: 1}")
	for _, call := range []func(context.Context) error{f.WaitIdle, f.Drain, f.Shutdown} {
		testkit.Mentions(t, call(nil), "context is nil")
	}
	testkit.NoError(t, f.Apply(parse(t, "email: {core: 2}")))
}

func TestNewWarnsOfAMaxThatIsNeverReached(t *testing.T) {
	f := newFixture(t, "email: {core: 2, max: 8, queueCapacity: unbounded}, audit: {core: 2, max: 8}")
	testkit.Equal(t, "pool", f.loggedOnce(zap.WarnLevel, "max (8) is never reached")["pool"], "email")
	testkit.Equal(t, "log lines", f.logs.Len(), 1)
}

func TestOnlyPrestartStartsWorkers(t *testing.T) {
	f := newFixture(t, "warm: {core: 3, prestart: true}, cold: {core: 3}")
	testkit.Equal(t, "workers after New", f.pool("warm").Stats().Workers, 0)
	f.Prestart()
	testkit.Equal(t, "warm workers", f.pool("warm").Stats().Workers, 3)
	testkit.Equal(t, "cold workers", f.pool("cold").Stats().Workers, 0)
}

func TestOptionsForOnePoolComeAfterThoseForAll(t *testing.T) {
	var calls []string
	note := func(label string) executor.Option {
		return executor.WithDecorator(func(_ context.Context, task executor.TaskInfo, next executor.Task) executor.Task {
			return func(ctx context.Context) error {
				calls = append(calls, label+":"+task.Pool)
				return next(ctx)
			}
		})
	}
	f := newFixture(t, "email: {core: 1}", registry.WithOptionsFor("email", note("one")), registry.WithPoolOptions(note("all")))
	testkit.NoError(t, f.Apply(parse(t, "email: {core: 1}, added: {core: 1}")))
	for _, pool := range []string{"email", "added"} {
		f.run(pool, nothing)
		testkit.NoError(t, f.WaitIdle(t.Context()))
	}
	testkit.Equal(t, "calls", fmt.Sprint(calls), "[all:email one:email all:added]")
}

func TestFailuresAreLoggedWithPoolWorkerAndTask(t *testing.T) {
	f := newFixture(t, "email: {core: 1, threadNamePrefix: mailer-}")
	f.run("email", func(context.Context) error { return errors.New("bounced") }, executor.Name("send-receipt"))
	testkit.NoError(t, f.WaitIdle(t.Context()))
	testkit.Equal(t, "fields", fmt.Sprint(f.loggedOnce(zap.ErrorLevel, "task failed")),
		"map[error:bounced pool:email task:send-receipt worker:mailer-1]")

	f.logs.TakeAll()
	f.run("email", func(context.Context) error { panic("boom") })
	testkit.NoError(t, f.WaitIdle(t.Context()))
	if stack := fmt.Sprint(f.loggedOnce(zap.ErrorLevel, "task failed")["stack"]); !strings.Contains(stack, t.Name()) {
		t.Errorf("the stack does not show the task:\n%s", stack)
	}
}

func TestRefusalsAreLoggedRateLimitedWithCounts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, "email: {core: 1, queueCapacity: 0}")
		f.run("email", work(time.Second))
		for range 100 {
			testkit.Mentions(t, f.submit("email", nothing), "rejected")
		}
		testkit.NoError(t, f.Shutdown(t.Context()))
		var counts []any
		for _, line := range f.logged("refusing tasks") {
			counts = append(counts, line["count"])
		}
		testkit.Equal(t, "counts", fmt.Sprint(counts), "[1 99]")
	})
}

func TestStuckTaskIsLoggedOnceWithItsStack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, "email: {core: 2, stuckAfter: 30s}, unwatched: {core: 1}")
		f.run("email", func(context.Context) error { time.Sleep(5 * time.Minute); return nil }, executor.Name("send-receipt"))
		f.run("email", work(29*time.Second))
		f.run("unwatched", work(5*time.Minute))
		testkit.NoError(t, f.WaitIdle(t.Context()))

		line := f.loggedOnce(zap.WarnLevel, "stuck")
		testkit.Equal(t, "worker", line["worker"], "email-1")
		testkit.Equal(t, "task", line["task"], "send-receipt")
		testkit.Equal[any](t, "running", line["running"], 30*time.Second)
		if stack := fmt.Sprint(line["stack"]); !strings.Contains(stack, "time.Sleep") {
			t.Errorf("the stack does not show where the task is:\n%s", stack)
		}
	})
}

func TestTasksAreTimedWhileAnyoneObserves(t *testing.T) {
	f := newFixture(t, "email: {core: 1}")
	timedAfterOneMore := func(pool string) uint64 {
		f.run(pool, nothing)
		testkit.NoError(t, f.WaitIdle(t.Context()))
		_, _, details := inside.Of(f.pool(pool)).Snapshot()
		ran := details.Ran
		return ran.Count()
	}
	testkit.Equal(t, "unobserved", timedAfterOneMore("email"), 0)

	stopFirst, stopSecond := inside.Of(f.Registry).Observe(), inside.Of(f.Registry).Observe()
	stopFirst()
	stopFirst()
	testkit.NoError(t, f.Apply(parse(t, "email: {core: 1}, added: {core: 1}")))
	testkit.Equal(t, "observed", timedAfterOneMore("email"), 1)
	testkit.Equal(t, "added while observed", timedAfterOneMore("added"), 1)

	stopSecond()
	testkit.Equal(t, "no longer observed", timedAfterOneMore("added"), 1)
}

package async_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/poolhouse/poolhouse/async"
	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/testkit"
	"github.com/poolhouse/poolhouse/registry"
)

const twoPools = `
executors:
  default: email
  pools:
    email: {core: 1}
    tiny: {core: 1, queueCapacity: 0}
`

func newPools(t *testing.T) (*registry.Registry, *observer.ObservedLogs) {
	t.Helper()
	cfg, err := config.Parse([]byte(twoPools))
	testkit.NoError(t, err)
	core, logs := observer.New(zap.WarnLevel)
	pools, err := registry.New(cfg, registry.WithLogger(zap.New(core)))
	testkit.NoError(t, err)
	t.Cleanup(func() { testkit.NoError(t, pools.Shutdown(context.Background())) })
	return pools, logs
}

func bindPools(t *testing.T) (*registry.Registry, *observer.ObservedLogs) {
	t.Helper()
	pools, logs := newPools(t)
	unbind, err := async.Bind(pools)
	testkit.NoError(t, err)
	t.Cleanup(unbind)
	return pools, logs
}

func matches(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("got the error %v, want %v", err, want)
	}
}

// field lists one field of every line in the log.
func field(logs *observer.ObservedLogs, key string) string {
	var values []any
	for _, entry := range logs.All() {
		values = append(values, entry.ContextMap()[key])
	}
	return fmt.Sprint(values)
}

func poolName(ctx context.Context) (string, error) { return executor.PoolName(ctx), nil }

func TestRunTakesAllFourShapes(t *testing.T) {
	pools, logs := bindPools(t)
	var ran []string
	testkit.NoError(t, errors.Join(
		async.Run("email", func() { ran = append(ran, "plain") }),
		async.Run("email", func() error { return errors.New("first") }),
		async.Run("email", func(ctx context.Context) { ran = append(ran, executor.WorkerName(ctx)) }),
		async.Run("email", func(ctx context.Context) error { return errors.New(executor.PoolName(ctx)) }, executor.Name("last")),
	))
	testkit.NoError(t, pools.WaitIdle(t.Context()))
	if got, want := fmt.Sprint(ran, field(logs, "error"), field(logs, "task")), "[plain email-1][first email][<nil> last]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestNilFunctionIsRefusedAndLogged(t *testing.T) {
	_, logs := bindPools(t)
	_, callErr := async.Call[int](t.Context(), "email", nil)
	for _, err := range []error{
		callErr,
		async.Run[func()]("email", nil),
		async.Run[func() error]("email", nil),
		async.Run[func(context.Context)]("email", nil),
		async.RunContext[executor.Task](t.Context(), "email", nil),
	} {
		testkit.Mentions(t, err, "nil function")
	}
	if got := field(logs, "error"); !strings.Contains(got, "nil function") {
		t.Errorf("logged %s", got)
	}
}

func TestNilContextIsRefused(t *testing.T) {
	pools, _ := bindPools(t)
	var none context.Context
	for _, ctx := range []context.Context{none, async.WithRegistry(none, pools)} {
		testkit.Mentions(t, async.RunContext(ctx, "email", func() {}), "context is nil")
		_, err := async.Call(ctx, "email", poolName)
		testkit.Mentions(t, err, "context is nil")
	}
}

func TestUnknownPoolIsRefused(t *testing.T) {
	bindPools(t)
	err := async.Run("sms", func() { t.Error("the task ran") })
	matches(t, err, registry.ErrUnknownPool)
	testkit.Mentions(t, err, `"sms"; the pools are email, tiny`)
	_, err = async.Call(t.Context(), "sms", poolName)
	matches(t, err, registry.ErrUnknownPool)
}

func TestEmptyNameIsTheDefaultPool(t *testing.T) {
	bindPools(t)
	future, err := async.Call(t.Context(), "", poolName)
	testkit.NoError(t, err)
	if name, err := future.Get(t.Context()); name != "email" || err != nil {
		t.Errorf("ran on %q with the error %v", name, err)
	}
}

func TestRunContextOutlivesItsContextAndCallDoesNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pools, _ := bindPools(t)
		type key struct{}
		request, end := context.WithCancel(context.WithValue(t.Context(), key{}, "value"))
		look := func(ctx context.Context) (string, error) {
			time.Sleep(time.Second)
			return fmt.Sprint(ctx.Value(key{}), " ", ctx.Err()), ctx.Err()
		}
		var run string
		testkit.NoError(t, async.RunContext(request, "email", func(ctx context.Context) { run, _ = look(ctx) }))
		future, err := async.Call(request, "tiny", look)
		testkit.NoError(t, err)
		synctest.Wait()
		end()

		testkit.NoError(t, pools.WaitIdle(t.Context()))
		if called, _ := future.Get(t.Context()); run != "value <nil>" || called != "value context canceled" {
			t.Errorf("RunContext saw %q and Call saw %q", run, called)
		}
	})
}

func TestRefusalsAreLoggedRateLimitedAndCountedOnce(t *testing.T) {
	for pool, want := range map[string]error{"tiny": executor.ErrRejected, "sms": registry.ErrUnknownPool} {
		t.Run(pool, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				pools, logs := bindPools(t)
				testkit.NoError(t, async.Run("tiny", func(ctx context.Context) { <-executor.Stopping(ctx) }))
				refuse := func(times int) {
					for range times {
						matches(t, async.Run(pool, func() {}), want)
					}
				}
				refuse(1000)
				time.Sleep(11 * time.Second)
				refuse(5)
				testkit.NoError(t, pools.Shutdown(t.Context()))

				if got := field(logs, "count"); got != "[1 999 5]" {
					t.Errorf("logged the counts %s", got)
				}
				if logs.FilterField(zap.String("pool", pool)).Len() != logs.Len() {
					t.Errorf("logged the pools %s", field(logs, "pool"))
				}
			})
		})
	}
}

func TestRunOfATaskAllocatesNothing(t *testing.T) {
	pools, _ := bindPools(t)
	testkit.NoError(t, async.Run("email", func(ctx context.Context) { <-executor.Stopping(ctx) }))
	task := func(context.Context) error { return nil }
	if allocations := testing.AllocsPerRun(900, func() { _ = async.Run("email", task) }); allocations != 0 {
		t.Errorf("%v allocations a task", allocations)
	}
	testkit.NoError(t, pools.Drain(t.Context()))
}

func TestFunctionOnADurablePoolRunsAndIsWarnedOfOnce(t *testing.T) {
	cfg, err := config.Parse([]byte(twoPools))
	testkit.NoError(t, err)
	email := cfg.Pools["email"]
	email.Durable = true
	cfg.Pools["email"] = email
	core, logs := observer.New(zap.WarnLevel)
	pools, err := registry.New(cfg, registry.WithLogger(zap.New(core)))
	testkit.NoError(t, err)

	for _, pool := range []string{"tiny", "", "email", "email"} {
		testkit.NoError(t, async.RunContext(async.WithRegistry(t.Context(), pools), pool, func() {}))
	}
	testkit.NoError(t, pools.Shutdown(t.Context()))
	testkit.Equal(t, "accepted", accepted(t, pools, "email"), 3)
	testkit.Equal(t, "pools warned of", field(logs.FilterMessageSnippet("will not survive a crash"), "pool"), "[email]")
}

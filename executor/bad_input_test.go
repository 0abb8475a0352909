package executor_test

import (
	"bytes"
	"context"
	"log/slog"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poolhouse/poolhouse/executor"
)

func TestNilArgumentsAreErrorsThatNameTheCause(t *testing.T) {
	var noContext context.Context
	pool := newPool(t, fixed(1, 1, executor.Abort))
	for _, c := range []struct {
		ctx   context.Context
		pool  *executor.Pool
		fn    call
		cause string
	}{
		{noContext, pool, returning(1), "context is nil"},
		{t.Context(), nil, returning(1), "pool is nil"},
		{t.Context(), pool, nil, "nil function"},
	} {
		task := nothing
		if c.fn == nil {
			task = nil
		}
		fails(t, c.pool.Execute(c.ctx, task), nil, c.cause)
		_, err := executor.Submit(c.ctx, c.pool, c.fn)
		fails(t, err, nil, c.cause)
		for _, invoke := range invokers {
			fails(t, invoke(c.ctx, c.pool, returning(1), c.fn), nil, c.cause)
		}
	}
	fails(t, invokers["InvokeAny"](t.Context(), pool), nil, "at least one task")
	equal(t, "accepted", pool.Stats().Accepted, 0)

	future := must(executor.Submit(t.Context(), pool, returning(1)))
	_, getErr := future.Get(noContext)
	_, joinErr := future.Join(noContext)
	for _, err := range []error{getErr, joinErr, pool.AwaitTermination(noContext), pool.Shutdown(noContext)} {
		fails(t, err, nil, "context is nil")
	}
	equal(t, "names", executor.WorkerName(noContext)+executor.PoolName(noContext), "")
	equal(t, "Stopping", executor.Stopping(noContext), nil)
}

func TestNilHooksAreErrors(t *testing.T) {
	for name, option := range map[string]executor.Option{
		"WithErrorHandler":     executor.WithErrorHandler(nil),
		"WithDropHandler":      executor.WithDropHandler(nil),
		"WithRejectionHandler": executor.WithRejectionHandler(nil),
		"WithDecorator":        executor.WithDecorator(nil),
		"WithContextFilter":    executor.WithContextFilter(nil),
		"WithTerminatedHook":   executor.WithTerminatedHook(nil),
		"WithLogger":           executor.WithLogger(nil),
	} {
		_, err := executor.New(fixed(1, 0, executor.Abort), option)
		fails(t, err, nil, name, "nil")
	}
}

func TestZeroOptionsDoNothing(t *testing.T) {
	pool := newPool(t, fixed(1, 0, executor.Abort), executor.Option{})
	ok(t, errorOf(must(executor.Submit(t.Context(), pool, returning(1), executor.TaskOption{}))))
}

func TestInvalidSettingsAreRefusedAndChangeNothing(t *testing.T) {
	for words, spoil := range map[string]func(*executor.Settings){
		"core is -1":                func(s *executor.Settings) { s.Core = -1 },
		"core cannot be unbounded":  func(s *executor.Settings) { s.Core, s.Max = executor.Unbounded, executor.Unbounded },
		"max is 0":                  func(s *executor.Settings) { s.Core, s.Max = 0, 0 },
		"core (3) is above max (2)": func(s *executor.Settings) { s.Core = 3 },
		"queueCapacity is -1":       func(s *executor.Settings) { s.QueueCapacity = -1 },
		"keepAlive is -1s":          func(s *executor.Settings) { s.KeepAlive = -time.Second },
		"allowCoreTimeout needs":    func(s *executor.Settings) { s.AllowCoreTimeout = true },
		"taskTimeout is -1s":        func(s *executor.Settings) { s.TaskTimeout = -time.Second },
		"queueTimeout is -1s":       func(s *executor.Settings) { s.QueueTimeout = -time.Second },
		"policy is unknown(5)":      func(s *executor.Settings) { s.Policy = 5 },
		"order is unknown(-1)":      func(s *executor.Settings) { s.Order = -1 },
		"growth is unknown(3)":      func(s *executor.Settings) { s.Growth = 3 },
		"breaker.failureRate is 50": func(s *executor.Settings) {
			s.Breaker = executor.Breaker{FailureRate: 50, Minimum: 1, Wait: 1, MaxWait: 1}
		},
		"breaker.minimum is 0": func(s *executor.Settings) { s.Breaker.FailureRate = 0.5 },
		"maxWait no shorter": func(s *executor.Settings) {
			s.Breaker = executor.Breaker{FailureRate: 1, Minimum: 1, Wait: 2, MaxWait: 1}
		},
	} {
		pool := newPool(t, fixed(2, 1, executor.Abort))
		before := pool.Settings()
		settings := before
		settings.ThreadNamePrefix = "valid-"
		spoil(&settings)
		_, err := executor.New(settings)
		fails(t, err, nil, `"test"`, words)
		fails(t, pool.Reconfigure(settings), nil, words)
		equal(t, "settings", pool.Settings(), before)
	}
}

func TestReconfigureReportsEveryFaultAndKeepsNameAndOrder(t *testing.T) {
	pool := newPool(t, fixed(1, 1, executor.Abort))
	err := pool.Reconfigure(executor.Settings{Name: "other", Order: executor.LIFO, QueueCapacity: -1})
	fails(t, err, nil, "name cannot change", "order cannot change", "max is 0", "queueCapacity is -1")
}

func TestANilPointerReturnedAsAnErrorIsSurvived(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, fixed(1, 1, executor.Abort), executor.WithLogger(slog.New(slog.NewTextHandler(new(bytes.Buffer), nil))))
		ok(t, pool.Execute(t.Context(), func(context.Context) error { return (*strconv.NumError)(nil) }))
		equal(t, "the next task's worker", workerOfNextTask(t, pool), "test-1")
		equal(t, "failed", pool.Stats().Failed, 1)
	})
}

package registry_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/testkit"
)

// attemptsOf runs a task that always fails on the pool "a", and returns when its attempts started.
func (f fixture) attemptsOf(options ...executor.TaskOption) string {
	var starts []time.Duration
	began := time.Now()
	f.run("a", func(context.Context) error {
		starts = append(starts, time.Since(began))
		return errors.New("refused")
	}, options...)
	testkit.NoError(f.t, f.WaitIdle(f.t.Context()))
	return fmt.Sprint(starts)
}

// timeoutOf returns how long a task of that name has on the pool "a", or 0.
func (f fixture) timeoutOf(name string) (timeout time.Duration) {
	f.run("a", func(ctx context.Context) error {
		if deadline, has := ctx.Deadline(); has {
			timeout = time.Until(deadline)
		}
		return nil
	}, executor.Name(name))
	testkit.NoError(f.t, f.WaitIdle(f.t.Context()))
	return timeout
}

func TestRetryingGoesAboveTheTasksRetryAndThatAboveThePools(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, `a: {retry: {attempts: 3, jitter: 0}, tasks: {more: {retry: 4}, once: {retry: none},
			hasty: {retry: {backoff: 0}}, slow: {retry: {backoff: 5m}}, capped: {retry: {maxBackoff: 1m}}}}`)
		for name, want := range map[string]string{
			"other": "[0s 1s 3s]", "more": "[0s 1s 3s 7s]", "once": "[0s]", "hasty": "[0s 0s 0s]", "slow": "[0s 5m0s 10m0s]",
		} {
			testkit.Equal(t, name, f.attemptsOf(executor.Name(name)), want)
		}
		twice, hourly := executor.Retrying(executor.Retry{Attempts: 2}), executor.Retrying(executor.Retry{Backoff: time.Hour})
		testkit.Equal(t, "the task's backoff", f.attemptsOf(twice, executor.Name("slow")), "[0s 5m0s]")
		testkit.Equal(t, "turned on again", f.attemptsOf(twice, executor.Name("once")), "[0s 1s]")
		testkit.Equal(t, "a default maxBackoff", f.attemptsOf(hourly, executor.Name("slow")), "[0s 1h0m0s 2h0m0s]")
		testkit.Equal(t, "a chosen maxBackoff", f.attemptsOf(hourly, executor.Name("capped")), "[0s 1m0s 2m0s]")
	})
}

func TestATaskHasItsOwnTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, "a: {max: 1, taskTimeout: 10s, tasks: {long: {taskTimeout: 5m}, free: {taskTimeout: none}}}, b: {tasks.long.taskTimeout: 5m}")
		testkit.Equal(t, "time-outs", fmt.Sprint(f.timeoutOf("long"), f.timeoutOf("free"), f.timeoutOf("other")), "5m0s 0s 10s")

		f.run("b", func(ctx context.Context) error { <-ctx.Done(); return context.Cause(ctx) }, executor.Name("long"))
		testkit.NoError(t, takes(t, 5*time.Minute, f.WaitIdle))
		testkit.Equal(t, "error", f.loggedOnce(zap.ErrorLevel, "task failed")["error"], any(`pool "b": the task ran past the taskTimeout of 5m0s`))
	})
}

func TestATaskFollowsReconfigureWhereItSetsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const tasks = "tasks: {slow: {retry: {attempts: 2, backoff: 5m, jitter: 0}}}"
		f := newFixture(t, "a: {"+tasks+"}")
		settings := f.pool("a").Settings()
		settings.TaskTimeout, settings.Retry.MaxBackoff = time.Hour, 30*time.Second
		testkit.NoError(t, f.pool("a").Reconfigure(settings))
		testkit.NoError(t, f.Apply(parse(t, "a: {keepAlive: 1s, "+tasks+"}")))
		testkit.Equal(t, "time-out", f.timeoutOf("slow"), time.Hour)
		testkit.Equal(t, "attempts", f.attemptsOf(executor.Name("slow")), "[0s 30s]")
	})
}

func TestReloadChangesATasksSettingsAndLogsEachChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const before = "a: {taskTimeout: 10s, tasks: {gone: {taskTimeout: 1s}, kept: {retry: 2}}}"
		f := newFixture(t, before)
		testkit.NoError(t, f.Apply(parse(t, before)))
		testkit.NoError(t, f.Apply(parse(t, "a: {taskTimeout: 20s, tasks: {kept: {retry: 3}, new: {taskTimeout: none}}}, b: {tasks.c.retry: 2}")))
		testkit.Equal(t, "time-outs", fmt.Sprint(f.timeoutOf("gone"), f.timeoutOf("kept"), f.timeoutOf("new")), "20s 20s 0s")
		testkit.Equal(t, "changes", fmt.Sprint(f.logged("setting changed")), "["+
			"map[new:20s old:10s pool:a setting:taskTimeout] "+
			"map[new:20s old:1s pool:a setting:taskTimeout task:gone] "+
			"map[new:3 old:2 pool:a setting:retry.attempts task:kept] "+
			"map[new:none old:10s pool:a setting:taskTimeout task:new]]")
		testkit.Equal(t, "of the added pool", f.loggedOnce(zap.InfoLevel, "pool added")["tasks.c.retry.attempts"], any("2"))
	})
}

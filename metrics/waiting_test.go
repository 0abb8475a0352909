package metrics_test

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
	"github.com/poolhouse/poolhouse/internal/testkit"
	"github.com/poolhouse/poolhouse/metrics"
	"github.com/poolhouse/poolhouse/registry"
	"github.com/poolhouse/poolhouse/schedule"
)

func fail(context.Context) error { return errors.New("no") }

// ExecutorSaturated relies on this.
func TestOnlyTasksThatAWorkerWouldHelpWaitForOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pools := newPools(t, `
			busy: {core: 1}, keyed: {core: 8}, delayed: {core: 1}, mixed: {core: 1},
			paused: {core: 1, paused: true}, limited: {core: 4, rateLimit: 1/m}`)
		gatherer := collect(t, pools)
		submit := func(pool string, count int, options ...executor.TaskOption) {
			for range count {
				testkit.NoError(t, must(pools.Get(pool)).Execute(t.Context(), sleep(time.Hour), options...))
			}
		}
		submit("busy", 4)
		submit("keyed", 4, executor.Key("ann"))
		submit("delayed", 1)
		submit("delayed", 3, executor.After(time.Minute))
		submit("paused", 3)
		submit("limited", 4)
		submit("mixed", 3)
		submit("mixed", 3, executor.Key("ann"), executor.After(time.Minute))
		time.Sleep(time.Second)
		expect(t, gatherer,
			`executor_waiting_for_worker_tasks{name="busy"} 3`,
			`executor_waiting_for_worker_tasks{name="keyed"} 0`, `executor_waiting_for_key_tasks{name="keyed"} 3`,
			`executor_waiting_for_worker_tasks{name="delayed"} 0`, `executor_delayed_tasks{name="delayed"} 3`,
			`executor_waiting_for_worker_tasks{name="paused"} 0`, `executor_paused{name="paused"} 1`, `executor_paused{name="busy"} 0`,
			`executor_waiting_for_worker_tasks{name="limited"} 0`, `executor_rate_limited{name="limited"} 1`,
			`executor_waiting_for_worker_tasks{name="mixed"} 2`)
	})
}

func TestRetriedTaskEndsOnceAndRunsSeveralTimes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pools := newPools(t, "email: {retry: 3, stuckAfter: 90s}")
		gatherer := register(t, metrics.NewCollectorByTaskName(pools))
		testkit.NoError(t, must(pools.Get("email")).Execute(t.Context(), fail, executor.Name("send")))
		synctest.Wait()
		expect(t, gatherer, `executor_delayed_tasks{name="email"} 1`, `executor_failed_tasks_total{name="email"} 0`)
		time.Sleep(time.Minute)
		expect(t, gatherer,
			`executor_stuck_after_seconds{name="email"} 90`,
			`executor_accepted_tasks_total{name="email"} 1`,
			`executor_retries_total{name="email"} 2`,
			`executor_idle_seconds_count{name="email"} 3`,
			`executor_failed_tasks_total{name="email"} 1`,
			`executor_task_completed_total{name="email",outcome="failed",task="send"} 1`,
			`executor_task_retries_total{name="email",task="send"} 2`,
			`executor_task_seconds_count{name="email",task="send"} 3`)
	})
}

func TestSeriesByTaskNameAreBounded(t *testing.T) {
	pools := newPools(t, "email: {}")
	gatherer := register(t, metrics.NewCollectorByTaskName(pools))
	for i := range 500 {
		testkit.NoError(t, must(pools.Get("email")).Execute(t.Context(), sleep(0), executor.Name(fmt.Sprint(i, strings.Repeat("€", 100)))))
	}
	testkit.NoError(t, pools.WaitIdle(t.Context()))
	expect(t, gatherer, `executor_task_completed_total{name="email",outcome="succeeded",task="(other)"} 400`)
	testkit.Equal(t, "series", strings.Count(exposition(gatherer), "\nexecutor_task_"), 101*23)
}

func TestSchedulesReportTheirRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := must(config.Parse([]byte(`executors: {default: jobs, pools: {jobs: {core: 2}}, schedules: {slow: {fixedRate: 10s}, broken: {fixedRate: 10s}}}`)))
		pools := must(registry.New(cfg, registry.WithLogger(zap.NewNop())))
		defer func() { _ = pools.Shutdown(t.Context()) }()
		gatherer, start := collect(t, pools), float64(time.Now().Unix())
		must(schedule.Start(pools, map[string]executor.Task{"slow": sleep(15 * time.Second), "broken": fail}))
		time.Sleep(36 * time.Second)
		expect(t, gatherer,
			`executor_schedule_runs_total{name="jobs",outcome="succeeded",schedule="slow"} 2`,
			`executor_schedule_runs_total{name="jobs",outcome="failed",schedule="broken"} 4`,
			`executor_schedule_skips_total{name="jobs",schedule="slow"} 2`,
			`executor_schedule_failing{name="jobs",schedule="slow"} 0`,
			`executor_schedule_failing{name="jobs",schedule="broken"} 1`,
			`executor_schedule_last_success_timestamp_seconds{name="jobs",schedule="broken"} 0`,
			fmt.Sprint(`executor_schedule_last_success_timestamp_seconds{name="jobs",schedule="slow"} `, start+35),
			fmt.Sprint(`executor_schedule_next_run_timestamp_seconds{name="jobs",schedule="slow"} `, start+40))
	})
}

package admin

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/testkit"
	"github.com/poolhouse/poolhouse/schedule"
)

func decline(context.Context) error { return errors.New("card declined") }

func TestFirstAnswerNamesTheFailingTaskAndHasTheHistory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHandler(t, "payments: {core: 4, taskTimeout: 500ms}")
		for range 30 {
			execute(t, h, "payments", sleep(40*time.Millisecond), executor.Name("refund"))
			execute(t, h, "payments", decline, executor.Name("charge-card"))
			time.Sleep(time.Second)
		}
		execute(t, h, "payments", func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }, executor.Name("settle"))
		for range 2 {
			execute(t, h, "payments", func(context.Context) error { panic("no such account") }, executor.Name("audit"))
		}
		time.Sleep(time.Second)
		expectJSON(t, h, `{"pools": [{
			"verdict": "failing", "severity": "critical",
			"failures": [
				{"name": "charge-card", "count": 30, "error": "card declined", "time": "2000-01-01T00:00:29Z", "stack": "", "timedOut": false},
				{"name": "audit", "count": 2},
				{"name": "settle", "count": 1, "timedOut": true}],
			"tasks": [
				{"name": "audit", "count": 2, "failed": 2},
				{"name": "charge-card", "count": 30, "failed": 30, "retried": 0},
				{"name": "refund", "count": 30, "failed": 0},
				{"name": "settle", "medianSeconds": 0.5, "p99Seconds": 0.5}]}]}`)

		pool := getStatus(t, h).Pools[0]
		if !strings.Contains(pool.Reason, "charge-card") || len(pool.History) < 30 || !strings.Contains(pool.Failures[1].Stack, "diagnosis_test.go") {
			t.Errorf("got the reason %q, %d steps of history, and the panic %+v", pool.Reason, len(pool.History), pool.Failures[1])
		}
	})
}

func TestAdviceHasTheKeyAndItsValue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHandler(t, "email: {core: 1, max: 2, growth: eager, queueCapacity: 10, policy: discard}")
		for range 3000 {
			execute(t, h, "email", sleep(100*time.Millisecond))
			time.Sleep(10 * time.Millisecond)
		}
		expectJSON(t, h, `{"pools": [{"verdict": "refusing", "advice": [{"key": "max", "value": "13"}]}]}`)
		time.Sleep(time.Minute)
	})
}

func TestJSONShowsWhatTasksWaitFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHandler(t, `
			a: {retry: {attempts: 3, backoff: 10s, jitter: 0}}, b: {paused: true}, c: {rateLimit: 1/m}, d: {}`)
		execute(t, h, "a", decline)
		execute(t, h, "a", hang, executor.After(time.Hour))
		for range 2 {
			execute(t, h, "c", hang)
			execute(t, h, "d", hang, executor.Key("ann"))
		}
		time.Sleep(15 * time.Second)
		expectJSON(t, h, `{"pools": [
			{"attempts": 3, "delayed": 2, "retrying": 1, "retried": 1, "paused": false},
			{"paused": true, "verdict": "paused"},
			{"rateLimited": true, "ratePerSecond": 0.016666666666666666},
			{"waitingForKey": 1}]}`)
	})
}

func TestJSONShowsSchedulesAndTheDrain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newService(t, must(config.Parse([]byte(`
executors:
  default: jobs
  pools: {jobs: {core: 2}}
  schedules:
    broken: {fixedRate: 10s}
    nightly: {cron: "0 30 2 * * *", zone: UTC}
    slow: {fixedRate: 10s}`))))
		must(schedule.Start(h.pools, map[string]executor.Task{"broken": decline, "nightly": hang, "slow": sleep(15 * time.Second)}))
		time.Sleep(31 * time.Second)
		expectJSON(t, h, `{"schedules": [
			{"name": "broken", "pool": "jobs", "verdict": "failing", "fixedRateSeconds": 10, "enabled": true, "failed": 4,
				"lastOutcome": "failed", "lastError": "card declined", "lastEnd": "2000-01-01T00:00:30Z", "lastSuccess": null},
			{"name": "nightly", "verdict": "on schedule", "advice": [], "cron": "0 30 2 * * *", "zone": "UTC",
				"next": "2000-01-01T02:30:00Z", "lastOutcome": "", "underWaySince": null},
			{"name": "slow", "succeeded": 1, "skipped": 2, "lastSeconds": 15, "lastSuccess": "2000-01-01T00:00:15Z",
				"lastSkip": "2000-01-01T00:00:30Z", "underWaySince": "2000-01-01T00:00:20Z"}]}`)

		drained := make(chan error)
		go func() { drained <- h.pools.Shutdown(t.Context()) }()
		synctest.Wait()
		expectJSON(t, h, `{"draining": true, "pools": [{"verdict": "draining"}]}`)
		testkit.NoError(t, <-drained)
	})
}

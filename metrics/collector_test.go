package metrics_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/metrics"
)

func TestGaugesShowThePoolNow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pools := newPools(t, "email: {core: 2, max: 7, queueCapacity: 5}, spare: {core: 1}")
		gatherer, email := collect(t, pools), must(pools.Get("email"))
		execute(t, email, sleep(time.Minute))
		time.Sleep(3 * time.Second)
		execute(t, email, sleep(time.Minute), sleep(0))
		time.Sleep(time.Second)
		expect(t, gatherer,
			`executor_active_threads{name="email"} 2`,
			`executor_pool_size_threads{name="email"} 2`,
			`executor_pool_core_threads{name="email"} 2`,
			`executor_pool_max_threads{name="email"} 7`,
			`executor_queued_tasks{name="email"} 1`,
			`executor_queue_remaining_tasks{name="email"} 4`,
			`executor_oldest_running_task_seconds{name="email"} 4`,
			`executor_oldest_running_task_seconds{name="spare"} 0`)

		time.Sleep(time.Minute)
		expect(t, gatherer, `executor_active_threads{name="email"} 0`, `executor_pool_size_threads{name="email"} 2`)
	})
}

func TestBlockedSubmittersAreCountedWhileTheyWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pools := newPools(t, "email: {core: 1, queueCapacity: 0, policy: block}")
		gatherer, email := collect(t, pools), must(pools.Get("email"))
		for range 3 {
			go func() { _ = email.Execute(t.Context(), sleep(time.Second)) }()
		}
		synctest.Wait()
		expect(t, gatherer, `executor_blocked_submitters{name="email"} 2`)
		time.Sleep(time.Minute)
		expect(t, gatherer, `executor_blocked_submitters{name="email"} 0`, `executor_completed_tasks_total{name="email"} 3`)
	})
}

func TestCountersTellOutcomesApart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pools := newPools(t, "email: {core: 1, queueCapacity: 5}, inline: {core: 1, queueCapacity: 0, policy: caller-runs}")
		gatherer, email := collect(t, pools), must(pools.Get("email"))
		fail := func(context.Context) error { return errors.New("no") }
		execute(t, email, sleep(time.Second), sleep(0), sleep(0), fail, fail, func(context.Context) error { panic("no") })
		for range 4 {
			if err := email.Execute(t.Context(), fail); !errors.Is(err, executor.ErrRejected) {
				t.Fatalf("got %v, want a rejection", err)
			}
		}
		execute(t, must(pools.Get("inline")), sleep(time.Second), sleep(0))
		time.Sleep(time.Minute)
		expect(t, gatherer,
			`executor_accepted_tasks_total{name="email"} 6`,
			`executor_completed_tasks_total{name="email"} 6`,
			`executor_rejected_tasks_total{name="email"} 4`,
			`executor_failed_tasks_total{name="email"} 3`,
			`executor_panicked_tasks_total{name="email"} 1`,
			`executor_caller_run_tasks_total{name="email"} 0`,
			`executor_caller_run_tasks_total{name="inline"} 1`,
			`executor_completed_tasks_total{name="inline"} 2`)
	})
}

func TestDropsAreCountedByReason(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pools := newPools(t, `
			discard: {core: 1, queueCapacity: 0, policy: discard},
			evict: {core: 1, queueCapacity: 1, policy: discard-oldest},
			expire: {core: 1, queueTimeout: 1s},
			stop: {core: 1}`)
		gatherer, stop := collect(t, pools), must(pools.Get("stop"))
		for _, name := range pools.Names() {
			execute(t, must(pools.Get(name)), sleep(time.Minute), sleep(0), sleep(0))
		}
		must(executor.Submit(t.Context(), stop, func(context.Context) (int, error) { return 0, nil })).Cancel()
		time.Sleep(2 * time.Second)
		stop.ShutdownNow()
		expect(t, gatherer,
			`executor_dropped_tasks_total{name="discard",reason="discarded"} 2`,
			`executor_dropped_tasks_total{name="discard",reason="evicted"} 0`,
			`executor_dropped_tasks_total{name="evict",reason="evicted"} 1`,
			`executor_dropped_tasks_total{name="expire",reason="queue_timeout"} 2`,
			`executor_dropped_tasks_total{name="stop",reason="cancelled"} 1`,
			`executor_dropped_tasks_total{name="stop",reason="shutdown"} 2`,
			`executor_accepted_tasks_total{name="expire"} 3`,
			`executor_completed_tasks_total{name="expire"} 0`)
	})
}

func TestHistogramsTellWaitingFromRunning(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pools := newPools(t, "email: {core: 1}")
		gatherer := collect(t, pools)
		execute(t, must(pools.Get("email")), sleep(time.Second), sleep(10*time.Minute))
		time.Sleep(time.Hour)
		expect(t, gatherer,
			`executor_seconds_bucket{name="email",le="0.5"} 0`,
			`executor_seconds_bucket{name="email",le="1"} 1`,
			`executor_seconds_bucket{name="email",le="300"} 1`,
			`executor_seconds_bucket{name="email",le="+Inf"} 2`,
			`executor_seconds_sum{name="email"} 601`,
			`executor_seconds_count{name="email"} 2`,
			`executor_idle_seconds_bucket{name="email",le="0.0001"} 1`,
			`executor_idle_seconds_bucket{name="email",le="1"} 2`,
			`executor_idle_seconds_sum{name="email"} 1`)
	})
}

func TestUnboundedLimitsAreInfinite(t *testing.T) {
	expect(t, collect(t, newPools(t, "email: {core: 1, max: unbounded, queueCapacity: unbounded}")),
		`executor_pool_max_threads{name="email"} +Inf`,
		`executor_queue_remaining_tasks{name="email"} +Inf`)
}

func TestReloadIsFollowed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pools := newPools(t, "email: {core: 1}")
		gatherer := collect(t, pools)
		execute(t, must(pools.Get("email")), sleep(time.Minute), sleep(0), sleep(0))
		if err := pools.Apply(configOf("email: {core: 1, queueCapacity: 1}, added: {core: 3}")); err != nil {
			t.Fatal(err)
		}
		execute(t, must(pools.Get("added")), sleep(time.Second))
		time.Sleep(2 * time.Second)
		expect(t, gatherer,
			`executor_queued_tasks{name="email"} 2`,
			`executor_queue_remaining_tasks{name="email"} 0`,
			`executor_pool_core_threads{name="added"} 3`,
			`executor_seconds_sum{name="added"} 1`)
	})
}

func TestTasksAreTimedOnlyWhileACollectorIsOpen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pools := newPools(t, "email: {core: 1}")
		runFor := func(d time.Duration) {
			execute(t, must(pools.Get("email")), sleep(d))
			time.Sleep(time.Minute)
		}
		runFor(1 * time.Second)
		first, second := metrics.NewCollector(pools), metrics.NewCollector(pools)
		runFor(2 * time.Second)
		first.Close()
		first.Close()
		runFor(4 * time.Second)
		second.Close()
		runFor(8 * time.Second)
		expect(t, collect(t, pools), `executor_seconds_sum{name="email"} 6`, `executor_completed_tasks_total{name="email"} 4`)
	})
}

func TestScrapesUnderLoadMissNoTask(t *testing.T) {
	pools := newPools(t, "email: {core: 4, queueCapacity: 8, policy: caller-runs}")
	gatherer, email := collect(t, pools), must(pools.Get("email"))
	var load sync.WaitGroup
	for range 4 {
		load.Go(func() {
			for i := range 1000 {
				err := email.Execute(t.Context(), func(context.Context) error { return nil })
				if i%100 == 0 {
					_, scrapeErr := gatherer.Gather()
					err = errors.Join(err, scrapeErr)
				}
				if err != nil {
					t.Error(err)
				}
			}
		})
	}
	load.Wait()
	if err := pools.WaitIdle(t.Context()); err != nil {
		t.Fatal(err)
	}
	expect(t, gatherer, `executor_seconds_count{name="email"} 4000`, `executor_idle_seconds_count{name="email"} 4000`)
}

func TestNilRegistryFailsAtRegistration(t *testing.T) {
	collector := metrics.NewCollector(nil)
	defer collector.Close()
	if err := prometheus.NewRegistry().Register(collector); err == nil || !strings.Contains(err.Error(), "nil registry") {
		t.Errorf("got %v, want an error that names the nil registry", err)
	}
}

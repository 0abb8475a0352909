package executor_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poolhouse/poolhouse/executor"
)

func limited(settings executor.Settings, tasks int, per time.Duration, burst int) executor.Settings {
	settings.RateLimit = executor.Rate{Tasks: tasks, Per: per, Burst: burst}
	return settings
}

func TestStartsAreEvenlySpacedAfterTheBurst(t *testing.T) {
	for burst, want := range map[int][]time.Duration{0: seconds(0, .25, .5, .75, 1), 3: seconds(0, 0, 0, .25, .5)} {
		synctest.Test(t, func(t *testing.T) {
			pool := newPool(t, limited(fixed(8, 9, executor.Abort), 4, time.Second, burst))
			for range 2 { // a quiet time earns no more than the burst
				starts := newStopwatch()
				for range want {
					ok(t, pool.Execute(t.Context(), starts.returning(nil)))
				}
				equal(t, "said to be limited", detailsOf(pool).RateLimited, true)
				time.Sleep(time.Hour)
				equal(t, "starts", starts.atRest(), want)
			}
		})
	}
}

func TestTheRateHoldsOnEveryPath(t *testing.T) {
	for name, submit := range map[string]func(*testing.T, *executor.Pool, executor.Task){
		"caller-runs": func(t *testing.T, pool *executor.Pool, task executor.Task) { ok(t, pool.Execute(t.Context(), task)) },
		"Join": func(t *testing.T, pool *executor.Pool, task executor.Task) {
			reconfigure(t, pool, func(s *executor.Settings) { s.QueueCapacity = 9 })
			future := must(executor.Submit(t.Context(), pool, withFuture(task)))
			go func() { _, _ = future.Join(t.Context()) }()
		},
	} {
		bubble(t, name, func(t *testing.T) {
			pool, starts := newPool(t, limited(fixed(1, 0, executor.CallerRuns), 1, time.Second, 1)), newStopwatch()
			hold(t, pool)
			for range 3 {
				submit(t, pool, starts.returning(nil))
			}
			time.Sleep(time.Minute)
			equal(t, "starts", starts.atRest(), seconds(1, 2, 3))
		})
	}
}

func TestRetriesCountTowardsTheRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool, starts := newPool(t, limited(retrying(fixed(1, 0, executor.Abort), 3, 0), 1, time.Second, 1)), newStopwatch()
		ok(t, pool.Execute(t.Context(), starts.returning(errTask)))
		ok(t, pool.Shutdown(t.Context()))
		equal(t, "starts", starts.atRest(), seconds(0, 1, 2))
	})
}

func TestAHeldTaskIsQueuedAndStartsNoWorker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		settings := limited(fixed(8, 9, executor.Abort), 1, time.Minute, 1)
		settings.TaskTimeout, settings.QueueTimeout, settings.Growth = time.Second, 150*time.Second, executor.Eager
		pool := newPool(t, settings)
		for range 4 {
			ok(t, pool.Execute(t.Context(), func(ctx context.Context) error { return ctx.Err() }))
		}
		time.Sleep(time.Hour)
		equal(t, "stats", statsAtRest(t, pool), executor.Stats{Workers: 1, LargestWorkers: 1, Accepted: 4, Succeeded: 3, Dropped: 1})
	})
}

func TestWorkersThatComeFreeTogetherDoNotStartTogether(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool, starts := newPool(t, limited(fixed(2, 9, executor.Abort), 20, time.Second, 1)), newStopwatch()
		first, second := hold(t, pool), hold(t, pool)
		ok(t, errors.Join(pool.Execute(t.Context(), starts.returning(nil)), pool.Execute(t.Context(), starts.returning(nil))))
		time.Sleep(time.Second)
		first()
		second()
		time.Sleep(time.Second)
		equal(t, "starts", starts.atRest(), seconds(1, 1.05))
	})
}

func TestANewRateAppliesToQueuedTasksAndGrantsNoExtraStart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool, starts := newPool(t, limited(fixed(1, 9, executor.Abort), 1, time.Hour, 1)), newStopwatch()
		for range 4 {
			ok(t, pool.Execute(t.Context(), starts.returning(nil)))
		}
		reconfigure(t, pool, func(s *executor.Settings) { s.RateLimit.Per = 2 * time.Second })
		time.Sleep(3 * time.Second)
		reconfigure(t, pool, func(s *executor.Settings) { s.RateLimit = executor.Rate{} })
		equal(t, "starts", starts.atRest(), seconds(0, 2, 3, 3))
	})
}

func TestAPausedPoolAcceptsUntilItsQueueIsFull(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool, starts := newPool(t, executor.Settings{Core: 2, Max: 9, QueueCapacity: 2}), newStopwatch()
		release := hold(t, pool)
		pool.Pause()
		pool.Pause()
		ok(t, pool.Execute(t.Context(), starts.returning(nil)))
		future := must(executor.Submit(t.Context(), pool, withFuture(starts.returning(nil))))
		fails(t, pool.Execute(t.Context(), nothing), executor.ErrRejected, "paused")
		joined := aside(func() error { _, err := future.Join(t.Context()); return err })
		release()
		equal(t, "stats", statsAtRest(t, pool), executor.Stats{Workers: 1, LargestWorkers: 1, Queued: 2, Accepted: 3, Rejected: 1, Succeeded: 1, Paused: true})

		shutDown := aside(func() error { return pool.Shutdown(t.Context()) })
		time.Sleep(time.Minute)
		pool.Resume()
		ok(t, errors.Join(<-shutDown, <-joined))
		equal(t, "starts", starts.atRest(), seconds(60, 60))
	})
}

func TestAHotKeyTakesOnlyItsShareOfTheQueue(t *testing.T) {
	for _, policy := range []executor.Policy{executor.Abort, executor.DiscardOldest, executor.Block} {
		bubble(t, policy.String(), func(t *testing.T) {
			settings := fixed(1, 9, policy)
			settings.QueueCapacityPerKey = 2
			pool := newPool(t, settings)
			release := hold(t, pool, executor.Key("hot"))
			var ran journal[string]
			submit := func(name, key string) error { return pool.Execute(t.Context(), ran.task(name), executor.Key(key)) }
			ok(t, errors.Join(submit("a", "cold"), submit("1", "hot"), submit("2", "hot")))
			beyond := aside(func() error { return submit("3", "hot") })
			ok(t, submit("b", "cold"))
			d := detailsOf(pool)
			equal(t, "the busiest key, and overflows", []any{d.BusiestKey, d.WaitingForBusiestKey, d.WaitingForKey, int(d.OverflowedKey)}, []any{"hot", 2, 3, 1})

			release()
			equal(t, "what ran", ran.atRest(), map[executor.Policy][]string{
				executor.Abort: {"a", "1", "2", "b"}, executor.DiscardOldest: {"a", "2", "3", "b"}, executor.Block: {"a", "1", "2", "b", "3"},
			}[policy])
			if policy == executor.Abort {
				fails(t, <-beyond, executor.ErrRejected, `key "hot"`, "queueCapacityPerKey")
			}
		})
	}
}

func TestABurstLongerThanADurationStillLimits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const month = 30 * 24 * time.Hour
		pool := newPool(t, limited(fixed(4, executor.Unbounded, executor.Abort), 1, month, 4000))
		for range 4010 {
			ok(t, pool.Execute(t.Context(), nothing))
		}
		equal(t, "at first", statsAtRest(t, pool).Succeeded, 4000)
		reconfigure(t, pool, func(s *executor.Settings) { s.RateLimit.Per = 2 * month })
		time.Sleep(7 * month)
		equal(t, "after seven months at half the rate", statsAtRest(t, pool).Succeeded, 4003)
	})
}

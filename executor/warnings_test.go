package executor_test

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/inside"
	"github.com/poolhouse/poolhouse/internal/throttle"
)

func TestRefusalsAreLoggedAtOnceAndThenSummedUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log logbook
		pool := newPool(t, fixed(1, 0, executor.Abort), log.option())
		release := hold(t, pool)
		refuse := func(count int) {
			for range count {
				fails(t, pool.Execute(t.Context(), nothing), executor.ErrRejected)
			}
		}
		refuse(100)
		logged(t, only(t, log.atRest()), logLine{"level": "WARN", "msg": "refusing", "pool": "test", "error": "workers 1/1"})
		time.Sleep(throttle.Interval)
		equal(t, "lines after the interval", len(log.atRest()), 2)
		refuse(5)
		release()
		ok(t, pool.Shutdown(t.Context()))

		var counts []string
		for _, line := range log.atRest() {
			counts = append(counts, line["count"])
		}
		equal(t, "counts, the last written at termination", counts, []string{"1", "99", "5"})
	})
}

func TestAWaitForRoomThatEndsIsLogged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log logbook
		pool := newPool(t, fixed(1, 0, executor.Block), log.option())
		hold(t, pool)
		fails(t, pool.Execute(endedContext(), nothing), context.Canceled)
		logged(t, only(t, log.atRest()), logLine{"msg": "refusing", "error": "waiting for room"})
	})
}

func TestOnlyDropsThatNobodyAskedForAreLogged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log logbook
		pool := newPool(t, executor.Settings{Max: 1, QueueCapacity: 1, Policy: executor.Discard, QueueTimeout: time.Second}, log.option())
		hold(t, pool)
		must(executor.Submit(t.Context(), pool, returning(1))).Cancel()
		ok(t, errors.Join(pool.Execute(t.Context(), nothing), pool.Execute(t.Context(), nothing)))
		reconfigure(t, pool, func(s *executor.Settings) { s.Policy = executor.DiscardOldest })
		ok(t, pool.Execute(t.Context(), nothing))
		time.Sleep(2 * time.Second)
		ok(t, pool.Execute(t.Context(), nothing))
		pool.ShutdownNow()

		var reasons []string
		for _, line := range log.atRest() {
			logged(t, line, logLine{"level": "WARN", "msg": "dropping", "pool": "test", "count": "1"})
			reasons = append(reasons, line["reason"])
		}
		equal(t, "reasons", reasons, []string{"discarded", "evicted", "queue_timeout"})
		equal(t, "drops by reason", detailsOf(pool).Dropped, [...]uint64{1, 1, 1, 1, 1})
	})
}

func hangInTheMailServer(ctx context.Context) error {
	<-ctx.Done()
	return nil
}

func TestAStuckTaskIsLoggedOnceWithItsStack(t *testing.T) {
	for _, worker := range []string{"test-1", ""} {
		bubble(t, "worker "+strconv.Quote(worker), func(t *testing.T) {
			var log logbook
			pool := newPool(t, fixed(1, 0, executor.CallerRuns), log.option())
			inside.Of(pool).WarnIfStuck(time.Minute)
			time.Sleep(time.Hour)
			release := func() {}
			if worker == "" {
				release = hold(t, pool)
			}
			aside(func() error { return pool.Execute(t.Context(), hangInTheMailServer, executor.Name("mail")) })
			release()

			time.Sleep(time.Minute - 1)
			equal(t, "lines before stuckAfter", log.atRest(), nil)
			time.Sleep(time.Nanosecond)
			logged(t, only(t, log.atRest()),
				logLine{"level": "WARN", "msg": "stuck", "worker": worker, "task": "mail", "running": "1m0s", "stack": "hangInTheMailServer"})
			time.Sleep(time.Hour)
			only(t, log.atRest())
		})
	}
}

func TestABusyWorkerIsNotStuck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log logbook
		pool := newPool(t, fixed(1, 100, executor.Abort), log.option())
		inside.Of(pool).WarnIfStuck(time.Minute)
		must(executor.InvokeAll(t.Context(), pool, slices.Repeat([]call{after(59, nil)}, 10)...))
		inside.Of(pool).WarnIfStuck(0)
		hold(t, pool)
		time.Sleep(time.Hour)
		equal(t, "lines", log.atRest(), nil)
	})
}

func TestManyStuckTasksAreCountedButFewAreShown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log logbook
		pool := newPool(t, fixed(50, 0, executor.Abort), log.option())
		for range 50 {
			hold(t, pool)
		}
		inside.Of(pool).WarnIfStuck(time.Minute)
		time.Sleep(time.Hour)
		lines := log.atRest()
		if len(lines) == 0 || len(lines) > 10 {
			t.Fatalf("got %d lines, want a few", len(lines))
		}
		equal(t, "count", lines[0]["count"], "50")
	})
}

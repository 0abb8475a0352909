package executor_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poolhouse/poolhouse/executor"
)

// stopwatch notes when attempts start.
type stopwatch struct {
	journal[time.Duration]
	zero time.Time
}

func newStopwatch() *stopwatch { return &stopwatch{zero: time.Now()} }

// returning is a task that notes its start and returns err.
func (s *stopwatch) returning(err error) executor.Task {
	return func(context.Context) error { s.add(time.Since(s.zero)); return err }
}

func seconds(values ...float64) (durations []time.Duration) {
	for _, value := range values {
		durations = append(durations, time.Duration(math.Round(value*1000))*time.Millisecond)
	}
	return durations
}

func failing(context.Context) error { return errTask }

func withFuture(task executor.Task) call {
	return func(ctx context.Context) (int, error) { return 0, task(ctx) }
}

func retrying(settings executor.Settings, attempts int, backoff time.Duration) executor.Settings {
	settings.Retry = executor.Retry{Attempts: attempts, Backoff: backoff}
	return settings
}

func TestWaitsGrowUpToTheCapAndOnlyTheLastOutcomeCounts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log logbook
		settings := fixed(1, 0, executor.Abort)
		settings.Retry = executor.Retry{Attempts: 5, Backoff: time.Second, Multiplier: 2, MaxBackoff: 5 * time.Second}
		pool, starts := newPool(t, settings, log.option()), newStopwatch()
		ok(t, pool.Execute(t.Context(), starts.returning(errTask)))
		equal(t, "stats while it waits", statsAtRest(t, pool), executor.Stats{Workers: 1, LargestWorkers: 1, Accepted: 1, Queued: 1, Delayed: 1})

		ok(t, pool.Shutdown(t.Context()))
		equal(t, "starts", starts.atRest(), seconds(0, 1, 3, 7, 12))
		equal(t, "stats", checkedStats(t, pool), executor.Stats{State: executor.Terminated, LargestWorkers: 1, Accepted: 1, Failed: 1, Retried: 4})
		logged(t, only(t, log.atRest()), logLine{"msg": "task failed", "attempts": "5"})
	})
}

func TestWhichErrorsAreRetried(t *testing.T) {
	for name, c := range map[string]struct {
		task executor.Task
		want []time.Duration
	}{
		"an error":        {failing, seconds(0, 1, 2)},
		"the taskTimeout": {func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }, seconds(0, 11, 22)},
		"RetryAfter":      {func(context.Context) error { return fmt.Errorf("429: %w", executor.RetryAfter(errTask, time.Hour)) }, seconds(0, 3600, 7200)},
		"Permanent, wrapped": {func(context.Context) error {
			return errors.Join(errTask, fmt.Errorf("%w", executor.Permanent(errTask)))
		}, seconds(0)},
		"Permanent and later":   {func(context.Context) error { return executor.RetryAfter(executor.Permanent(errTask), 1) }, seconds(0)},
		"a call's cancellation": {func(context.Context) error { return context.Canceled }, seconds(0, 1, 2)},
		"a panic":               {func(context.Context) error { return panics.happen() }, seconds(0)},
		"Goexit":                {func(context.Context) error { return exits.happen() }, seconds(0)},
	} {
		bubble(t, name, func(t *testing.T) {
			settings := retrying(fixed(1, 0, executor.Abort), 3, time.Second)
			settings.TaskTimeout, settings.Retry.MaxBackoff = 10*time.Second, time.Minute
			var failures reports
			pool, starts := newPool(t, settings, executor.WithErrorHandler(failures.handle)), newStopwatch()
			ok(t, pool.Execute(t.Context(), func(ctx context.Context) error { _ = starts.returning(nil)(ctx); return c.task(ctx) }))
			ok(t, pool.Shutdown(t.Context()))
			equal(t, "starts", starts.atRest(), c.want)
			equal(t, "the attempt that the handler heard of", executor.Attempt(only(t, failures.atRest()).ctx), len(c.want))
		})
	}
}

func TestMarksKeepTheErrorAndLeaveNilAlone(t *testing.T) {
	for _, marked := range []error{executor.Permanent(errTask), executor.RetryAfter(errTask, time.Second)} {
		fails(t, marked, errTask)
		equal(t, "text", marked.Error(), errTask.Error())
	}
	equal(t, "marks on nil", []error{executor.Permanent(nil), executor.RetryAfter(nil, 1)}, []error{nil, nil})
	equal(t, "the attempt outside a task", executor.Attempt(t.Context()), 0)
}

func TestJitterVariesWaitsEitherWayWithinItsFraction(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		settings := retrying(fixed(1, 0, executor.Abort), 500, 10*time.Second)
		settings.Retry.Jitter = 0.2
		pool, starts := newPool(t, settings), newStopwatch()
		ok(t, pool.Execute(t.Context(), starts.returning(errTask)))
		ok(t, pool.Shutdown(t.Context()))
		waits := starts.atRest()
		for i := range len(waits) - 1 {
			waits[i] = waits[i+1] - waits[i]
		}
		waits = waits[:len(waits)-1]
		if least, most := slices.Min(waits).Seconds(), slices.Max(waits).Seconds(); least < 8 || least > 9 || most < 11 || most > 12 {
			t.Errorf("waits ran from %v s to %v s", least, most)
		}
	})
}

func TestAHugeBackoffDoesNotOverflow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		settings := fixed(1, 0, executor.Abort)
		settings.Retry = executor.Retry{Attempts: 9, Backoff: time.Second, Multiplier: math.MaxFloat64, Jitter: 0.5}
		pool, starts := newPool(t, settings), newStopwatch()
		ok(t, pool.Execute(t.Context(), starts.returning(errTask)))
		time.Sleep(1000 * time.Hour)
		equal(t, "attempts", len(starts.atRest()), 2)
	})
}

func TestRetryingTakesItsZeroFieldsFromThePool(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool, starts := newPool(t, retrying(fixed(1, 0, executor.Abort), 1, 7*time.Second)), newStopwatch()
		fails(t, pool.Execute(t.Context(), nothing, executor.Retrying(executor.Retry{Jitter: math.NaN()})), nil, "Retrying", "jitter")
		ok(t, pool.Execute(t.Context(), starts.returning(errTask), executor.Retrying(executor.Retry{Attempts: 3})))
		ok(t, pool.Shutdown(t.Context()))
		equal(t, "starts", starts.atRest(), seconds(0, 7, 14))
	})
}

func TestEachAttemptRunsTheDecoratedTaskWithAFreshContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var seen journal[string]
		pool := newPool(t, retrying(fixed(1, 0, executor.Abort), 3, 0), executor.WithDecorator(
			func(_ context.Context, _ executor.TaskInfo, next executor.Task) executor.Task {
				seen.add("decorating")
				return func(ctx context.Context) error {
					return next(withRequest(ctx, fmt.Sprint(ctx.Value(requestKey{}), "+")))
				}
			}))
		value, err := must(executor.Submit(withRequest(t.Context(), "r"), pool, func(ctx context.Context) (int, error) {
			seen.add(fmt.Sprint(ctx.Value(requestKey{}), " ", executor.Attempt(ctx), " ", ctx.Err()))
			if executor.Attempt(ctx) < 3 {
				return 0, errTask
			}
			return 42, nil
		})).Get(t.Context())
		equal(t, "result", []any{value, err}, []any{42, nil})
		equal(t, "calls", seen.atRest(), []string{"decorating", "r+ 1 <nil>", "r+ 2 <nil>", "r+ 3 <nil>"})
	})
}

func TestAWaitingRetryHoldsItsKeyButNoWorker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, retrying(fixed(1, 5, executor.Abort), 2, time.Minute))
		sameKey, other := newStopwatch(), newStopwatch()
		ok(t, pool.Execute(t.Context(), failing, executor.Key("k")))
		ok(t, pool.Execute(t.Context(), sameKey.returning(nil), executor.Key("k")))
		ok(t, pool.Execute(t.Context(), other.returning(nil)))
		ok(t, pool.Shutdown(t.Context()))
		equal(t, "starts", append(other.atRest(), sameKey.atRest()...), seconds(0, 60))
	})
}

func TestRetriesFillAPoolWhoseWorkersAreIdle(t *testing.T) {
	for _, policy := range everyPolicy {
		bubble(t, policy.String(), func(t *testing.T) {
			pool := newPool(t, retrying(fixed(2, 1, executor.Block), 2, time.Minute))
			release := []func(){hold(t, pool), hold(t, pool)}
			ok(t, pool.Execute(t.Context(), failing))
			reconfigure(t, pool, func(s *executor.Settings) { s.QueueCapacity = 3 })
			ok(t, errors.Join(pool.Execute(t.Context(), failing), pool.Execute(t.Context(), failing)))
			release[0]()
			release[1]()
			reconfigure(t, pool, func(s *executor.Settings) { s.QueueCapacity, s.Policy = 1, policy })
			equal(t, "waiting retries", statsAtRest(t, pool).Delayed, 3)

			starts := newStopwatch()
			err := pool.Execute(t.Context(), starts.returning(nil))
			switch policy {
			case executor.Abort:
				fails(t, err, executor.ErrRejected, "wait for a retry")
			case executor.Block, executor.CallerRuns:
				equal(t, "the newcomer's start", starts.atRest(), seconds(60))
			default:
				s := statsAtRest(t, pool)
				equal(t, "dropped, and still waiting", []int{int(s.Dropped), s.Delayed}, []int{1, 3})
			}
		})
	}
}

func TestThePoolsOwnTaskRunsItsSubmissionInAPoolFullOfRetries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool, starts := newPool(t, retrying(fixed(2, 0, executor.CallerRuns), 2, time.Hour)), newStopwatch()
		ok(t, pool.Execute(t.Context(), failing))
		synctest.Wait()
		ok(t, pool.Execute(t.Context(), func(ctx context.Context) error {
			return errors.Join(pool.Execute(ctx, starts.returning(nil)), pool.Execute(context.Background(), starts.returning(nil)))
		}))
		equal(t, "starts", starts.atRest(), seconds(0, 0))
	})
}

func TestARetryThatIsGivenUpFailsWithItsLastError(t *testing.T) {
	for name, c := range map[string]struct {
		giveUp func(*testing.T, *executor.Pool, *executor.Future[int])
		reason error
	}{
		"ShutdownNow": {func(t *testing.T, pool *executor.Pool, _ *executor.Future[int]) {
			equal(t, "tasks returned", len(pool.ShutdownNow()), 0)
		}, executor.ErrShutdown},
		"queueTimeout": {func(t *testing.T, pool *executor.Pool, future *executor.Future[int]) {
			hold(t, pool)
			time.Sleep(time.Minute + 9*time.Second)
			equal(t, "waiting before it has been due for long", pending(future.Done()), true)
			time.Sleep(time.Second)
		}, context.DeadlineExceeded},
	} {
		bubble(t, name, func(t *testing.T) {
			settings := retrying(fixed(1, 5, executor.Abort), 3, time.Minute)
			settings.QueueTimeout = 10 * time.Second
			var failures, drops reports
			pool := newPool(t, settings, executor.WithErrorHandler(failures.handle), executor.WithDropHandler(drops.handle))
			ok(t, pool.Execute(t.Context(), failing))
			future := must(executor.Submit(t.Context(), pool, withFuture(failing)))
			synctest.Wait()
			c.giveUp(t, pool, future)

			failure := only(t, failures.atRest())
			for _, err := range []error{errorOf(future), failure.err} {
				fails(t, err, errTask, "attempt 2 was given up")
				fails(t, err, c.reason)
				equal(t, "matches ErrDropped", errors.Is(err, executor.ErrDropped), false)
			}
			equal(t, "attempts, failed and drops", []int{executor.Attempt(failure.ctx), int(checkedStats(t, pool).Failed), len(drops.atRest())}, []int{1, 2, 0})
		})
	}
}

func TestCancelFreesAWaitingRetrysRoomAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, retrying(fixed(1, 0, executor.Abort), 3, time.Hour))
		future := must(executor.Submit(t.Context(), pool, withFuture(failing)))
		synctest.Wait()
		future.Cancel()
		ok(t, pool.Execute(t.Context(), nothing))
		fails(t, errorOf(future), errTask)
		fails(t, errorOf(future), context.Canceled)
	})
}

func TestACallersFirstAttemptIsRetriedOnAWorker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, retrying(fixed(1, 0, executor.CallerRuns), 2, time.Second))
		release := hold(t, pool)
		var workers journal[string]
		ok(t, pool.Execute(t.Context(), func(ctx context.Context) error { workers.add(executor.WorkerName(ctx)); return errTask }))
		release()
		time.Sleep(time.Second)
		equal(t, "workers", workers.atRest(), []string{"", "test-1"})
	})
}

func TestJoinRunsLaterAttemptsWhenTheyAreDue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool, starts := newPool(t, retrying(fixed(1, 1, executor.Abort), 3, time.Second)), newStopwatch()
		hold(t, pool)
		_, err := must(executor.Submit(t.Context(), pool, withFuture(starts.returning(errTask)), executor.After(5*time.Second))).Join(t.Context())
		fails(t, err, errTask)
		equal(t, "starts", starts.atRest(), seconds(5, 6, 7))
	})
}

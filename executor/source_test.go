package executor_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/inside"
	"github.com/poolhouse/poolhouse/internal/inspect"
)

// outcomes submits tasks as the scheduler and the store do.
type outcomes struct{ journal[inside.Outcome] }

func (o *outcomes) submit(pool *executor.Pool, s inside.Submission) inside.Handle {
	s.Ended = o.add
	return must(inside.Of(pool).Source().Submit(context.Background(), s))
}

func (o *outcomes) kinds() (kinds []inside.OutcomeKind) {
	for _, outcome := range o.atRest() {
		kinds = append(kinds, outcome.Kind)
	}
	return kinds
}

func TestASubmissionCanWaitForRoomWithoutAGoroutine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, fixed(1, 1, executor.CallerRuns))
		var ends outcomes
		patient := inside.Submission{Task: nothing, Admission: inside.WhenThereIsRoom}
		pool.Pause()
		first, second := ends.submit(pool, patient), ends.submit(pool, patient)
		equal(t, "accepted by a paused pool, and withdrawn", []bool{first.Accepted(), second.Withdraw(), second.Withdraw()}, []bool{false, true, false})
		pool.Resume()
		equal(t, "accepted, and withdrawn", []bool{first.Accepted(), first.Withdraw()}, []bool{true, false})
		synctest.Wait()

		hold(t, pool)
		hold(t, pool)
		ends.submit(pool, patient)
		inside.Of(pool).Close()
		equal(t, "outcomes", ends.kinds(), []inside.OutcomeKind{inside.Withdrawn, inside.Succeeded, inside.Withdrawn})
		s := checkedStats(t, pool)
		equal(t, "accepted and rejected", []uint64{s.Accepted, s.Rejected}, []uint64{3, 0})
	})
}

func TestStoredTasksGrowThePoolAndGoBackWithoutATrace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var heard reports
		pool := newPool(t, executor.Settings{Core: 1, Max: 3, QueueTimeout: time.Second}, executor.WithErrorHandler(heard.handle), executor.WithDropHandler(heard.handle))
		var ends outcomes
		ends.submit(pool, inside.Submission{Admission: inside.Stored, Task: func(ctx context.Context) error {
			<-executor.Stopping(ctx)
			return executor.ErrShutdown
		}})
		var handles []inside.Handle
		for range 6 {
			handles = append(handles, ends.submit(pool, inside.Submission{Admission: inside.Stored, Task: withoutValue(untilCancelled)}))
		}
		time.Sleep(time.Hour)
		equal(t, "stats", statsAtRest(t, pool), executor.Stats{Workers: 3, LargestWorkers: 3, Active: 3, Queued: 4, Accepted: 7})
		equal(t, "withdrawn while running and while queued", []bool{handles[0].Withdraw(), handles[5].Withdraw()}, []bool{false, true})
		handles[0].Cancel(errClientLeft)
		inside.Of(pool).BeginDrain()
		equal(t, "ended", len(ends.atRest()), 3)

		equal(t, "loss", inside.Of(pool).Stop(), inside.Loss{Cancelled: []inspect.Task{}})
		for _, kind := range ends.kinds() {
			equal(t, "outcome", kind, inside.HandedBack)
		}
		equal(t, "ended, and handlers called", []int{len(ends.atRest()), len(heard.atRest())}, []int{7, 0})
		equal(t, "stats", statsAtRest(t, pool), executor.Stats{State: executor.Terminated, LargestWorkers: 3})
	})
}

func TestAStoredTaskOnItsWayBackIsNoUnreportedLoss(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool, proceed := newPool(t, fixed(1, 0, executor.Abort)), make(chan struct{})
		defer close(proceed)
		pool.Pause()
		must(inside.Of(pool).Source().Submit(t.Context(), inside.Submission{Admission: inside.Stored, Task: nothing, Ended: func(inside.Outcome) { <-proceed }}))
		inside.Of(pool).Stop()
		activity := inside.Of(pool).Activity()
		equal(t, "idle, and reporting", []any{activity.Idle, activity.Reporting}, []any{false, 0})
	})
}

func TestAStoredTasksRetryIsLeftToTheStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		settings := retrying(fixed(1, 0, executor.Abort), 3, time.Second)
		settings.Retry.Multiplier = 3
		var failures reports
		pool := newPool(t, settings, executor.WithErrorHandler(failures.handle))
		var ends outcomes
		due := time.Now().Add(-time.Hour)
		for attempt := 2; attempt <= 3; attempt++ {
			ends.submit(pool, inside.Submission{Admission: inside.Stored, Attempt: attempt, Due: due, Task: func(ctx context.Context) error {
				equal(t, "attempt and due time", []any{executor.Attempt(ctx), inside.DueAt(ctx).Equal(due)}, []any{attempt, true})
				return context.Canceled // from a call of its own, so an error like any other
			}})
			synctest.Wait()
		}
		equal(t, "outcomes", ends.atRest(), []inside.Outcome{
			{Kind: inside.RetryLater, Err: context.Canceled, RetryIn: 3 * time.Second}, {Kind: inside.Failed, Err: context.Canceled},
		})
		equal(t, "failures handled", len(failures.atRest()), 1)
		equal(t, "stats", statsAtRest(t, pool), executor.Stats{Workers: 1, LargestWorkers: 1, Accepted: 1, Failed: 1, Retried: 2})
	})
}

func TestTheSourcesTasksStopAloneAndNoNewOneGetsIn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, fixed(4, 4, executor.Abort))
		source := inside.Of(pool).Source()
		var ends outcomes
		hold(t, pool)
		ends.submit(pool, inside.Submission{Admission: inside.Stored, Task: withoutValue(untilCancelled)})
		ends.submit(pool, inside.Submission{Admission: inside.ByPolicy, Task: withoutValue(untilCancelled)})
		must(source.Submit(t.Context(), inside.Submission{Name: "digest", Admission: inside.WhenThereIsRoom, Task: withoutValue(untilCancelled)}))
		synctest.Wait()

		inside.Of(pool).BeginDrain()
		for _, admission := range []inside.Admission{inside.Stored, inside.WhenThereIsRoom} {
			_, err := source.Submit(t.Context(), inside.Submission{Admission: admission, Task: nothing})
			fails(t, err, executor.ErrShutdown)
		}
		equal(t, "lost", source.Stop(), []inspect.Task{{Name: "digest", Scheduled: true}})
		equal(t, "outcomes", ends.kinds(), []inside.OutcomeKind{inside.HandedBack})
		equal(t, "tasks left", inside.Of(pool).Activity().SourceTasks, 0)
		s := statsAtRest(t, pool)
		equal(t, "the pool, its active tasks and its refusals", []any{s.State, s.Active, s.Rejected}, []any{executor.Running, 2, uint64(0)})
		pool.ShutdownNow()
	})
}

func TestDemandIsWhatThePoolCouldStart(t *testing.T) {
	run := func(t *testing.T, pool *executor.Pool, tasks int, options ...executor.TaskOption) {
		for range tasks {
			ok(t, pool.Execute(t.Context(), withoutValue(untilCancelled), options...))
		}
	}
	moving := func(t *testing.T, pool *executor.Pool) {
		ok(t, pool.Execute(t.Context(), nothing))
		synctest.Wait()
		run(t, pool, 17)
	}
	for name, c := range map[string]struct {
		setUp        func(*testing.T, *executor.Pool)
		tasks, limit int
	}{
		"idle":                      {func(*testing.T, *executor.Pool) {}, 8, 8},
		"closures beside":           {func(t *testing.T, pool *executor.Pool) { run(t, pool, 3) }, 5, 8},
		"delayed closures":          {func(t *testing.T, pool *executor.Pool) { run(t, pool, 100, executor.After(time.Hour)) }, 8, 8},
		"stuck behind closures":     {func(t *testing.T, pool *executor.Pool) { run(t, pool, 17) }, 0, 8},
		"behind closures that move": {moving, 1, 8},
		"one is behind them already": {func(t *testing.T, pool *executor.Pool) {
			moving(t, pool)
			new(outcomes).submit(pool, inside.Submission{Admission: inside.Stored, Task: nothing})
		}, 0, 8},
		"submitters wait for a key under a shared rate": {func(t *testing.T, pool *executor.Pool) {
			run(t, pool, 2, executor.Key("k"))
			reconfigure(t, pool, func(s *executor.Settings) {
				s.RateLimit, s.QueueCapacityPerKey, s.Policy = executor.Rate{Tasks: 2, Per: time.Second}, 1, executor.Block
			})
			inside.Of(pool).Source().ShareRate(make(chan struct{}))
			for range 5 {
				aside(func() error { return pool.Execute(t.Context(), nothing, executor.Key("k")) })
			}
			equal(t, "lacking turns", inside.Of(pool).Source().LackingTurns().Tasks, 1)
		}, 6, 8},
		"paused":    {func(_ *testing.T, pool *executor.Pool) { pool.Pause() }, 0, 0},
		"shut down": {func(_ *testing.T, pool *executor.Pool) { pool.ShutdownNow() }, 0, 0},
		"unbounded": {func(t *testing.T, pool *executor.Pool) {
			reconfigure(t, pool, func(s *executor.Settings) { s.Max = executor.Unbounded })
		}, executor.Unbounded, executor.Unbounded},
	} {
		bubble(t, name, func(t *testing.T) {
			pool := newPool(t, fixed(8, 100, executor.Abort))
			c.setUp(t, pool)
			synctest.Wait()
			demand := inside.Of(pool).Source().Demand()
			equal(t, "tasks and limit", []int{demand.Tasks, demand.Limit}, []int{c.tasks, c.limit})
			pool.ShutdownNow()
		})
	}
}

func TestASharedRateStartsATaskAtEachTurnThatHasNotLapsed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, executor.Settings{Core: 4, Max: 4, QueueCapacity: 9, RateLimit: executor.Rate{Tasks: 1, Per: time.Second}})
		store, lacking, began := inside.Of(pool).Source(), make(chan struct{}, 1), time.Now()
		store.ShareRate(lacking)
		starts := make(chan time.Duration, 6)
		for range cap(starts) {
			ok(t, pool.Execute(t.Context(), func(context.Context) error { starts <- time.Since(began); return nil }))
		}
		<-lacking
		equal(t, "one for each worker", store.LackingTurns().Tasks, 4)

		time.Sleep(time.Minute)
		store.GiveTurns([]time.Time{began, began, began, time.Now().Add(time.Millisecond), time.Now().Add(2 * time.Millisecond)})
		time.Sleep(time.Minute)
		store.ShareRate(nil)
		for _, want := range []string{"1m0s", "1m0.001s", "1m0.002s", "2m0s", "2m1s", "2m2s"} {
			equal(t, "start", (<-starts).String(), want)
		}
	})
}

func TestASharedRateLetsABurstWaitInAPoolWithoutAQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, executor.Settings{Max: 4, RateLimit: executor.Rate{Tasks: 1, Per: time.Minute, Burst: 2}})
		store := inside.Of(pool).Source()
		store.ShareRate(make(chan struct{}))
		ok(t, pool.Execute(t.Context(), nothing))
		ok(t, pool.Execute(t.Context(), nothing))
		equal(t, "the third is refused", errors.Is(pool.Execute(t.Context(), nothing), executor.ErrRejected), true)
		store.GiveTurns([]time.Time{time.Now(), time.Now()})
		equal(t, "succeeded", statsAtRest(t, pool).Succeeded, 2)
		equal(t, "the next is refused", errors.Is(pool.Execute(t.Context(), nothing), executor.ErrRejected), true)
	})
}

func TestAScheduledRunIsNeitherEvictedNorBuried(t *testing.T) {
	for _, order := range []executor.Order{executor.FIFO, executor.LIFO} {
		bubble(t, order.String(), func(t *testing.T) {
			pool := newPool(t, executor.Settings{Max: 1, QueueCapacity: 2, Policy: executor.DiscardOldest, Order: order})
			release := hold(t, pool)
			var ends outcomes
			ends.submit(pool, inside.Submission{Admission: inside.WhenThereIsRoom, Task: nothing})
			for range 10 {
				ok(t, pool.Execute(t.Context(), withoutValue(untilCancelled)))
			}
			release()
			equal(t, "outcomes", ends.kinds(), []inside.OutcomeKind{inside.Succeeded})
		})
	}
}

package executor_test

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/inspect"
)

// outcomes submits tasks as the scheduler and the store do.
type outcomes struct{ journal[inspect.Outcome] }

func (o *outcomes) submit(pool *executor.Pool, s inspect.Submission) inspect.Handle {
	s.Ended = o.add
	return must(inspect.Of(pool).Submit(context.Background(), s))
}

func (o *outcomes) kinds() (kinds []inspect.OutcomeKind) {
	for _, outcome := range o.atRest() {
		kinds = append(kinds, outcome.Kind)
	}
	return kinds
}

func TestASubmissionCanWaitForRoomWithoutAGoroutine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, fixed(1, 1, executor.CallerRuns))
		var ends outcomes
		patient := inspect.Submission{Task: nothing, Admission: inspect.WhenThereIsRoom}
		pool.Pause()
		first, second := ends.submit(pool, patient), ends.submit(pool, patient)
		equal(t, "accepted by a paused pool, and withdrawn", []bool{first.Accepted(), second.Withdraw(), second.Withdraw()}, []bool{false, true, false})
		pool.Resume()
		equal(t, "accepted, and withdrawn", []bool{first.Accepted(), first.Withdraw()}, []bool{true, false})
		synctest.Wait()

		hold(t, pool)
		hold(t, pool)
		ends.submit(pool, patient)
		inspect.Of(pool).Close()
		equal(t, "outcomes", ends.kinds(), []inspect.OutcomeKind{inspect.Withdrawn, inspect.Succeeded, inspect.Withdrawn})
		s := checkedStats(t, pool)
		equal(t, "accepted and rejected", []uint64{s.Accepted, s.Rejected}, []uint64{3, 0})
	})
}

func TestStoredTasksGrowThePoolAndGoBackWithoutATrace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var heard reports
		pool := newPool(t, executor.Settings{Core: 1, Max: 3, QueueTimeout: time.Second}, executor.WithErrorHandler(heard.handle), executor.WithDropHandler(heard.handle))
		var ends outcomes
		stopping := make(chan struct{})
		ends.submit(pool, inspect.Submission{Admission: inspect.Stored, Stopping: stopping, Task: func(ctx context.Context) error {
			<-executor.Stopping(ctx)
			return executor.ErrShutdown
		}})
		var handles []inspect.Handle
		for range 6 {
			handles = append(handles, ends.submit(pool, inspect.Submission{Admission: inspect.Stored, Task: withoutValue(untilCancelled)}))
		}
		time.Sleep(time.Hour)
		equal(t, "stats", statsAtRest(t, pool), executor.Stats{Workers: 3, LargestWorkers: 3, Active: 3, Queued: 4, Accepted: 7})
		equal(t, "withdrawn while running and while queued", []bool{handles[0].Withdraw(), handles[5].Withdraw()}, []bool{false, true})
		handles[0].Cancel(errClientLeft)
		close(stopping)
		equal(t, "ended", len(ends.atRest()), 3)

		equal(t, "loss", inspect.Of(pool).Stop(), inspect.Loss{Cancelled: []inspect.Task{}})
		for _, kind := range ends.kinds() {
			equal(t, "outcome", kind, inspect.HandedBack)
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
		must(inspect.Of(pool).Submit(t.Context(), inspect.Submission{Admission: inspect.Stored, Task: nothing, Ended: func(inspect.Outcome) { <-proceed }}))
		inspect.Of(pool).Stop()
		activity := inspect.Of(pool).Activity()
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
			ends.submit(pool, inspect.Submission{Admission: inspect.Stored, Attempt: attempt, Due: due, Task: func(ctx context.Context) error {
				equal(t, "attempt and due time", []any{executor.Attempt(ctx), inspect.DueAt(ctx).Equal(due)}, []any{attempt, true})
				return errTask
			}})
			synctest.Wait()
		}
		equal(t, "outcomes", ends.atRest(), []inspect.Outcome{{Kind: inspect.RetryLater, Err: errTask, RetryIn: 3 * time.Second}, {Kind: inspect.Failed, Err: errTask}})
		equal(t, "failures handled", len(failures.atRest()), 1)
		equal(t, "stats", statsAtRest(t, pool), executor.Stats{Workers: 1, LargestWorkers: 1, Accepted: 1, Failed: 1, Retried: 2})
	})
}

func TestAnObservedPoolCountsByNameInBoundedMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		settings := retrying(fixed(1, executor.Unbounded, executor.Abort), 2, 0)
		settings.TaskTimeout = time.Second
		pool := newPool(t, settings)
		inspect.Of(pool).Observe()
		ok(t, errors.Join(
			pool.Execute(t.Context(), withoutValue(untilCancelled), executor.Name("a")),
			pool.Execute(t.Context(), withoutValue(explode), executor.Name("b")),
			pool.Execute(t.Context(), func(context.Context) error { return errors.New(strings.Repeat("é", 5000)) }, executor.Name("c"+strings.Repeat("é", 5000)))))
		for i := range 500 {
			ok(t, pool.Execute(t.Context(), nothing, executor.Name("n"+strconv.Itoa(i))))
		}
		ok(t, pool.Shutdown(t.Context()))

		names := inspect.Of(pool).Details().Names
		other, slow, crash, long := names[0], names[1], names[2], names[3]
		equal(t, "the other names", []any{len(names), other.Name, other.Succeeded}, []any{inspect.MaxNames + 1, inspect.OtherNames, uint64(403)})
		equal(t, "the slow task", []any{slow.Failed, slow.Retried, slow.Ran.Seconds, slow.LastFailure.TimedOut, slow.LastRetried.TimedOut}, []any{uint64(1), uint64(1), 2.0, true, true})
		equal(t, "the crash's stack", strings.Contains(crash.LastFailure.Stack, "explode"), true)
		equal(t, "long texts", []string{long.Name, long.LastFailure.Error}, []string{"c" + strings.Repeat("é", 99), strings.Repeat("é", 500)})
	})
}

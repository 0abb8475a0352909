package executor_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/inside"
	"github.com/poolhouse/poolhouse/internal/inspect"
)

func TestWatchersHearWhenThePoolTurnsBusyOrIdle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, fixed(1, 1, executor.Abort))
		door, changed := inside.Of(pool), make(chan struct{}, 1)
		stop := door.Notify(changed)
		expect := func(when string, signal, idle bool) {
			t.Helper()
			equal(t, "signal and idleness "+when, []bool{!pending(changed), door.Activity().Idle}, []bool{signal, idle})
		}
		expect("at first", false, true)
		first, second := hold(t, pool), hold(t, pool)
		expect("with two tasks", true, false)
		first()
		expect("with one", false, false)
		second()
		expect("with none", true, true)
		stop()
		hold(t, pool)
		expect("after stop", false, false)
	})
}

func TestADrainingPoolStaysOpenAndNotesWhatItAccepts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log logbook
		pool := newPool(t, fixed(1, 5, executor.Abort), log.option())
		door := inside.Of(pool)
		hold(t, pool)
		door.BeginDrain()
		time.Sleep(time.Second)
		equal(t, "time since the drain began", time.Since(door.Activity().Since), time.Second)

		door.WarnOnAccept("too late")
		ok(t, errors.Join(pool.Execute(t.Context(), nothing), pool.Execute(t.Context(), nothing)))
		equal(t, "time since the last task", time.Since(door.Activity().Since), 0)
		equal(t, "accepted", door.Activity().Accepted, 3)
		logged(t, only(t, log.atRest()), logLine{"msg": "too late"})
		door.Close()
		fails(t, pool.Execute(t.Context(), nothing), executor.ErrShutdown)
	})
}

func TestStopDescribesItsVictimsWithoutWaitingForHandlers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		proceed := make(chan struct{})
		pool := newPool(t, fixed(1, 1, executor.Abort), executor.WithDropHandler(func(context.Context, executor.TaskInfo, error) { <-proceed }))
		hold(t, pool, executor.Name("mail"))
		hold(t, pool)
		lost := inside.Of(pool).Stop()
		drops, cancelled := lost.Dropped, lost.Cancelled
		equal(t, "dropped and cancelled", fmt.Sprint(drops, cancelled), `1 ["mail" on test-1]`)
		synctest.Wait()
		equal(t, "idle before the drop is reported", inside.Of(pool).Activity().Idle, false)
		close(proceed)
		ok(t, pool.AwaitTermination(t.Context()))
	})
}

func TestTasksAreTimedOnlyWhileObserved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, fixed(1, 2, executor.Abort))
		door := inside.Of(pool)
		work := func() { must(executor.InvokeAll(t.Context(), pool, after(2, nil), after(3, nil))) }
		work()
		stopFirst, stopSecond := door.Observe(), door.Observe()
		stopFirst()
		stopFirst() // must not end the second observation
		work()
		stopSecond()
		work()
		d := detailsOf(pool)
		equal(t, "counts", []uint64{d.Waited.Count(), d.Ran.Count()}, []uint64{2, 2})
		equal(t, "seconds waited and run", []float64{d.Waited.Seconds, d.Ran.Seconds}, []float64{2, 5})
	})
}

func TestDetailsListRunningTasksLongestFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, fixed(2, 0, executor.Abort))
		inside.Of(pool).Observe()
		release := hold(t, pool)
		hold(t, pool, executor.Name("old"), executor.Key("k"))
		release()
		time.Sleep(time.Second)
		hold(t, pool, executor.Name("new"))
		time.Sleep(time.Second)

		running := detailsOf(pool).Running
		for i := range running {
			running[i].Goroutine = 0
		}
		equal(t, "running", running, []inspect.Task{
			{Name: "old", Key: "k", Worker: "test-2", Age: 2 * time.Second},
			{Name: "new", Worker: "test-1", Age: time.Second},
		})
	})
}

func TestAnObservedPoolCountsByNameInBoundedMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		settings := retrying(fixed(1, executor.Unbounded, executor.Abort), 2, 0)
		settings.TaskTimeout = time.Second
		pool := newPool(t, settings)
		inside.Of(pool).Observe()
		ok(t, errors.Join(
			pool.Execute(t.Context(), withoutValue(untilCancelled), executor.Name("a")),
			pool.Execute(t.Context(), withoutValue(explode), executor.Name("b")),
			pool.Execute(t.Context(), func(context.Context) error { return errors.New(strings.Repeat("é", 5000)) }, executor.Name("c"+strings.Repeat("é", 5000)))))
		for i := range 500 {
			ok(t, pool.Execute(t.Context(), nothing, executor.Name("n"+strconv.Itoa(i))))
		}
		ok(t, pool.Shutdown(t.Context()))

		names := detailsOf(pool).Names
		other, slow, crash, long := names[0], names[1], names[2], names[3]
		equal(t, "the other names", []any{len(names), other.Name, other.Succeeded}, []any{inspect.MaxNames + 1, inspect.OtherNames, uint64(403)})
		equal(t, "the slow task", []any{slow.Failed, slow.Retried, slow.Ran.Seconds, slow.LastFailure.RanPast, slow.LastRetried.RanPast}, []any{uint64(1), uint64(1), 2.0, time.Second, time.Second})
		equal(t, "the crash's stack", strings.Contains(crash.LastFailure.Stack, "explode"), true)
		equal(t, "long texts", []string{long.Name, long.LastFailure.Error}, []string{"c" + strings.Repeat("é", 99), strings.Repeat("é", 500)})
	})
}

package executor_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/inspect"
)

func TestWatchersHearWhenThePoolTurnsBusyOrIdle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, fixed(1, 1, executor.Abort))
		inside, changed := inspect.Of(pool), make(chan struct{}, 1)
		stop := inside.Notify(changed)
		expect := func(when string, signal, idle bool) {
			t.Helper()
			equal(t, "signal and idleness "+when, []bool{!pending(changed), inside.Activity().Idle}, []bool{signal, idle})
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
		inside := inspect.Of(pool)
		hold(t, pool)
		inside.BeginDrain()
		time.Sleep(time.Second)
		inside.BeginDrain()
		equal(t, "time since the drain began", time.Since(inside.Activity().LastAccepted), time.Second)

		inside.WarnOnAccept("too late")
		ok(t, errors.Join(pool.Execute(t.Context(), nothing), pool.Execute(t.Context(), nothing)))
		equal(t, "time since the last task", time.Since(inside.Activity().LastAccepted), 0)
		equal(t, "accepted", inside.Activity().Accepted, 3)
		logged(t, only(t, log.atRest()), logLine{"msg": "too late"})
		inside.Close()
		fails(t, pool.Execute(t.Context(), nothing), executor.ErrShutdown)
	})
}

func TestStopDescribesItsVictimsWithoutWaitingForHandlers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		proceed := make(chan struct{})
		pool := newPool(t, fixed(1, 1, executor.Abort), executor.WithDropHandler(func(context.Context, executor.TaskInfo, error) { <-proceed }))
		hold(t, pool, executor.Name("mail"))
		hold(t, pool)
		lost := inspect.Of(pool).Stop()
		drops, cancelled := lost.Dropped, lost.Cancelled
		equal(t, "dropped and cancelled", fmt.Sprint(drops, cancelled), `1 ["mail" on test-1]`)
		synctest.Wait()
		equal(t, "idle before the drop is reported", inspect.Of(pool).Activity().Idle, false)
		close(proceed)
		ok(t, pool.AwaitTermination(t.Context()))
	})
}

func TestTasksAreTimedOnlyWhileObserved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, fixed(1, 2, executor.Abort))
		inside := inspect.Of(pool)
		work := func() { must(executor.InvokeAll(t.Context(), pool, after(2, nil), after(3, nil))) }
		work()
		stopFirst, stopSecond := inside.Observe(), inside.Observe()
		stopFirst()
		stopFirst() // must not end the second observation
		work()
		stopSecond()
		work()
		d := inside.Details()
		equal(t, "counts", []uint64{d.Waited.Count(), d.Ran.Count()}, []uint64{2, 2})
		equal(t, "seconds waited and run", []float64{d.Waited.Seconds, d.Ran.Seconds}, []float64{2, 5})
	})
}

func TestDetailsListRunningTasksLongestFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, fixed(2, 0, executor.Abort))
		inspect.Of(pool).Observe()
		release := hold(t, pool)
		hold(t, pool, executor.Name("old"), executor.Key("k"))
		release()
		time.Sleep(time.Second)
		hold(t, pool, executor.Name("new"))
		time.Sleep(time.Second)

		running := inspect.Of(pool).Details().Running
		for i := range running {
			running[i].Goroutine = 0
		}
		equal(t, "running", running, []inspect.Task{
			{Name: "old", Key: "k", Worker: "test-2", Age: 2 * time.Second},
			{Name: "new", Worker: "test-1", Age: time.Second},
		})
	})
}

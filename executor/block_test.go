package executor_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poolhouse/poolhouse/executor"
)

func TestBlockedSubmittersAreServedInOrderOfArrival(t *testing.T) {
	for _, capacity := range []int{0, 1} {
		bubble(t, fmt.Sprint("queue ", capacity), func(t *testing.T) {
			pool := newPool(t, fixed(1, capacity, executor.Block))
			var ran journal[int]
			release := hold(t, pool)
			for i := range 4 {
				aside(func() error { return pool.Execute(t.Context(), ran.task(i)) })
			}
			equal(t, "blocked", detailsOf(pool).Blocked, 4-capacity)
			release()
			ok(t, pool.Execute(t.Context(), ran.task(4))) // races with the others' waking
			equal(t, "ran", ran.atRest(), []int{0, 1, 2, 3, 4})
		})
	}
}

func TestABlockedSubmitterIsRefusedWhenItsWaitEnds(t *testing.T) {
	for _, c := range []struct {
		name string
		end  func(*executor.Pool)
		want error
	}{
		{"deadline", func(*executor.Pool) { time.Sleep(time.Second) }, context.DeadlineExceeded},
		{"Shutdown", func(pool *executor.Pool) { _ = pool.Shutdown(endedContext()) }, executor.ErrShutdown},
		{"ShutdownNow", func(pool *executor.Pool) { pool.ShutdownNow() }, executor.ErrShutdown},
	} {
		bubble(t, c.name, func(t *testing.T) {
			pool := newPool(t, fixed(1, 0, executor.Block))
			var ran journal[int]
			release := hold(t, pool)
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			blocked := aside(func() error { return pool.Execute(ctx, ran.task(1)) })
			c.end(pool)
			fails(t, <-blocked, c.want)
			release()
			equal(t, "ran", ran.atRest(), nil)
			equal(t, "rejected", pool.Stats().Rejected, 1)
		})
	}
}

func TestReconfigureAdmitsBlockedSubmittersOnlyByMakingRoom(t *testing.T) {
	for what, makeRoom := range map[string]func(*executor.Settings){
		"max":           func(s *executor.Settings) { s.Max++ },
		"queueCapacity": func(s *executor.Settings) { s.QueueCapacity++ },
	} {
		bubble(t, what, func(t *testing.T) {
			pool := newPool(t, fixed(1, 0, executor.Block))
			hold(t, pool)
			blocked := aside(func() error { return pool.Execute(t.Context(), nothing) })
			reconfigure(t, pool, func(s *executor.Settings) { s.Policy = executor.Abort })
			if !pending(blocked) {
				t.Fatal("the new policy was applied to a submitter that was already waiting")
			}
			reconfigure(t, pool, makeRoom)
			ok(t, <-blocked)
		})
	}
}

func TestASubmitterBlockedOnItsKeyDoesNotHoldUpOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, fixed(2, 0, executor.Block))
		hold(t, pool, executor.Key("k"))
		release := hold(t, pool)
		keyed := aside(func() error { return pool.Execute(t.Context(), nothing, executor.Key("k")) })
		other := aside(func() error { return pool.Execute(t.Context(), nothing) })
		release()
		ok(t, <-other)
		equal(t, "the keyed one still waits", pending(keyed), true)
	})
}

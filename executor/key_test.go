package executor_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poolhouse/poolhouse/executor"
)

func TestABusyKeyHoldsUpOnlyItsOwnTasks(t *testing.T) {
	for _, key := range []string{"slow", ""} {
		bubble(t, strconv.Quote(key), func(t *testing.T) {
			pool := newPool(t, fixed(2, 10, executor.Abort))
			var ran journal[string]
			release := hold(t, pool, executor.Key(key))
			ok(t, pool.Execute(t.Context(), ran.task("second"), executor.Key(key)))
			ok(t, pool.Execute(t.Context(), ran.task("third"), executor.Key(key)))
			ok(t, pool.Execute(t.Context(), ran.task("other key"), executor.Key("other")))
			ok(t, pool.Execute(t.Context(), ran.task("no key")))
			equal(t, "while the key is held", ran.atRest(), []string{"other key", "no key"})
			release()
			equal(t, "afterwards", ran.atRest()[2:], []string{"second", "third"})
		})
	}
}

func TestAKeyNeedsAFIFOPool(t *testing.T) {
	for _, order := range []executor.Order{executor.LIFO, executor.ByPriority} {
		pool := newPool(t, executor.Settings{Max: 1, Order: order})
		fails(t, pool.Execute(t.Context(), nothing, executor.Key("k")), nil, `"test"`, "key", "fifo", order.String())
		equal(t, "accepted", pool.Stats().Accepted, 0)
	}
}

func TestATaskWithABusyKeyNeedsQueueRoomAndStartsNoWorker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, executor.Settings{Core: 4, Max: 8, QueueCapacity: 1, Growth: executor.Eager})
		hold(t, pool, executor.Key("k"))
		hold(t, pool, executor.Key("k"))
		fails(t, pool.Execute(t.Context(), nothing, executor.Key("k")), executor.ErrRejected)
		equal(t, "workers", statsAtRest(t, pool).Workers, 1)
	})
}

func TestCallerRunsWaitsRatherThanOvertakeAKey(t *testing.T) {
	for _, capacity := range []int{0, 1} {
		bubble(t, fmt.Sprint("queue ", capacity), func(t *testing.T) {
			pool := newPool(t, fixed(1, capacity, executor.CallerRuns))
			var ran journal[int]
			release := hold(t, pool, executor.Key("k"))
			for i := range 3 {
				aside(func() error { return pool.Execute(t.Context(), ran.task(i), executor.Key("k")) })
			}
			equal(t, "while the key is held", ran.atRest(), nil)
			release()
			equal(t, "afterwards", ran.atRest(), []int{0, 1, 2})
		})
	}
}

func TestACallerRunTaskHoldsItsKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, fixed(1, 0, executor.CallerRuns))
		hold(t, pool)
		var ran journal[string]
		release := make(chan struct{})
		aside(func() error {
			return pool.Execute(t.Context(), func(context.Context) error { <-release; return nil }, executor.Key("k"))
		})
		next := aside(func() error { return pool.Execute(t.Context(), ran.task("next"), executor.Key("k")) })
		equal(t, "while the key is held", ran.atRest(), nil)
		close(release)
		ok(t, <-next)
		equal(t, "afterwards, with the worker still busy", ran.atRest(), []string{"next"})
	})
}

func TestWaitingForOnesOwnKeyIsAnError(t *testing.T) {
	for _, nested := range []bool{false, true} {
		bubble(t, fmt.Sprint("through a caller-run task: ", nested), func(t *testing.T) {
			pool := newPool(t, fixed(1, 0, executor.CallerRuns))
			var refusal error
			again := func(ctx context.Context) error {
				refusal = pool.Execute(withRequest(ctx, "derived"), nothing, executor.Key("k"))
				return refusal
			}
			ok(t, pool.Execute(t.Context(), func(ctx context.Context) error {
				if nested {
					return pool.Execute(ctx, again)
				}
				return again(ctx)
			}, executor.Key("k")))
			synctest.Wait()
			fails(t, refusal, executor.ErrRejected, `key "k"`)
		})
	}
}

func TestADroppedTaskDoesNotStallItsKey(t *testing.T) {
	for reason, drop := range map[string]func(*executor.Pool, *executor.Future[int]){
		"cancelled":    func(_ *executor.Pool, future *executor.Future[int]) { future.Cancel() },
		"evicted":      func(pool *executor.Pool, _ *executor.Future[int]) { _ = pool.Execute(context.Background(), nothing) },
		"queueTimeout": func(*executor.Pool, *executor.Future[int]) { time.Sleep(time.Second) },
	} {
		bubble(t, reason, func(t *testing.T) {
			pool := newPool(t, fixed(1, 2, executor.DiscardOldest))
			reconfigure(t, pool, func(s *executor.Settings) { s.QueueTimeout = 2 * time.Second })
			release := hold(t, pool)
			first := must(executor.Submit(t.Context(), pool, returning(1), executor.Key("k")))
			time.Sleep(time.Second)
			second := must(executor.Submit(t.Context(), pool, returning(2), executor.Key("k")))
			drop(pool, first)
			fails(t, errorOf(first), executor.ErrDropped, reason)
			release()
			ok(t, errorOf(second))
		})
	}
}

func TestWaitingForOnesOwnKeyIsAnErrorOnlyIfEveryTurnWaits(t *testing.T) {
	for _, bothWait := range []bool{false, true} {
		bubble(t, fmt.Sprint(bothWait), func(t *testing.T) {
			pool := newPool(t, executor.Settings{Core: 4, Max: 4, QueueCapacity: 4, MaxPerKey: 2})
			results := make(chan error, 2)
			for _, waits := range []bool{true, bothWait} {
				ok(t, pool.Execute(t.Context(), func(ctx context.Context) (err error) {
					if time.Sleep(time.Second); waits {
						_, err = must(executor.Submit(ctx, pool, func(context.Context) (int, error) { return 1, nil }, executor.Key("k"))).Get(ctx)
					} else {
						time.Sleep(time.Minute)
					}
					results <- err
					return nil
				}, executor.Key("k")))
			}
			first, second := <-results, <-results
			equal(t, "one wait failed", errors.Is(first, executor.ErrRejected), bothWait)
			ok(t, second)
		})
	}
}

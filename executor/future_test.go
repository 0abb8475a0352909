package executor_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/poolhouse/poolhouse/executor"
)

func TestGetsContextEndsOnlyTheWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, fixed(1, 1, executor.Abort))
		release := hold(t, pool)
		future := must(executor.Submit(t.Context(), pool, returning(7)))
		_, err := future.Get(endedContext())
		fails(t, err, context.Canceled)
		release()
		<-future.Done()
		future.Cancel()
		equal(t, "the value, which beats an ended context", must(future.Get(endedContext())), 7)
	})
}

func TestCancelInterruptsARunningTaskWhoseResultStands(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, fixed(1, 0, executor.Abort))
		future := must(executor.Submit(t.Context(), pool, func(ctx context.Context) (string, error) {
			<-ctx.Done()
			return "partial", nil
		}))
		synctest.Wait()
		future.Cancel()
		equal(t, "value", must(future.Get(t.Context())), "partial")
	})
}

func TestJoinRunsAQueuedTaskOnTheCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, fixed(1, 1, executor.Abort))
		hold(t, pool)
		future := must(executor.Submit(withRequest(t.Context(), "submitter"), pool, func(ctx context.Context) (any, error) {
			return ctx.Value(requestKey{}), nil
		}))
		_, err := future.Join(endedContext())
		fails(t, err, context.Canceled)
		for range 2 {
			equal(t, "the values that it saw", must(future.Join(withRequest(t.Context(), "joiner"))), "submitter")
		}
		equal(t, "stats", statsAtRest(t, pool), executor.Stats{Workers: 1, LargestWorkers: 1, Active: 1, Accepted: 2, Succeeded: 1, CallerRan: 1})
	})
}

func TestShutdownNowCancelsAJoinedTask(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, fixed(1, 1, executor.Abort))
		hold(t, pool)
		future := must(executor.Submit(t.Context(), pool, untilCancelled))
		joiner := aside(func() error { _, err := future.Join(t.Context()); return err })
		pool.ShutdownNow()
		fails(t, <-joiner, executor.ErrShutdown)
		equal(t, "failed", statsAtRest(t, pool).Failed, 1)
	})
}

func TestJoinTakesAKeyedTaskOnlyInItsTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, fixed(1, 2, executor.Abort))
		hold(t, pool)
		first := must(executor.Submit(t.Context(), pool, returning(1), executor.Key("k")))
		second := must(executor.Submit(t.Context(), pool, returning(2), executor.Key("k")))
		join := func() error { _, err := second.Join(t.Context()); return err }
		joiners := []<-chan error{aside(join), aside(join)}
		equal(t, "the second is pending", pending(second.Done()), true)
		must(first.Join(t.Context()))
		ok(t, errors.Join(<-joiners[0], <-joiners[1]))
		equal(t, "run by callers", pool.Stats().CallerRan, 2)
	})
}

func TestRecursiveForkAndJoinFinishesAtAnyQueueSize(t *testing.T) {
	for order := executor.FIFO; order <= executor.ByPriority; order++ {
		for _, capacity := range []int{0, 1, 2, 7, 100, executor.Unbounded} {
			bubble(t, fmt.Sprint(order, " ", capacity), func(t *testing.T) {
				pool := newPool(t, executor.Settings{Core: 2, Max: 2, QueueCapacity: capacity, Order: order, Policy: executor.CallerRuns})
				var fork func(ctx context.Context, n int) *executor.Future[int]
				fork = func(ctx context.Context, n int) *executor.Future[int] {
					return must(executor.Submit(ctx, pool, func(ctx context.Context) (int, error) {
						if n < 2 {
							return n, nil
						}
						a, b := fork(ctx, n-1), fork(ctx, n-2)
						return must(a.Join(ctx)) + must(b.Join(ctx)), nil
					}))
				}
				equal(t, "the 13th Fibonacci number", must(fork(t.Context(), 13).Get(t.Context())), 233)
			})
		}
	}
}

// A future's context is made on first use. Two goroutines go through the same
// contexts, so that the one behind catches up and they ask at the same moment.
func TestCancelReachesEveryoneWhoRacedToUseTheContextFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const rounds, tasks = 10, 1000
		pool := newPool(t, fixed(tasks, 0, executor.Abort))
		for range rounds {
			var contexts journal[context.Context]
			round, endRound := context.WithCancel(t.Context())
			futures := make([]*executor.Future[int], tasks)
			for i := range futures {
				futures[i] = must(executor.Submit(context.Background(), pool, func(ctx context.Context) (int, error) {
					contexts.add(ctx)
					<-round.Done()
					return 0, nil
				}))
			}

			running := contexts.atRest()
			var seen [2][tasks]<-chan struct{}
			var racers sync.WaitGroup
			for racer := range seen {
				racers.Go(func() {
					for i, ctx := range running {
						seen[racer][i] = ctx.Done()
					}
				})
			}
			racers.Wait()

			for _, future := range futures {
				future.Cancel()
			}
			for i := range tasks {
				if pending(seen[0][i]) || pending(seen[1][i]) {
					t.Fatal("Cancel left a Done channel of its task open")
				}
			}
			endRound()
			synctest.Wait()
		}
	})
}

func TestATaskCancelledOnItsWayToAWorkerFreesItsRoomBeforeTheDropHandlerRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var pool *executor.Pool
		var ran journal[string]
		pool = newPool(t, fixed(1, 0, executor.Block), executor.WithDropHandler(func(ctx context.Context, _ executor.TaskInfo, _ error) {
			equal(t, "the retry's error", pool.Execute(ctx, ran.task("retry")), nil)
			<-t.Context().Done()
		}))
		future := must(executor.Submit(endedContext(), pool, returning(1)))
		fails(t, errorOf(future), executor.ErrDropped)
		equal(t, "what ran", ran.atRest(), []string{"retry"})
	})
}

func TestCancelOfAQueuedTaskReturnsAfterTheDropHandler(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var reported atomic.Int64
		pool := newPool(t, fixed(1, 1, executor.Abort), executor.WithDropHandler(func(context.Context, executor.TaskInfo, error) { reported.Add(1) }))
		hold(t, pool)
		for cancelled := range int64(20_000) {
			future := must(executor.Submit(t.Context(), pool, returning(1)))
			future.Cancel()
			if reported.Load() != cancelled+1 {
				t.Fatalf("Cancel number %d returned first", cancelled+1)
			}
			fails(t, errorOf(future), context.Canceled)
		}
	})
}

func TestNoQueuedFutureStartsOnceItsSubmittersContextHasEnded(t *testing.T) {
	pool := newPool(t, fixed(1, 20, executor.Abort))
	for range 500 {
		ctx, cancel := context.WithCancel(t.Context())
		queued := make(chan struct{})
		futures := []*executor.Future[int]{must(executor.Submit(t.Context(), pool, func(context.Context) (int, error) {
			<-queued
			cancel()
			return 0, nil
		}))}
		for range 20 {
			futures = append(futures, must(executor.Submit(ctx, pool, returning(1))))
		}
		close(queued)
		ok(t, errorOf(futures[0]))
		for _, future := range futures[1:] {
			fails(t, errorOf(future), executor.ErrDropped)
		}
	}
}

func TestCancellingAContextThatManyFuturesShareTakesFewGoroutines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const futures = 20_000
		proceed := make(chan struct{})
		var reported atomic.Int64
		pool := newPool(t, fixed(1, futures, executor.Abort), executor.WithDropHandler(func(context.Context, executor.TaskInfo, error) {
			<-proceed
			reported.Add(1)
		}))
		hold(t, pool)
		ctx, cancel := context.WithCancel(t.Context())
		for range futures {
			must(executor.Submit(ctx, pool, returning(1)))
		}
		before := runtime.NumGoroutine()
		cancel()
		equal(t, "dropped", statsAtRest(t, pool).Dropped, futures)
		if started := runtime.NumGoroutine() - before; started > 10 {
			t.Errorf("%d goroutines are reporting", started)
		}
		close(proceed)
		synctest.Wait()
		equal(t, "reported", reported.Load(), futures)
	})
}

package executor_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poolhouse/poolhouse/executor"
)

// waitContexts are the contexts that a task may wait with.
var waitContexts = map[string]func(*testing.T, context.Context) context.Context{
	"its own context": func(_ *testing.T, ctx context.Context) context.Context { return ctx },
	"no context":      func(*testing.T, context.Context) context.Context { return context.Background() },
	"a deadline": func(t *testing.T, _ context.Context) context.Context {
		ctx, cancel := context.WithTimeout(context.Background(), time.Hour)
		t.Cleanup(cancel)
		return ctx
	},
}

func TestWorkersThatAllWaitWithGetFinish(t *testing.T) {
	for name, contextOf := range waitContexts {
		for _, pools := range []int{1, 2, 3} {
			bubble(t, fmt.Sprint(name, ", pools ", pools), func(t *testing.T) {
				const workers, depth = 3, 5
				var ring []*executor.Pool
				for range pools {
					settings := fixed(workers, 100, executor.Abort)
					settings.TaskTimeout, settings.QueueTimeout = 8*time.Minute, 8*time.Minute
					ring = append(ring, newPool(t, settings))
				}
				var ask func(ctx context.Context, level int) *executor.Future[int]
				ask = func(ctx context.Context, level int) *executor.Future[int] {
					return must(executor.Submit(ctx, ring[level%pools], func(ctx context.Context) (int, error) {
						if time.Sleep(time.Second); level == depth {
							return 1, nil
						}
						ctx = contextOf(t, ctx)
						below, err := ask(ctx, level+1).Get(ctx)
						return below + 1, err
					}))
				}
				began := time.Now()
				for _, future := range []*executor.Future[int]{ask(t.Context(), 0), ask(t.Context(), 0), ask(t.Context(), 0)} {
					equal(t, "levels", must(future.Get(t.Context())), depth+1)
				}
				equal(t, "no later than one after another", time.Since(began) <= (workers*(depth+1)+1)*time.Second, true)
			})
		}
	}
}

func TestADeadlockThroughAGetOnARunningTaskEndsAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := newPool(t, fixed(1, 1, executor.Abort)), newPool(t, fixed(1, 1, executor.Abort))
		via := func(pool *executor.Pool, next call) call {
			return func(context.Context) (int, error) {
				return must(executor.Submit(context.Background(), pool, next)).Get(context.Background())
			}
		}
		began := time.Now()
		equal(t, "result", must(via(a, via(b, via(a, returning(7))))(t.Context())), 7)
		equal(t, "time", time.Since(began) <= 10*time.Millisecond, true)
	})
}

func TestGetLeavesTheTaskToAWorkerThatWillComeFree(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, fixed(2, 1, executor.Abort))
		time.AfterFunc(time.Minute, hold(t, pool))
		worker := must(must(executor.Submit(t.Context(), pool, func(ctx context.Context) (string, error) {
			return must(executor.Submit(ctx, pool, func(ctx context.Context) (string, error) { return executor.WorkerName(ctx), nil })).Get(ctx)
		})).Get(t.Context()))
		equal(t, "the worker, and tasks run on callers", []any{worker, pool.Stats().CallerRan}, []any{"test-1", uint64(0)})
	})
}

func TestGetStillEndsWithItsContextInADeadlock(t *testing.T) {
	for name, options := range map[string][]executor.TaskOption{"the task is slow": nil, "the caller holds its key": {executor.Key("k")}} {
		bubble(t, name, func(t *testing.T) {
			pool, began := newPool(t, fixed(1, 1, executor.Abort)), time.Now()
			fails(t, errorOf(must(executor.Submit(t.Context(), pool, func(ctx context.Context) (int, error) {
				impatient, cancel := context.WithTimeout(ctx, time.Minute)
				defer cancel()
				return must(executor.Submit(ctx, pool, untilCancelled, options...)).Get(impatient)
			}, options...))), context.DeadlineExceeded)
			equal(t, "time", time.Since(began), time.Minute)
		})
	}
}

func TestATaskThatGetHasLeftRunningCountsAgainstMax(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, fixed(2, 100, executor.Abort))
		var running atomic.Int64
		child := withFuture(func(context.Context) error {
			equal(t, "within max", running.Add(1) <= 2, true)
			time.Sleep(time.Minute)
			running.Add(-1)
			return nil
		})
		pool.Pause()
		for range 20 {
			ok(t, pool.Execute(t.Context(), func(ctx context.Context) error {
				impatient, cancel := context.WithTimeout(ctx, time.Second)
				defer cancel()
				_, _ = must(executor.Submit(ctx, pool, child)).Get(impatient) // it gives up
				return nil
			}))
		}
		pool.Resume()
		time.Sleep(time.Hour)
		equal(t, "succeeded", statsAtRest(t, pool).Succeeded, 40)
	})
}

func TestWorkersThatShareAFutureFinish(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool, shared := newPool(t, fixed(2, 10, executor.Abort)), make(chan *executor.Future[int], 2)
		wait := func(ctx context.Context) (int, error) { return (<-shared).Get(ctx) }
		first, second := must(executor.Submit(t.Context(), pool, wait)), must(executor.Submit(t.Context(), pool, wait))
		future := must(executor.Submit(t.Context(), pool, func(ctx context.Context) (int, error) {
			return must(executor.Submit(ctx, pool, returning(7))).Get(ctx)
		}))
		shared <- future
		shared <- future
		equal(t, "results", []int{must(first.Get(t.Context())), must(second.Get(t.Context()))}, []int{7, 7})
	})
}

func TestAPoolFullOfGetsKeepsItsPace(t *testing.T) {
	for name, c := range map[string]struct {
		rate    executor.Rate
		child   call
		options []executor.TaskOption
		most    time.Duration
	}{
		"slow children":    {child: after(1, nil), most: 14 * time.Second},
		"a rate limit":     {rate: executor.Rate{Tasks: 1000, Per: time.Second}, child: returning(1), most: time.Second},
		"delayed children": {child: returning(1), options: []executor.TaskOption{executor.After(time.Millisecond)}, most: time.Second},
	} {
		bubble(t, name, func(t *testing.T) {
			pool, began := newPool(t, executor.Settings{Core: 8, Max: 8, QueueCapacity: 200, RateLimit: c.rate}), time.Now()
			pool.Pause()
			var parents []*executor.Future[int]
			for range 100 {
				parents = append(parents, must(executor.Submit(t.Context(), pool, func(ctx context.Context) (int, error) {
					return must(executor.Submit(ctx, pool, c.child, c.options...)).Get(ctx)
				})))
			}
			pool.Resume()
			for _, parent := range parents {
				ok(t, errorOf(parent))
			}
			if took := time.Since(began); took > c.most {
				t.Errorf("took %v, want at most %v", took, c.most)
			}
		})
	}
}

func TestGetForTheCallersOwnKeyFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, fixed(2, 1, executor.Abort))
		fails(t, errorOf(must(executor.Submit(t.Context(), pool, func(ctx context.Context) (int, error) {
			return must(executor.Submit(ctx, pool, returning(1), executor.Key("k"))).Get(ctx)
		}, executor.Key("k")))), executor.ErrRejected, "deadlock")
	})
}

func TestAPoolsOwnTimeoutsLeaveTheGuardOn(t *testing.T) {
	for name, change := range map[string]func(*executor.Settings){
		"taskTimeout":  func(s *executor.Settings) { s.TaskTimeout = 8 * time.Minute },
		"queueTimeout": func(s *executor.Settings) { s.QueueTimeout = 8 * time.Minute },
	} {
		for _, nested := range []bool{false, true} {
			bubble(t, fmt.Sprint(name, ", awaited by a task ", nested), func(t *testing.T) {
				settings := fixed(1, 1, executor.Block)
				change(&settings)
				pool, began := newPool(t, settings), time.Now()
				task := withFuture(func(ctx context.Context) error {
					return errors.Join(pool.Execute(ctx, nothing), pool.Execute(ctx, nothing))
				})
				if inner := task; nested { // so that the deadline is the outer task's
					pool = newPool(t, fixed(1, 1, executor.Block))
					task = func(ctx context.Context) (int, error) { _, err := executor.InvokeAll(ctx, pool, inner); return 0, err }
					fails(t, errorOf(must(executor.Submit(t.Context(), newPool(t, settings), task))), executor.ErrRejected, "deadlock")
				} else {
					fails(t, errorOf(must(executor.Submit(t.Context(), pool, task))), executor.ErrRejected, "deadlock")
				}
				equal(t, "time and drops", []any{time.Since(began), statsAtRest(t, pool).Dropped}, []any{time.Duration(0), uint64(0)})
			})
		}
	}
}

package executor_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poolhouse/poolhouse/executor"
)

func inGroup(ctx context.Context, pool *executor.Pool, task executor.Task, options ...executor.TaskOption) error {
	group := executor.NewGroup(ctx, pool)
	group.Go(task, options...)
	return group.Wait()
}

func TestAKeysHolderWithADeadlineWaitsForRoomThatWillCome(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		settings := fixed(2, 1, executor.CallerRuns)
		settings.TaskTimeout = time.Minute
		pool := newPool(t, settings)
		ok(t, pool.Execute(t.Context(), func(context.Context) error { time.Sleep(time.Second); return nil }))
		err := inTask(t, pool, func(ctx context.Context) error {
			return errors.Join(pool.Execute(ctx, nothing), pool.Execute(ctx, nothing, executor.Key("k")))
		}, executor.Key("k"))
		time.Sleep(time.Minute)
		ok(t, err)
	})
}

func TestAKeysHolderDoesNotWaitForRoomThatOnlyItsEndWouldMake(t *testing.T) {
	key := executor.Key("k")
	ways := map[string]func(context.Context, func(context.Context) error) error{
		"with a deadline": func(ctx context.Context, submit func(context.Context) error) error {
			ctx, cancel := context.WithTimeout(ctx, time.Hour)
			defer cancel()
			return submit(ctx)
		},
		"on another goroutine": func(ctx context.Context, submit func(context.Context) error) error {
			result := make(chan error)
			go func() { result <- submit(ctx) }()
			return <-result
		},
	}
	for name, c := range map[string]struct {
		settings executor.Settings
		filler   []executor.TaskOption
	}{
		"its key fills the queue": {fixed(2, 1, executor.CallerRuns), []executor.TaskOption{key}},
		"its key's share is full": {executor.Settings{Max: 2, QueueCapacity: 9, QueueCapacityPerKey: 1, Policy: executor.CallerRuns}, []executor.TaskOption{key}},
		"it has the only worker":  {fixed(1, 1, executor.CallerRuns), nil},
	} {
		for way, wait := range ways {
			bubble(t, name+", "+way, func(t *testing.T) {
				pool, began := newPool(t, c.settings), time.Now()
				fails(t, inTask(t, pool, func(ctx context.Context) error {
					ok(t, pool.Execute(ctx, nothing, c.filler...))
					return wait(ctx, func(ctx context.Context) error { return pool.Execute(ctx, nothing, key) })
				}, key), executor.ErrRejected, `key "k"`)
				equal(t, "waited", time.Since(began), 0)
			})
		}
	}
}

func TestTheRoomOfACancelledFutureIsWaitedFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, fixed(1, 1, executor.Block))
		ok(t, inTask(t, pool, func(ctx context.Context) error {
			request, cancel := context.WithCancel(ctx)
			must(executor.Submit(request, pool, returning(1)))
			cancel()
			return pool.Execute(ctx, nothing)
		}))
	})
}

func TestACancelledWaiterIsNoPartOfADeadlock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, fixed(2, 0, executor.Block))
		other, cancel := context.WithCancel(t.Context())
		ok(t, pool.Execute(t.Context(), func(context.Context) error { time.Sleep(time.Millisecond); return pool.Execute(other, nothing) }))
		ok(t, inTask(t, pool, func(ctx context.Context) error {
			time.Sleep(10 * time.Millisecond)
			cancel()
			return pool.Execute(ctx, nothing)
		}))
	})
}

func TestAJoinerRunsOnlyTheTasksThatItsOwnWaitFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, fixed(1, 10, executor.Block))
		var stranger journal[error]
		ok(t, inTask(t, pool, func(ctx context.Context) error {
			return errors.Join(
				pool.Execute(ctx, func(ctx context.Context) error {
					stranger.add(inGroup(ctx, pool, nothing, executor.Key("a")))
					return nil
				}),
				pool.Execute(ctx, nothing, executor.Key("b")),
				inGroup(ctx, pool, nothing, executor.Key("b")))
		}, executor.Key("a")))
		ok(t, only(t, stranger.atRest()))
	})
}

func TestOneDeadlockCostsOneRefusal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := newPool(t, fixed(1, 0, executor.Block)), newPool(t, fixed(1, 100, executor.Block))
		var refusals journal[error]
		intoA := func(ctx context.Context) error { //nolint:unparam // a Task's signature
			time.Sleep(time.Millisecond)
			if err := a.Execute(ctx, nothing); err != nil {
				refusals.add(err)
			}
			return nil
		}
		ok(t, inTask(t, a, func(ctx context.Context) error {
			group := executor.NewGroup(ctx, b)
			group.Go(intoA)
			for range 50 {
				_ = b.Execute(context.Background(), intoA)
			}
			return group.Wait()
		}))
		time.Sleep(time.Minute)
		equal(t, "refusals", len(refusals.atRest()), 1)
	})
}

// checkEnds runs fn as a task, which must not hang. It stops the pool afterwards, so that the bubble can end.
func checkEnds(t *testing.T, pool *executor.Pool, fn executor.Task, options ...executor.TaskOption) {
	done := make(chan struct{})
	ok(t, pool.Execute(t.Context(), func(ctx context.Context) error { defer close(done); return fn(ctx) }, options...))
	time.Sleep(10 * time.Minute)
	if pending(done) {
		t.Error("the task hangs")
	}
	pool.ShutdownNow()
	synctest.Wait()
}

func TestADeadlockThroughAGroupThatOutlastsItsDeadlineEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		settings := fixed(1, 0, executor.Block)
		settings.TaskTimeout = time.Second
		a, b := newPool(t, settings), newPool(t, fixed(1, 1, executor.Block))
		checkEnds(t, a, func(ctx context.Context) error {
			return inGroup(ctx, b, func(ctx context.Context) error { return a.Execute(context.WithoutCancel(ctx), nothing) })
		})
	})
}

func TestAnUnrelatedDelayedTaskHidesNoDeadlock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, fixed(1, 10, executor.Block))
		ok(t, pool.Execute(t.Context(), nothing, executor.After(24*time.Hour)))
		synctest.Wait()
		checkEnds(t, pool, func(ctx context.Context) error {
			return errors.Join(pool.Execute(ctx, nothing, executor.Key("b")), inGroup(ctx, pool, nothing, executor.Key("b")))
		})
	})
}

func TestADeadlockThroughAGroupsTaskOnACallerEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := newPool(t, fixed(1, 0, executor.Block)), newPool(t, fixed(1, 0, executor.Block))
		checkEnds(t, a, func(ctx context.Context) error {
			group := executor.NewGroup(ctx, b)
			group.Go(func(context.Context) error {
				group.Go(func(ctx context.Context) error { return a.Execute(ctx, nothing) })
				return nil
			})
			return group.Wait()
		})
	})
}

func TestASecondDeadlockThroughAFailedGroupEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, fixed(2, 10, executor.Block))
		key := executor.Key("k")
		checkEnds(t, pool, func(ctx context.Context) error {
			group := executor.NewGroup(ctx, pool)
			group.Go(func(context.Context) error { return inGroup(context.Background(), pool, nothing, key) })
			group.Go(nothing, key)
			time.Sleep(time.Millisecond)
			return group.Wait()
		}, key)
	})
}

func TestKeysHoldersThatSubmitFromOtherGoroutinesAreRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, fixed(2, 1, executor.CallerRuns))
		full, results := make(chan struct{}), make(chan error, 2)
		for _, key := range []executor.TaskOption{executor.Key("a"), executor.Key("b")} {
			ok(t, pool.Execute(t.Context(), func(ctx context.Context) error {
				<-full
				var helper sync.WaitGroup
				helper.Go(func() { results <- pool.Execute(ctx, nothing, key) })
				helper.Wait()
				time.Sleep(time.Second) // or the other would find room
				return nil
			}, key))
		}
		ok(t, pool.Execute(t.Context(), nothing))
		close(full)
		synctest.Wait()
		equal(t, "waits that have ended", len(results), 2)
		for range len(results) {
			fails(t, <-results, executor.ErrRejected, "holds key")
		}
		ok(t, pool.Shutdown(t.Context()))
	})
}

func TestAWaitThatOutlivesItsKeysHolderIsNoDeadlock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool, key := newPool(t, fixed(2, 2, executor.CallerRuns)), executor.Key("k")
		sleep := func(d time.Duration) executor.Task {
			return func(context.Context) error { time.Sleep(d); return nil }
		}
		results := make(chan error)
		ok(t, pool.Execute(t.Context(), func(ctx context.Context) error {
			time.Sleep(100 * time.Millisecond)
			go func() {
				ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
				defer cancel()
				results <- pool.Execute(ctx, nothing, key)
			}()
			time.Sleep(100 * time.Millisecond)
			return nil
		}, key))
		ok(t, pool.Execute(t.Context(), sleep(300*time.Millisecond)))
		ok(t, pool.Execute(t.Context(), sleep(3*time.Second), key)) // it gets the holder's worker
		ok(t, pool.Execute(t.Context(), nothing))
		for range 2 { // these fill the queue behind the key
			go func() { results <- pool.Execute(t.Context(), nothing, key) }()
		}
		for range 3 {
			ok(t, <-results)
		}
	})
}

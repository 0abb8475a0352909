package executor_test

import (
	"context"
	"errors"
	"iter"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/inspect"
)

func TestAGroupsFirstErrorCancelsTheRestAndWaitsForThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var failures reports
		pool, starts := newPool(t, fixed(2, 9, executor.Abort), executor.WithErrorHandler(failures.handle)), newStopwatch()
		group := executor.NewGroup(t.Context(), pool)
		group.Go(func(ctx context.Context) error {
			<-ctx.Done()
			time.Sleep(time.Second)
			return errClientLeft
		})
		group.Go(func(context.Context) error { time.Sleep(time.Second); return errTask })
		group.Go(starts.returning(nil))
		equal(t, "error and time", []any{group.Wait(), time.Since(starts.zero)}, []any{errTask, 2 * time.Second})

		group.Go(starts.returning(nil))
		equal(t, "error, later starts and handled failures", []any{group.Wait(), len(starts.atRest()), len(failures.atRest())}, []any{errTask, 0, 0})
	})
}

func TestEveryWayToFailIsWhatWaitReturns(t *testing.T) {
	sleep := func(context.Context) error { time.Sleep(time.Second); return nil }
	for name, c := range map[string]struct {
		policy executor.Policy
		tasks  []executor.Task
		want   error
		words  string
	}{
		"a refusal":  {executor.Abort, []executor.Task{sleep, nothing}, executor.ErrRejected, ""},
		"a drop":     {executor.Discard, []executor.Task{sleep, nothing}, executor.ErrDropped, ""},
		"a panic":    {executor.Block, []executor.Task{withoutValue(explode)}, errTask, "panic"},
		"a nil task": {executor.Block, []executor.Task{nil}, nil, "nil function"},
	} {
		bubble(t, name, func(t *testing.T) {
			pool := newPool(t, fixed(1, 0, c.policy))
			group := executor.NewGroup(t.Context(), pool)
			for _, task := range c.tasks {
				group.Go(task)
			}
			fails(t, group.Wait(), c.want, c.words)
			equal(t, "active", pool.Stats().Active, 0)
		})
	}
	fails(t, executor.NewGroup(t.Context(), nil).Wait(), nil, "pool is nil")
}

func withoutValue(fn call) executor.Task {
	return func(ctx context.Context) error { _, err := fn(ctx); return err }
}

func TestAGroupEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, fixed(1, 1, executor.Block))
		hold(t, pool)
		ctx, cancel := context.WithTimeoutCause(t.Context(), time.Second, errClientLeft)
		defer cancel()
		group := executor.NewGroup(ctx, pool)
		for range 3 { // queued, waiting for room, and too late
			group.Go(nothing)
		}
		fails(t, group.Wait(), errClientLeft)
		fails(t, group.Wait(), context.DeadlineExceeded)
	})
}

func TestAGroupTakesTasksFromItsTasksAndAfterWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, fixed(2, 1, executor.Block))
		group := executor.NewGroup(context.Background(), pool)
		var visited atomic.Int64
		var visit func(depth int) executor.Task
		visit = func(depth int) executor.Task {
			return func(context.Context) error {
				for range min(depth, 1) * 2 {
					group.Go(visit(depth - 1))
				}
				visited.Add(1)
				return nil
			}
		}
		for round := range int64(2) {
			group.Go(visit(5))
			ok(t, group.Wait())
			equal(t, "visited", visited.Load(), 63*(round+1))
		}
	})
}

// counter yields the numbers below n, and notes how many have been read.
func counter(n int, read *atomic.Int64) iter.Seq[int] {
	return func(yield func(int) bool) {
		for i := 0; i < n && read.Add(1) > 0 && yield(i); {
			i++
		}
	}
}

func upTo(n int) iter.Seq[int] { return counter(n, new(atomic.Int64)) }

type itemFunc = func(context.Context, int) error

// batches has ForEach and Map in one shape.
var batches = map[string]func(context.Context, *executor.Pool, iter.Seq[int], itemFunc) error{
	"ForEach": executor.ForEach[int],
	"Map": func(ctx context.Context, pool *executor.Pool, items iter.Seq[int], fn itemFunc) error {
		for _, err := range executor.Map(ctx, pool, items, func(ctx context.Context, i int) (int, error) { return i, fn(ctx, i) }) {
			if err != nil {
				return err
			}
		}
		return nil
	},
}

func TestBatchesUseOnlyWorkersWhateverThePolicyAndLeaveRoomForOthers(t *testing.T) {
	for name, batch := range batches {
		for _, policy := range everyPolicy {
			bubble(t, name+"/"+policy.String(), func(t *testing.T) {
				pool, start := newPool(t, fixed(4, 100, policy)), time.Now()
				var read, done atomic.Int64
				result := aside(func() error {
					return batch(t.Context(), pool, counter(400, &read), func(context.Context, int) error {
						time.Sleep(time.Second)
						done.Add(1)
						return nil
					})
				})
				equal(t, "items read", read.Load(), 8)
				reconfigure(t, pool, func(s *executor.Settings) { s.QueueCapacity = 1 })
				ok(t, <-result)
				s := statsAtRest(t, pool)
				equal(t, "done, time and on callers", []any{done.Load(), time.Since(start), s.CallerRan}, []any{int64(400), 100 * time.Second, uint64(0)})
			})
		}
	}
}

func TestBatchesWaitForRoomThatOthersHaveTaken(t *testing.T) {
	for name, batch := range batches {
		bubble(t, name, func(t *testing.T) {
			pool := newPool(t, fixed(1, 0, executor.Abort))
			release := hold(t, pool)
			result := aside(func() error {
				return batch(t.Context(), pool, upTo(3), func(context.Context, int) error { return nil })
			})
			equal(t, "waiting", pending(result), true)
			release()
			ok(t, <-result)
		})
	}
}

func TestBatchesStopAtTheFirstErrorAndWhenTheirContextEnds(t *testing.T) {
	for name, batch := range batches {
		for _, want := range []error{errTask, errClientLeft} {
			bubble(t, name, func(t *testing.T) {
				pool := newPool(t, fixed(4, 100, executor.Abort))
				ctx, cancel := context.WithCancelCause(t.Context())
				defer cancel(nil)
				var read atomic.Int64
				fails(t, batch(ctx, pool, counter(100_000, &read), func(_ context.Context, i int) error {
					time.Sleep(time.Second)
					if i != 20 {
						return nil
					}
					if errors.Is(want, errTask) {
						return errTask
					}
					cancel(want)
					return nil
				}), want)
				if s := pool.Stats(); read.Load() > 35 || s.Active+s.Queued > 0 {
					t.Errorf("%d items were read, and the pool has %+v", read.Load(), s)
				}
			})
		}
	}
}

func TestMapYieldsInOrderUpToTheFirstError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, fixed(4, 9, executor.Abort))
		var got []any
		for value, err := range executor.Map(t.Context(), pool, upTo(50), func(_ context.Context, i int) (int, error) {
			if i == 5 {
				return 0, errTask
			}
			time.Sleep(time.Duration(9-i) * time.Second)
			return i * i, nil
		}) {
			if err != nil {
				got = append(got, err)
			} else {
				got = append(got, value)
			}
		}
		equal(t, "results", got, []any{0, 1, 4, 9, 16, errTask})
	})
}

func TestLeavingMapsLoopCancelsTheRestAndWaitsForThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, fixed(4, 100, executor.Abort))
		var read atomic.Int64
		for _, err := range executor.Map(t.Context(), pool, counter(1000, &read), func(ctx context.Context, i int) (int, error) {
			if i == 0 {
				return after(1, nil)(ctx)
			}
			defer time.Sleep(time.Second)
			return untilCancelled(ctx)
		}) {
			ok(t, err)
			time.Sleep(time.Hour)
			break
		}
		s := pool.Stats()
		equal(t, "read, active and queued", []int{int(read.Load()), s.Active, s.Queued}, []int{8, 0, 0})
	})
}

func TestGroupsAndBatchesAreSafeInsideATaskOfTheirPool(t *testing.T) {
	nested := map[string]func(context.Context, *executor.Pool, iter.Seq[int], itemFunc) error{
		"ForEach": batches["ForEach"], "Map": batches["Map"],
		"Group": func(ctx context.Context, pool *executor.Pool, items iter.Seq[int], fn itemFunc) error {
			group := executor.NewGroup(ctx, pool)
			for i := range items {
				group.Go(func(ctx context.Context) error { return fn(ctx, i) })
			}
			return group.Wait()
		},
	}
	for name, batch := range nested {
		for _, capacity := range []int{0, 1, 100} {
			for _, passesContext := range []bool{true, false} {
				bubble(t, name, func(t *testing.T) {
					pool := newPool(t, limited(retrying(fixed(1, capacity, executor.Block), 2, time.Second), 10, time.Second, 1))
					var done journal[int]
					ok(t, errorOf(must(executor.Submit(t.Context(), pool, withFuture(func(ctx context.Context) error {
						if !passesContext {
							ctx = context.Background()
						}
						return batch(ctx, pool, upTo(20), func(ctx context.Context, i int) error {
							if executor.Attempt(ctx) == 1 && i%3 == 0 {
								return errTask
							}
							done.add(i)
							return nil
						})
					})))))
					equal(t, "done", slices.Sorted(slices.Values(done.atRest())), slices.Collect(upTo(20)))
				})
			}
		}
	}
}

func TestBatchesRunInFlatMemory(t *testing.T) {
	for name, batch := range batches {
		t.Run(name, func(t *testing.T) {
			const items = 100_000
			pool, before := newPool(t, fixed(4, executor.Unbounded, executor.Abort)), liveHeap()
			ok(t, batch(t.Context(), pool, upTo(items), func(_ context.Context, i int) error {
				if i == items-1 {
					if held := liveHeap() - before; held > slack {
						t.Errorf("%d bytes are held at the last item", held)
					}
				}
				return nil
			}))
		})
	}
}

func TestABatchTakesAtMostHalfOfTheQueueWhileWorkersAreBusy(t *testing.T) {
	for name, batch := range batches {
		bubble(t, name, func(t *testing.T) {
			pool := newPool(t, fixed(8, 10, executor.Abort))
			for range 8 {
				hold(t, pool)
			}
			aside(func() error {
				return batch(t.Context(), pool, upTo(99), func(context.Context, int) error { return nil })
			})
			equal(t, "queued", checkedStats(t, pool).Queued, 5)
		})
	}
}

func TestABatchsItemsNeitherExpireNorAreEvicted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		settings := fixed(2, 4, executor.DiscardOldest)
		settings.QueueTimeout = time.Second
		pool := newPool(t, settings)
		batch := aside(func() error {
			return executor.ForEach(t.Context(), pool, upTo(70), func(context.Context, int) error { time.Sleep(3 * time.Second); return nil })
		})
		synctest.Wait()
		for range 10 {
			ok(t, pool.Execute(t.Context(), nothing))
		}
		ok(t, <-batch)
		d := detailsOf(pool)
		equal(t, "succeeded, evicted and expired", []uint64{pool.Stats().Succeeded, d.Dropped[inspect.Evicted], d.Dropped[inspect.QueueTimeout]}, []uint64{70, 8, 2})
	})
}

func TestASourceThatEndsWithTheContextGivesItsError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, fixed(2, 4, executor.Abort))
		cutShort := func() (context.Context, iter.Seq[int]) {
			ctx, cancel := context.WithCancelCause(t.Context())
			return ctx, func(yield func(int) bool) {
				upTo(7)(yield)
				time.Sleep(time.Second)
				cancel(errClientLeft)
			}
		}
		ctx, items := cutShort()
		fails(t, executor.ForEach(ctx, pool, items, func(context.Context, int) error { return nil }), errClientLeft)

		var errs []error
		ctx, items = cutShort()
		for _, err := range executor.Map(ctx, pool, items, func(_ context.Context, n int) (int, error) { return n, nil }) {
			errs = append(errs, err)
		}
		equal(t, "results before the error", errs[:len(errs)-1], make([]error, 7))
		fails(t, errs[7], context.Canceled)
	})
}

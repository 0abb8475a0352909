package executor_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poolhouse/poolhouse/executor"
)

func TestAReturnCancelsNothingThatTheTaskSubmitted(t *testing.T) {
	timed := fixed(1, 1, executor.Abort)
	timed.TaskTimeout = 2 * time.Second
	for name, start := range map[string]func(*testing.T, executor.Task){
		"a taskTimeout": func(t *testing.T, task executor.Task) { ok(t, newPool(t, timed).Execute(t.Context(), task)) },
		"a future whose request then ends": func(t *testing.T, task executor.Task) {
			request, cancel := context.WithCancel(t.Context())
			defer cancel()
			ok(t, errorOf(must(executor.Submit(request, newPool(t, fixed(1, 1, executor.Abort)), withFuture(task)))))
		},
		"a group": func(t *testing.T, task executor.Task) {
			group := executor.NewGroup(t.Context(), newPool(t, timed))
			group.Go(task)
			ok(t, group.Wait())
		},
	} {
		bubble(t, name, func(t *testing.T) {
			pool := newPool(t, fixed(2, 10, executor.Abort))
			var own journal[context.Context]
			start(t, func(ctx context.Context) error {
				own.add(ctx)
				derived, cancel := context.WithCancel(withRequest(ctx, "r1"))
				t.Cleanup(cancel)
				for _, from := range []context.Context{ctx, derived, ctx, derived} { // two run, and two are queued
					must(executor.Submit(from, pool, after(10, nil)))
				}
				executor.NewGroup(ctx, newPool(t, timed)).Go(func(ctx context.Context) error {
					time.Sleep(1500 * time.Millisecond)
					ok(t, ctx.Err())
					return nil
				})
				time.Sleep(time.Second)
				return nil
			})
			time.Sleep(time.Minute)
			equal(t, "succeeded", statsAtRest(t, pool).Succeeded, 4)
			fails(t, only(t, own.atRest()).Err(), context.Canceled)
		})
	}
}

func TestAFollowUpEndsWithATaskThatIsCancelled(t *testing.T) {
	for name, c := range map[string]struct {
		taskTimeout, deadline, cancelAfter time.Duration
		want                               error
	}{
		"its taskTimeout":        {time.Second, time.Hour, time.Hour, context.DeadlineExceeded},
		"its request's deadline": {time.Hour, time.Second, time.Hour, context.DeadlineExceeded},
		"its request's end":      {time.Hour, time.Hour, time.Second, errClientLeft},
	} {
		bubble(t, name, func(t *testing.T) {
			outer, inner := newPool(t, executor.Settings{Max: 1, TaskTimeout: c.taskTimeout}), newPool(t, fixed(1, 1, executor.Abort))
			request, cancel := context.WithCancelCause(t.Context())
			defer time.AfterFunc(c.cancelAfter, func() { cancel(errClientLeft) }).Stop()
			request, stop := context.WithTimeout(request, c.deadline)
			defer stop()
			cause := func(ctx context.Context) (int, error) {
				<-ctx.Done()
				return 0, errors.Join(ctx.Err(), context.Cause(ctx))
			}
			began := time.Now()
			for _, future := range must(must(executor.Submit(request, outer, func(ctx context.Context) ([]*executor.Future[int], error) {
				defer func() { <-ctx.Done() }()
				return []*executor.Future[int]{must(executor.Submit(ctx, inner, cause)), must(executor.Submit(ctx, inner, cause))}, nil
			})).Get(t.Context())) {
				fails(t, errorOf(future), c.want)
				equal(t, "is Canceled", errors.Is(errorOf(future), context.Canceled), errors.Is(c.want, errClientLeft))
			}
			equal(t, "time", time.Since(began), time.Second)
		})
	}
}

func TestAFollowUpsOwnTimeoutOutlivesTheTasks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		outer, inner := newPool(t, executor.Settings{Max: 1, TaskTimeout: 2 * time.Second}), newPool(t, executor.Settings{Max: 1, TaskTimeout: time.Minute})
		began := time.Now()
		fails(t, errorOf(must(must(executor.Submit(t.Context(), outer, func(ctx context.Context) (*executor.Future[int], error) {
			defer time.Sleep(time.Second)
			return executor.Submit(ctx, inner, untilCancelled)
		})).Get(t.Context()))), context.DeadlineExceeded)
		equal(t, "time", time.Since(began), time.Minute)
	})
}

func TestALongTaskKeepsNothingOfItsEndedFollowUps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, fixed(2, 1, executor.Abort))
		ok(t, errorOf(must(executor.Submit(t.Context(), pool, withFuture(func(ctx context.Context) error {
			before := liveHeap()
			for range 3000 {
				must(must(executor.Submit(ctx, pool, returning(1))).Get(ctx))
				group := executor.NewGroup(ctx, pool)
				group.Go(nothing)
				ok(t, group.Wait())
			}
			checkHeapIsBackAt(t, before)
			return nil
		})))))
	})
}

func TestResubmittingUnderStandardWrappersKeepsTheValuesInFlatMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		type hopKey struct{}
		const hops = 5000
		var log logbook
		pool, before, done := newPool(t, fixed(1, 1, executor.Abort), log.option()), liveHeap(), make(chan string)
		var again executor.Task
		again = func(ctx context.Context) error {
			hop, _ := ctx.Value(hopKey{}).(int)
			if hop == hops {
				done <- fmt.Sprint(ctx.Value(requestKey{}), liveHeap()-before < slack)
				return nil
			}
			ctx, cancel := context.WithTimeout(context.WithValue(ctx, hopKey{}, hop+1), time.Hour)
			defer cancel()
			return pool.Execute(ctx, again)
		}
		ok(t, pool.Execute(withRequest(t.Context(), "r1"), again))
		equal(t, "the first value, flat memory, and warnings", []any{<-done, len(log.atRest())}, []any{"r1true", 0})
	})
}

func TestAQueuedFollowUpThatWasCancelledNeverStarts(t *testing.T) {
	for _, byTheTask := range []bool{false, true} {
		bubble(t, fmt.Sprint("by the task ", byTheTask), func(t *testing.T) {
			pool := newPool(t, fixed(1, 100, executor.Abort))
			request, cancel := context.WithCancel(t.Context())
			defer cancel()
			must(executor.Submit(request, pool, func(ctx context.Context) (int, error) {
				derived, cancelDerived := context.WithCancel(ctx)
				defer cancelDerived()
				for range 100 {
					must(executor.Submit(derived, pool, returning(1)))
				}
				if !byTheTask {
					cancel()
				}
				return 0, nil
			}))
			equal(t, "dropped", statsAtRest(t, pool).Dropped, 100)
		})
	}
}

func TestWhatOutlivesATaskKeepsItsOtherTies(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		outer, inner := newPool(t, executor.Settings{Max: 1, TaskTimeout: time.Second}), newPool(t, fixed(3, 0, executor.Abort))
		request, stop := context.WithTimeout(t.Context(), time.Minute)
		defer stop()
		var ends journal[time.Duration]
		began := time.Now()
		note := func(ctx context.Context) error { <-ctx.Done(); ends.add(time.Since(began)); return ctx.Err() }
		must(executor.Submit(request, outer, withFuture(func(ctx context.Context) error {
			own, cancel := context.WithCancel(context.WithoutCancel(ctx))
			time.AfterFunc(5*time.Second, cancel)
			executor.NewGroup(ctx, inner).Go(note)
			must(executor.Submit(own, inner, withFuture(note)))
			must(executor.Submit(ctx, inner, withFuture(note)))
			return nil
		})))
		time.Sleep(time.Hour)
		equal(t, "the group's deadline, the caller's cancel and the request's deadline", ends.atRest(), seconds(1, 5, 60))
	})
}

func TestAChainOfFuturesRunsInFlatMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool, before, hops, done := newPool(t, fixed(1, 1, executor.Abort)), liveHeap(), 0, make(chan int64)
		var again call
		again = func(ctx context.Context) (int, error) {
			if hops++; hops < 5000 {
				_, err := executor.Submit(ctx, pool, again)
				return hops, err
			}
			synctest.Wait()
			done <- liveHeap() - before
			return hops, nil
		}
		must(executor.Submit(t.Context(), pool, again))
		if kept := <-done; kept > slack {
			t.Errorf("%d bytes are held", kept)
		}
	})
}

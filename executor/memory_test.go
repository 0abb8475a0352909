package executor_test

import (
	"context"
	"fmt"
	"runtime"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poolhouse/poolhouse/executor"
)

func TestExecuteAllocatesAtMostTheTasksContext(t *testing.T) {
	request, cancel := context.WithCancel(withRequest(context.Background(), "r1"))
	defer cancel()
	for _, c := range []struct {
		name string
		ctx  context.Context
		most float64
	}{{"Background", context.Background(), 0}, {"a request's context", request, 1}} {
		for _, batch := range []int{1, 1000} { // to an idle worker, and through the queue
			t.Run(fmt.Sprint(c.name, ", batches of ", batch), func(t *testing.T) {
				pool := newPool(t, fixed(2, executor.Unbounded, executor.Abort))
				var running sync.WaitGroup
				task := func(ctx context.Context) error { running.Done(); return ctx.Err() }
				const tasks = 2000
				perTask := testing.AllocsPerRun(5, func() {
					for range tasks / batch {
						running.Add(batch)
						for range batch {
							ok(t, pool.Execute(c.ctx, task))
						}
						running.Wait()
					}
				}) / tasks
				const amortised = 0.02 // the queue grows in pieces
				if perTask > c.most+amortised {
					t.Errorf("%.3f allocations a task, want at most %v", perTask, c.most)
				}
			})
		}
	}
}

// slack is what a pool may keep for reuse, with the noise in liveHeap.
const slack = 512 << 10

func checkHeapIsBackAt(t *testing.T, before int64) {
	t.Helper()
	synctest.Wait()
	if kept := liveHeap() - before; kept > slack {
		t.Errorf("%d bytes are still held", kept)
	}
}

func TestAMillionQueuedTasksAreSmallAndGivenBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const tasks, mostBytes = 1_000_000, 64
		pool := newPool(t, fixed(1, executor.Unbounded, executor.Abort))
		release, before := hold(t, pool), liveHeap()
		for range tasks {
			if err := pool.Execute(context.Background(), nothing); err != nil {
				t.Fatal(err)
			}
		}
		if each := (liveHeap() - before) / tasks; each > mostBytes {
			t.Errorf("a queued task takes %d bytes, want at most %d", each, mostBytes)
		}
		release()
		checkHeapIsBackAt(t, before)
		equal(t, "succeeded", pool.Stats().Succeeded, tasks+1)
	})
}

func TestIdleKeysAndEmptiedQueuesKeepNoMemory(t *testing.T) {
	for _, c := range []struct {
		name   string
		order  executor.Order
		option func(int) executor.TaskOption
	}{
		{"keys", executor.FIFO, func(i int) executor.TaskOption { return executor.Key(strconv.Itoa(i)) }},
		{"priorities", executor.ByPriority, func(int) executor.TaskOption { return executor.Priority(1) }},
	} {
		bubble(t, c.name, func(t *testing.T) {
			pool := newPool(t, executor.Settings{Core: 1, Max: 1, QueueCapacity: executor.Unbounded, Order: c.order})
			release, before := hold(t, pool), liveHeap()
			for i := range 50_000 {
				ok(t, pool.Execute(context.Background(), nothing, c.option(i)))
			}
			release()
			checkHeapIsBackAt(t, before)
		})
	}
}

func TestEndedFuturesLeaveNothingInALongLivedContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, fixed(1, 1, executor.Discard))
		before := liveHeap()
		for range 5000 {
			release := hold(t, pool)
			must(executor.Submit(t.Context(), pool, returning(1))).Cancel()
			run := must(executor.Submit(t.Context(), pool, returning(1)))
			fails(t, errorOf(must(executor.Submit(t.Context(), pool, returning(1)))), executor.ErrDropped)
			release()
			ok(t, errorOf(run))
		}
		checkHeapIsBackAt(t, before)
	})
}

func TestAnIdlePoolKeepsNeitherTasksNorTheirValues(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, fixed(1, 2, executor.Abort))
		release, before := hold(t, pool), liveHeap()
		for range 2 {
			value, captured := make([]byte, 2*slack), make([]byte, 2*slack)
			ok(t, pool.Execute(context.WithValue(t.Context(), requestKey{}, value), func(context.Context) error { clear(captured); return nil }))
		}
		release()
		checkHeapIsBackAt(t, before)
	})
}

func TestWaitingTasksAreSmallAndHoldNoGoroutine(t *testing.T) {
	for name, submit := range map[string]func(context.Context, *executor.Pool, int) error{
		"delayed": func(ctx context.Context, pool *executor.Pool, _ int) error {
			return pool.Execute(ctx, nothing, executor.After(time.Hour), executor.Name("mail"))
		},
		"delayed, each with a key": func(ctx context.Context, pool *executor.Pool, i int) error {
			return pool.Execute(ctx, nothing, executor.After(time.Hour), executor.Key(strconv.Itoa(i)))
		},
		"retrying, with a future": func(ctx context.Context, pool *executor.Pool, _ int) error {
			_, err := executor.Submit(ctx, pool, failWithZero)
			return err
		},
		"retrying": func(ctx context.Context, pool *executor.Pool, _ int) error { return pool.Execute(ctx, failing) },
	} {
		bubble(t, name, func(t *testing.T) {
			const tasks, mostBytes = 50_000, 500
			pool := newPool(t, retrying(fixed(2, executor.Unbounded, executor.Abort), 2, time.Hour))
			before, goroutines := liveHeap(), runtime.NumGoroutine()
			for i := range tasks {
				if err := submit(t.Context(), pool, i); err != nil {
					t.Fatal(err)
				}
			}
			equal(t, "delayed", statsAtRest(t, pool).Delayed, tasks)
			each, started := (liveHeap()-before)/tasks, runtime.NumGoroutine()-goroutines
			if each > mostBytes || started > 2 {
				t.Errorf("each takes %d bytes, and %d goroutines have started", each, started)
			}
			time.Sleep(time.Hour)
			checkHeapIsBackAt(t, before)
		})
	}
}

func failWithZero(context.Context) (int, error) { return 0, errTask }

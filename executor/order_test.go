package executor_test

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/poolhouse/poolhouse/executor"
)

// executeRanked submits tasks such as "b2", whose digit is their priority.
func executeRanked(t *testing.T, pool *executor.Pool, ran *journal[string], tasks string) {
	t.Helper()
	for task := range strings.FieldsSeq(tasks) {
		var options []executor.TaskOption
		if priority := must(strconv.Atoi(task[1:])); priority != 0 {
			options = append(options, executor.Priority(priority))
		}
		ok(t, pool.Execute(context.Background(), ran.task(task), options...))
	}
}

func TestQueuedTasksRunOrAreReturnedInThePoolsOrder(t *testing.T) {
	for order, want := range map[executor.Order]string{
		executor.FIFO:       "a0 b2 c-1 d2 e0",
		executor.LIFO:       "e0 d2 c-1 b2 a0",
		executor.ByPriority: "b2 d2 a0 e0 c-1",
	} {
		bubble(t, order.String(), func(t *testing.T) {
			pool := newPool(t, executor.Settings{Core: 1, Max: 1, QueueCapacity: 5, Order: order})
			var ran, returned journal[string]
			release := hold(t, pool)
			executeRanked(t, pool, &ran, "a0 b2 c-1 d2 e0")
			fails(t, pool.Execute(t.Context(), nothing, executor.Priority(9)), executor.ErrRejected)
			release()
			equal(t, "ran", ran.atRest(), strings.Fields(want))

			hold(t, pool)
			executeRanked(t, pool, &returned, "a0 b2 c-1 d2 e0")
			for _, task := range pool.ShutdownNow() {
				ok(t, task(t.Context()))
			}
			equal(t, "returned", returned.atRest(), strings.Fields(want))
		})
	}
}

func TestDiscardOldestGivesUpTheOldestOrTheLeastUrgent(t *testing.T) {
	for _, c := range []struct {
		name            string
		order           executor.Order
		submitted, want string
	}{
		{"fifo", executor.FIFO, "a9 b0 c0", "b0 c0"},
		{"lifo", executor.LIFO, "a9 b0 c0", "c0 b0"},
		{"least urgent", executor.ByPriority, "a5 b1 c3", "a5 c3"},
		{"the new one is least urgent", executor.ByPriority, "a5 b3 c1", "a5 b3"},
		{"the new one ties", executor.ByPriority, "a1 b1 c1", "a1 b1"},
		{"queued ones tie", executor.ByPriority, "a1 b1 c2", "c2 a1"},
	} {
		bubble(t, c.name, func(t *testing.T) {
			pool := newPool(t, executor.Settings{Core: 1, Max: 1, QueueCapacity: 2, Order: c.order, Policy: executor.DiscardOldest})
			var ran journal[string]
			release := hold(t, pool)
			executeRanked(t, pool, &ran, c.submitted)
			release()
			equal(t, "ran", ran.atRest(), strings.Fields(c.want))
		})
	}
}

func TestExtremePrioritiesDoNotOverflow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, executor.Settings{Core: 1, Max: 1, QueueCapacity: 3, Order: executor.ByPriority})
		var ran journal[int]
		release := hold(t, pool)
		for _, priority := range []int{math.MinInt, 1, math.MaxInt} {
			ok(t, pool.Execute(t.Context(), ran.task(priority), executor.Priority(priority)))
		}
		release()
		equal(t, "ran", ran.atRest(), []int{math.MaxInt, 1, math.MinInt})
	})
}

// The queue stores these kinds in different ways, and long ones in pieces.
func TestALongQueueOfMixedTasksKeepsItsOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, fixed(1, executor.Unbounded, executor.Abort))
		var ran journal[int]
		var want []int
		for range 3 { // later fills reuse memory
			release := hold(t, pool)
			for range 3000 {
				i := len(want)
				want = append(want, i)
				switch {
				case i%97 == 0:
					must(executor.Submit(t.Context(), pool, func(context.Context) (int, error) { ran.add(i); return i, nil }))
				case i%13 == 0:
					ok(t, pool.Execute(t.Context(), ran.task(i), executor.Key("k")))
				default:
					ok(t, pool.Execute(context.Background(), ran.task(i)))
				}
			}
			release()
			if !slices.Equal(ran.atRest(), want) {
				t.Fatal("tasks were lost or ran out of order")
			}
		}
	})
}

func TestALongPriorityQueueKeepsItsOrderThroughCancellationsAndEvictions(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const capacity = 500
		type queued struct {
			number, priority int
			future           *executor.Future[int]
		}
		random := rand.New(rand.NewPCG(3, 3))
		pool := newPool(t, executor.Settings{Max: 1, QueueCapacity: capacity, Order: executor.ByPriority, Policy: executor.DiscardOldest})
		for range 2 { // the second fill follows an empty queue
			var ran journal[int]
			var line []queued
			release := hold(t, pool)
			for number := range 6 * capacity {
				priority := random.IntN(100)
				task := func(context.Context) (int, error) { ran.add(number); return number, nil }
				line = append(line, queued{number, priority, must(executor.Submit(t.Context(), pool, task, executor.Priority(priority)))})
				slices.SortStableFunc(line, func(a, b queued) int { return b.priority - a.priority })
				if line = line[:min(len(line), capacity)]; random.IntN(3) == 0 {
					i := random.IntN(len(line))
					line[i].future.Cancel()
					line = slices.Delete(line, i, i+1)
				}
			}
			release()
			var want []int
			for _, task := range line {
				want = append(want, task.number)
			}
			equal(t, "the order", ran.atRest(), want)
		}
	})
}

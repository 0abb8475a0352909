package executor_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poolhouse/poolhouse/executor"
)

// Goroutines of a bubble still run in parallel, and the bubble fails if one is left.
func TestSubmittingWhileShuttingDownKeepsThePromise(t *testing.T) {
	var overlaps int
	for seed := uint64(0); seed < 3000 && !t.Failed(); seed++ {
		synctest.Test(t, func(t *testing.T) {
			if raceWithShutdown(t, rand.New(rand.NewPCG(seed, 0))) {
				overlaps++
			}
			if t.Failed() {
				t.Logf("seed %d", seed)
			}
		})
	}
	if overlaps == 0 {
		t.Error("no shutdown fell among the submissions")
	}
}

type racingTask struct {
	refusal     error
	future      *executor.Future[bool]
	runs, drops int
}

type racingTaskKey struct{}

// raceWithShutdown reports whether the pool both accepted tasks and refused some as shut down.
func raceWithShutdown(t *testing.T, random *rand.Rand) bool {
	settings := executor.Settings{
		Core: random.IntN(3), Max: 2, QueueCapacity: pick(random, 0, 2, executor.Unbounded),
		KeepAlive: pick(random, 0, time.Hour), Policy: executor.Policy(random.IntN(5)),
	}
	if settings.Policy == executor.DiscardOldest {
		settings.QueueCapacity = 2
	}
	var terminated atomic.Bool
	pool := newPool(t, settings,
		executor.WithTerminatedHook(func() { terminated.Store(true) }),
		executor.WithDropHandler(func(ctx context.Context, _ executor.TaskInfo, _ error) {
			ctx.Value(racingTaskKey{}).(*racingTask).drops++
		}))

	const submitters, each = 3, 6
	var (
		tasks     [submitters * each]racingTask
		closeAt   = random.IntN(len(tasks))
		abrupt    = random.IntN(2) == 0
		closing   = make(chan struct{})
		everybody sync.WaitGroup
	)
	submit := func(i int) {
		task := &tasks[i]
		ctx := context.WithValue(context.Background(), racingTaskKey{}, task)
		run := func(ctx context.Context) error {
			if terminated.Load() {
				t.Error("a task ran after the pool had terminated")
			}
			task.runs++
			return ctx.Err()
		}
		switch i % 4 {
		case 0:
			task.future, task.refusal = executor.Submit(ctx, pool, func(ctx context.Context) (bool, error) { return true, run(ctx) })
		case 1:
			task.refusal = pool.Execute(ctx, run, executor.Key("k"))
		default:
			task.refusal = pool.Execute(ctx, run)
		}
	}
	for first := 0; first < len(tasks); first += each {
		everybody.Go(func() {
			for i := first; i < first+each; i++ {
				if i == closeAt {
					close(closing)
					runtime.Gosched()
				}
				submit(i)
			}
		})
	}
	<-closing
	if abrupt {
		pool.ShutdownNow()
	}
	ok(t, pool.Shutdown(t.Context()))
	atTermination := checkedStats(t, pool)
	everybody.Wait()

	var accepted, ran uint64
	var refusedAsShutDown bool
	mayDrop := abrupt || settings.Policy == executor.Discard || settings.Policy == executor.DiscardOldest
	for i, task := range tasks {
		ends := 0
		if task.refusal == nil {
			ends = 1
			accepted++
		}
		if task.runs+task.drops != ends || task.drops > 0 && !mayDrop {
			t.Errorf("task %d: %+v", i, task)
		}
		if task.future != nil {
			value, err := task.future.Get(endedContext())
			equal(t, "the future's value and drop", []bool{value, errors.Is(err, executor.ErrDropped)}, []bool{task.runs == 1, task.drops == 1})
		}
		ran += uint64(task.runs)
		refusedAsShutDown = refusedAsShutDown || errors.Is(task.refusal, executor.ErrShutdown)
	}
	equal(t, "accepted", atTermination.Accepted, accepted)
	equal(t, "ran", atTermination.Succeeded+atTermination.Failed, ran)
	return accepted > 0 && refusedAsShutDown
}

package executor_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/inside"
)

var (
	soakTime   = flag.Duration("soak", 0, "run TestStress for at least this long, and check that memory stays flat")
	stressSeed = flag.Uint64("stress-seed", 1, "the seed of TestStress's first round")
)

const (
	shortStressRounds = 40
	// stressPatience only tells a hang from a slow machine.
	stressPatience = 2 * time.Minute
	// allowedGrowth is far below one byte for each task of a full soak.
	allowedGrowth = 2 << 20
)

// TestStress runs on the real clock, because in a synctest bubble a timer fires
// only when all else is still, and so never races with anything.
func TestStress(t *testing.T) {
	var (
		soaking    = *soakTime > 0
		start      = time.Now()
		goroutines = runtime.NumGoroutine()
		totals     stressTotals
		warmHeap   int64
		// One pool serves every third round, so that a leak in it adds up.
		veteran = newStressPool(t, executor.FIFO)
	)
	for n := uint64(0); n < shortStressRounds || time.Since(start) < *soakTime; n++ {
		r := newStressRound(t, *stressSeed+n, veteran)
		r.play()
		r.check(&totals)
		r.await("its goroutines to end", func() bool { return runtime.NumGoroutine() <= goroutines })
		if t.Failed() {
			t.Fatalf("the round with -stress-seed %d failed; it began with %+v", r.seed, r.first)
		}

		if soaking && (n+1)%shortStressRounds == 0 {
			// Neither may keep a round, since those differ in size by more than allowedGrowth.
			veteran.round.Store(nil)
			inside.Of(veteran.Pool).FlushLog()
			heap := liveHeap()
			if warmHeap == 0 {
				warmHeap = heap
			}
			if heap > warmHeap+allowedGrowth {
				t.Fatalf("the live heap grew from %d to %d bytes over %+v", warmHeap, heap, totals)
			}
			if (n+1)%(10*shortStressRounds) == 0 {
				t.Logf("%v: %d accepted, live heap %d KiB", time.Since(start).Round(time.Second), totals.accepted, heap>>10)
			}
		}
	}
	ok(t, veteran.Shutdown(t.Context()))
	if totals.inFloods*2 > totals.accepted {
		t.Errorf("most tasks were in floods, which use few features: %+v", totals)
	}
	elapsed := time.Since(start)
	t.Logf("%+v in %v: %.0f accepted a second", totals, elapsed.Round(time.Millisecond), float64(totals.accepted)/elapsed.Seconds())
	if soaking {
		t.Logf("live heap: %d KiB after warming up, %d KiB at the end", warmHeap>>10, liveHeap()>>10)
	}
}

type stressTotals struct{ rounds, accepted, inFloods, ran, dropped, refused, panicked, callerRan, retried, givenUp uint64 }

// stressPool sends its hooks to the round that is using it.
type stressPool struct {
	*executor.Pool
	round atomic.Pointer[stressRound]
}

func newStressPool(t *testing.T, order executor.Order) *stressPool {
	p := new(stressPool)
	p.Pool = must(executor.New(executor.Settings{Name: "stress", Max: 1, Order: order},
		executor.WithLogger(slog.New(slog.DiscardHandler)),
		executor.WithErrorHandler(func(ctx context.Context, _ executor.TaskInfo, _ error) {
			r := p.round.Load()
			r.failures.Add(1)
			if task, known := ctx.Value(stressTaskKey{}).(*stressTask); known {
				r.end(task)
			} else {
				r.ended.Add(1)
			}
		}),
		executor.WithDropHandler(func(ctx context.Context, _ executor.TaskInfo, err error) {
			if !errors.Is(err, executor.ErrDropped) {
				t.Errorf("the drop handler got %v", err)
			}
			r := p.round.Load()
			if task, known := ctx.Value(stressTaskKey{}).(*stressTask); known {
				task.drops++
				r.end(task)
			} else {
				r.anonymousDrops.Add(1)
				r.ended.Add(1)
			}
		})))
	return p
}

func (r *stressRound) play() {
	name := fmt.Sprint("the round with -stress-seed ", r.seed) // a stopped timer lingers, and must not keep r
	watchdog := time.AfterFunc(stressPatience, func() { hung(name) })
	defer watchdog.Stop()

	var submitters, others sync.WaitGroup
	for _, script := range r.scripts {
		submitters.Go(func() { r.follow(script) })
	}
	submitted := make(chan struct{})
	others.Go(func() { r.meddle(submitted) })
	if r.closer != nil {
		others.Go(func() { <-r.closing; r.close() })
	}
	submitters.Wait()
	close(submitted)
	others.Wait()

	// Any call on the pool might make up for a missed wake-up, so the tasks have
	// to end without one.
	var accepted uint64
	for task := range r.roots {
		if task.future != nil {
			<-task.future.Done()
		}
		if task.refusal == nil && !task.awaited() {
			accepted++
		}
	}
	r.await("every accepted task to end", func() bool { return r.ended.Load() >= accepted })

	if r.veteran {
		ok(r.t, r.pool.Reconfigure(executor.Settings{Name: "stress", Max: 1}))
		r.await("the pool to be idle", func() bool { return inside.Of(r.pool.Pool).Activity().Idle })
	} else {
		ok(r.t, r.pool.Shutdown(context.Background()))
	}
}

func (r *stressRound) follow(script []stressTask) {
	for i := range script {
		task := &script[i]
		if task == r.closer {
			close(r.closing)
		}
		if task.ending == exits { // it may run on its submitter, and end that too
			var alone sync.WaitGroup
			alone.Go(func() { r.submit(context.Background(), task) })
			alone.Wait()
		} else {
			r.submit(context.Background(), task)
		}
		if errors.Is(task.refusal, executor.ErrShutdown) && i%16 == 0 {
			return
		}
		if task.refusal != nil || i%64 == 0 {
			runtime.Gosched() // or on few CPUs nearly every task meets the policy
		}
	}
}

func (r *stressRound) submit(ctx context.Context, task *stressTask) {
	task.submitted = true
	wasClosed := r.closed.Load()
	var options []executor.TaskOption
	if task.key != nil {
		options = append(options, executor.Key(task.key.name))
	} else if task.priority != 0 {
		options = append(options, executor.Priority(task.priority))
	}
	if task.delayed {
		task.notBefore = time.Now().Add(brief)
		options = append(options, executor.After(brief))
	}
	if task.use != executeBare {
		ctx = context.WithValue(ctx, stressTaskKey{}, task)
	}
	endContext := func() {}
	switch task.use {
	case executeImpatiently:
		ctx, endContext = context.WithTimeout(ctx, 20*time.Microsecond)
	case submitAndEndContext:
		ctx, endContext = context.WithCancel(ctx)
	}
	defer endContext()

	run := func(ctx context.Context) error { return r.run(ctx, task) }
	switch {
	case !task.awaited():
		task.refusal = r.pool.Execute(ctx, run, options...)
	case task.use == submitInGroup:
		group := executor.NewGroup(context.WithoutCancel(ctx), r.pool.Pool)
		defer func() { // also if the task calls Goexit on this goroutine
			if task.groupErr = group.Wait(); task.runs == 0 && !errors.Is(task.groupErr, executor.ErrDropped) {
				task.refusal = task.groupErr
			}
		}()
		group.Go(run, options...)
		return
	default:
		task.future, task.refusal = executor.Submit(ctx, r.pool.Pool, func(ctx context.Context) (int, error) {
			return task.number, r.run(ctx, task)
		}, options...)
	}
	if wasClosed && !errors.Is(task.refusal, executor.ErrShutdown) {
		r.t.Errorf("a submission after the shutdown returned %v", task.refusal)
	}
	if task.future == nil {
		return
	}
	switch task.use { // check looks at the results
	case submitAndGet:
		_, _ = task.future.Get(context.Background())
	case submitAndJoin:
		_, _ = task.future.Join(context.WithoutCancel(ctx))
	case submitAndCancel:
		task.future.Cancel()
	}
}

func (r *stressRound) run(ctx context.Context, task *stressTask) error {
	task.runs++
	attempt := task.runs - task.snoozed
	if attempt != executor.Attempt(ctx) || attempt > mostAttempts || attempt > 1 && task.lastEnding != returnsError {
		r.t.Errorf("run %d of a task is attempt %d, after one that %v", task.runs, executor.Attempt(ctx), task.lastEnding)
	}
	if task.delayed && time.Now().Before(task.notBefore) {
		r.t.Error("a delayed task ran early")
	}
	if task.lastEnding = task.ending; attempt <= task.flakyAttempts {
		task.lastEnding = returnsError
	}
	if task.snoozes && task.runs == 1 {
		task.lastEnding, task.snoozed = snoozes, 1
	}
	if task.lastEnding == succeeds {
		defer r.end(task)
	}
	if task.use != executeBare && ctx.Value(stressTaskKey{}) != task {
		r.t.Error("a task got another's values")
	}
	if key := task.key; key != nil {
		if key.busy || key.latest[task.submitter] > task.number || task.runs > 1 && key.last != task {
			r.t.Errorf("task %d of submitter %d ran out of turn: %+v", task.number, task.submitter, *key)
		}
		key.busy, key.latest[task.submitter], key.last = true, task.number, task
		defer func() { key.busy = false }()
	}
	if task.yields {
		runtime.Gosched()
	}
	if task.child != nil && task.lastEnding != snoozes {
		if deadline, has := ctx.Deadline(); has && time.Until(deadline) > time.Minute {
			ctx = context.WithoutCancel(ctx) // a wait with a deadline is never refused, and would sit it out
		}
		r.submit(ctx, task.child)
	}
	return task.lastEnding.happen()
}

// end counts the tasks whose end nobody can wait for.
func (r *stressRound) end(task *stressTask) {
	if !task.awaited() {
		r.ended.Add(1)
	}
}

// meddle checks snapshots and changes the pool until stop closes.
func (r *stressRound) meddle(stop <-chan struct{}) {
	door := inside.Of(r.pool.Pool)
	mostWorkers, mostQueued, last := r.first.Max, r.first.QueueCapacity, r.before
	for {
		s := checkedStats(r.t, r.pool.Pool)
		if s.Workers > mostWorkers || s.Queued > mostQueued && !r.waits || s.Delayed > s.Queued || s.Workers > s.LargestWorkers ||
			s.LargestWorkers > max(mostWorkers, r.before.LargestWorkers) {
			r.t.Errorf("%+v is beyond %d workers or %d queued", s, mostWorkers, mostQueued)
		}
		if s.State < last.State || s.Accepted < last.Accepted || s.Rejected < last.Rejected ||
			s.Succeeded < last.Succeeded || s.Failed < last.Failed || s.Dropped < last.Dropped || s.Retried < last.Retried {
			r.t.Errorf("the pool went backwards from %+v to %+v", last, s)
		}
		last = s

		undo := func() {}
		switch chance := r.random.IntN(8); {
		case chance == 0:
			r.pool.Prestart()
		case chance == 1:
			undo = door.Observe()
		case chance == 7 && r.waits:
			r.pool.Pause()
			undo = r.pool.Resume
		case chance < 5 && r.reconfigures:
			settings := r.randomSettings()
			mostWorkers, mostQueued = max(mostWorkers, settings.Max), max(mostQueued, settings.QueueCapacity)
			if err := r.pool.Reconfigure(settings); err != nil {
				r.t.Error(err)
			}
		}
		select {
		case <-stop:
			undo()
			return
		case <-time.After(500 * time.Microsecond):
			door.Snapshot() // for the race detector
			undo()
		}
	}
}

func (r *stressRound) close() {
	if r.abrupt {
		r.returned.Store(uint64(len(r.pool.ShutdownNow())))
	} else {
		_ = r.pool.Shutdown(endedContext())
	}
	r.closed.Store(true)
}

// await polls, since it must not disturb the pool or add a goroutine.
func (r *stressRound) await(what string, happened func() bool) {
	for start := time.Now(); !happened(); runtime.Gosched() {
		if waited := time.Since(start); waited > stressPatience {
			hung(fmt.Sprintf("the round with -stress-seed %d, waiting for %s,", r.seed, what))
		} else if waited > time.Millisecond {
			time.Sleep(100 * time.Microsecond)
		}
	}
}

// hung ends the process with every stack, since a hung test cannot be unwound.
func hung(what string) {
	debug.SetTraceback("all")
	panic(what + " hung")
}

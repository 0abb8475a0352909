package executor_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"runtime"
	"runtime/debug"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/inspect"
)

var (
	soakTime   = flag.Duration("soak", 0, "run TestStress for at least this long, and check that memory stays flat")
	soakTasks  = flag.Uint64("soak-tasks", 0, "run TestStress until at least this many tasks have been accepted")
	stressSeed = flag.Uint64("stress-seed", 1, "the seed of TestStress's first round")
)

const (
	shortStressRounds = 60
	// stressPatience only tells a hang from a slow machine.
	stressPatience = 2 * time.Minute
	// allowedGrowth is far below one byte for each task of a full soak.
	allowedGrowth = 2 << 20
)

// TestStress runs on the real clock, because in a synctest bubble a timer fires
// only when all else is still, and so never races with anything.
func TestStress(t *testing.T) {
	var (
		soaking    = *soakTime > 0 || *soakTasks > 0
		start      = time.Now()
		goroutines = runtime.NumGoroutine()
		totals     stressTotals
		warmHeap   int64
		// One pool serves every third round, so that a leak in it adds up.
		veteran = newStressPool(t, executor.FIFO)
	)
	for n := uint64(0); n < shortStressRounds || time.Since(start) < *soakTime || totals.accepted < *soakTasks; n++ {
		r := newStressRound(t, *stressSeed+n, veteran)
		r.play()
		r.check(&totals)
		r.await("its goroutines to end", func() bool { return runtime.NumGoroutine() <= goroutines })
		if t.Failed() {
			t.Fatalf("the round with -stress-seed %d failed; it began with %+v", r.seed, r.first)
		}

		if soaking && (n+1)%shortStressRounds == 0 {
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
	elapsed := time.Since(start)
	t.Logf("%+v in %v: %.0f accepted a second", totals, elapsed.Round(time.Millisecond), float64(totals.accepted)/elapsed.Seconds())
	if soaking {
		t.Logf("live heap: %d KiB after warming up, %d KiB at the end", warmHeap>>10, liveHeap()>>10)
	}
}

type stressTotals struct{ rounds, accepted, inFloods, ran, dropped, refused, panicked, callerRan uint64 }

// stressPool sends its hooks to the round that is using it.
type stressPool struct {
	*executor.Pool
	round atomic.Pointer[stressRound]
}

func newStressPool(t *testing.T, order executor.Order) *stressPool {
	p := new(stressPool)
	p.Pool = must(executor.New(executor.Settings{Name: "stress", Max: 1, Order: order},
		executor.WithLogger(slog.New(slog.DiscardHandler)),
		executor.WithErrorHandler(func(context.Context, executor.TaskInfo, error) { p.round.Load().failures.Add(1) }),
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

// stressRound is one seeded mix of settings, tasks and disturbances.
type stressRound struct {
	t      *testing.T
	seed   uint64
	random *rand.Rand // for the set-up, and then the meddler's
	pool   *stressPool
	first  executor.Settings
	before executor.Stats

	// A flood is many cheap tasks through a roomy FIFO queue, where submitters and
	// workers mostly keep to their own locks and the races are the narrowest.
	flood bool

	veteran, nested, reconfigures bool
	fancy                         int // the percentage of tasks that are more than a bare function
	scripts                       [][]stressTask
	keys                          []stressKey
	closer                        *stressTask // the pool is closed when this one is submitted
	closing                       chan struct{}
	abrupt                        bool

	closed                                    atomic.Bool
	ended, failures, anonymousDrops, returned atomic.Uint64
}

// stressKey has no lock, so the race detector checks that the pool orders its tasks.
type stressKey struct {
	name   string
	busy   bool
	latest [maxSubmitters]int
}

const maxSubmitters = 6

// stressTask is the plan for one task and the record of what became of it.
type stressTask struct {
	submitter, number int
	key               *stressKey
	priority          int
	ending            ending
	use               stressUse
	yields            bool
	child             *stressTask

	submitted bool
	refusal   error
	future    *executor.Future[int]

	// Not atomic: that would slow the race detector, and hide a second run from it.
	runs, drops int
}

type stressTaskKey struct{}

// stressUse is how a task is submitted and waited for.
type stressUse uint8

const (
	executeBare stressUse = iota // the fast path; its drops cannot be told apart
	executeWithValues
	executeImpatiently
	submitAndLeave
	submitAndGet
	submitAndJoin
	submitAndCancel
	submitAndEndContext
	stressUses
)

func newStressRound(t *testing.T, seed uint64, veteran *stressPool) *stressRound {
	random := rand.New(rand.NewPCG(seed, 0))
	r := &stressRound{
		t: t, seed: seed, random: random, pool: veteran, closing: make(chan struct{}),
		veteran: seed%3 == 0, nested: random.IntN(4) == 0, reconfigures: random.IntN(2) == 0,
		fancy: pick(random, 0, 10, 30, 100), abrupt: random.IntN(2) == 0,
	}
	order := pick(random, executor.FIFO, executor.FIFO, executor.LIFO, executor.ByPriority)
	size := 40_000 / (20 + r.fancy)
	if r.flood = seed%4 == 0; r.flood {
		order, size, r.fancy = executor.FIFO, 60_000, random.IntN(2)
	}
	if !r.veteran {
		r.pool = newStressPool(t, order)
	}
	r.pool.round.Store(r)
	r.first = r.randomSettings()
	ok(t, r.pool.Reconfigure(r.first))
	r.before = r.pool.Stats()

	if r.first.Order == executor.FIFO {
		for i := range pick(random, 0, 1, 3, 50) {
			r.keys = append(r.keys, stressKey{name: strconv.FormatUint(seed, 10) + "/" + strconv.Itoa(i)})
		}
	}
	r.scripts = make([][]stressTask, 1+random.IntN(maxSubmitters))
	length := size / len(r.scripts)
	for submitter := range r.scripts {
		r.scripts[submitter] = make([]stressTask, length)
		for i := range length {
			r.plan(&r.scripts[submitter][i], submitter, i+1)
		}
	}
	if !r.veteran && random.IntN(3) > 0 {
		r.closer = &r.scripts[0][random.IntN(length)]
	}
	return r
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func (r *stressRound) randomSettings() executor.Settings {
	const brief = 50 * time.Microsecond
	s := r.pool.Settings()
	s.Core = r.random.IntN(4)
	s.Max = max(1, s.Core+r.random.IntN(4))
	s.QueueCapacity = pick(r.random, 0, 1, 4, 64, 300, 1000, executor.Unbounded, executor.Unbounded)
	s.KeepAlive = pick(r.random, 0, brief, time.Hour)
	s.AllowCoreTimeout = s.KeepAlive > 0 && r.random.IntN(3) == 0
	s.Growth = pick(r.random, executor.QueueFirst, executor.Eager)
	s.TaskTimeout = pick(r.random, 0, 0, 0, 0, 0, 0, 0, 0, brief, time.Hour)
	s.QueueTimeout = pick(r.random, 0, 0, 0, 0, 0, 0, 0, brief, 40*brief, time.Hour)
	s.Policy = pick(r.random, executor.Abort, executor.CallerRuns, executor.Discard, executor.DiscardOldest, executor.Block)
	if r.flood {
		s.QueueCapacity, s.TaskTimeout, s.QueueTimeout = max(s.QueueCapacity, 300), 0, 0
	}
	// The first is a documented deadlock, and the second is invalid.
	if s.Policy == executor.Block && r.nested || s.Policy == executor.DiscardOldest && s.QueueCapacity == 0 {
		s.Policy = executor.CallerRuns
	}
	return s
}

func (r *stressRound) plan(task *stressTask, submitter, number int) {
	task.submitter, task.number = submitter, number
	if r.fancy == 0 || r.random.IntN(100) >= r.fancy {
		return
	}
	task.use = stressUse(r.random.IntN(int(stressUses)))
	task.yields = r.random.IntN(4) == 0
	task.priority = r.random.IntN(3)
	if len(r.keys) > 0 && r.random.IntN(2) == 0 {
		task.key = &r.keys[r.random.IntN(len(r.keys))]
	}
	switch chance := r.random.IntN(100); {
	case chance == 0:
		task.ending = panics
	case chance == 1:
		task.ending = exits
	case chance < 10:
		task.ending = returnsError
	case chance < 20 && r.nested:
		task.child = &stressTask{use: submitAndJoin}
	}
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
		if task.refusal == nil {
			accepted++
		}
	}
	r.await("every accepted task to end", func() bool { return r.ended.Load() >= accepted })

	if r.veteran {
		ok(r.t, r.pool.Reconfigure(executor.Settings{Name: "stress", Max: 1}))
		r.await("the pool to be idle", func() bool { return inspect.Of(r.pool.Pool).Activity().Idle })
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

	if task.use < submitAndLeave {
		task.refusal = r.pool.Execute(ctx, func(ctx context.Context) error { return r.run(ctx, task) }, options...)
	} else {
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
	defer r.end(task)
	if task.use != executeBare && ctx.Value(stressTaskKey{}) != task {
		r.t.Error("a task got another's values")
	}
	if key := task.key; key != nil {
		if key.busy || key.latest[task.submitter] > task.number {
			r.t.Errorf("task %d of submitter %d ran out of turn: %+v", task.number, task.submitter, *key)
		}
		key.busy, key.latest[task.submitter] = true, task.number
		defer func() { key.busy = false }()
	}
	if task.yields {
		runtime.Gosched()
	}
	if task.child != nil {
		r.submit(ctx, task.child)
	}
	return task.ending.happen()
}

// end leaves out children, which have no number: their parents wait for them.
func (r *stressRound) end(task *stressTask) {
	if task.number > 0 {
		r.ended.Add(1)
	}
}

// meddle checks snapshots and changes the pool until stop closes.
func (r *stressRound) meddle(stop <-chan struct{}) {
	inside := inspect.Of(r.pool.Pool)
	mostWorkers, mostQueued, last := r.first.Max, r.first.QueueCapacity, r.before
	for {
		s := checkedStats(r.t, r.pool.Pool)
		if s.Workers > mostWorkers || s.Queued > mostQueued || s.Workers > s.LargestWorkers ||
			s.LargestWorkers > max(mostWorkers, r.before.LargestWorkers) {
			r.t.Errorf("%+v is beyond %d workers or %d queued", s, mostWorkers, mostQueued)
		}
		if s.State < last.State || s.Accepted < last.Accepted || s.Rejected < last.Rejected ||
			s.Succeeded < last.Succeeded || s.Failed < last.Failed || s.Dropped < last.Dropped {
			r.t.Errorf("the pool went backwards from %+v to %+v", last, s)
		}
		last = s

		stopObserving := func() {}
		switch chance := r.random.IntN(8); {
		case chance == 0:
			r.pool.Prestart()
		case chance == 1:
			stopObserving = inside.Observe()
		case chance < 5 && r.reconfigures:
			settings := r.randomSettings()
			mostWorkers, mostQueued = max(mostWorkers, settings.Max), max(mostQueued, settings.QueueCapacity)
			if err := r.pool.Reconfigure(settings); err != nil {
				r.t.Error(err)
			}
		}
		select {
		case <-stop:
			stopObserving()
			return
		case <-time.After(500 * time.Microsecond):
			inside.Details() // for the race detector
			stopObserving()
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

// roots yields the tasks that the submitters submitted.
func (r *stressRound) roots(yield func(*stressTask) bool) {
	for _, script := range r.scripts {
		for i := range script {
			if script[i].submitted && !yield(&script[i]) {
				return
			}
		}
	}
}

// check compares what became of each task with the promise, and the sums with the pool's.
func (r *stressRound) check(totals *stressTotals) {
	want := r.before
	var anonymousDrops, executeDrops, failures uint64
	checkTask := func(task *stressTask) {
		runs, drops := task.runs, task.drops
		if task.refusal != nil {
			want.Rejected++
			expected := errors.Is(task.refusal, executor.ErrRejected) ||
				errors.Is(task.refusal, executor.ErrShutdown) && r.closer != nil ||
				errors.Is(task.refusal, context.DeadlineExceeded) && task.use == executeImpatiently
			if !expected || runs+drops > 0 {
				r.t.Errorf("a task refused with %q ran %d times and was dropped %d times", task.refusal, runs, drops)
			}
			return
		}
		want.Accepted++
		if task.use == executeBare && runs == 0 {
			anonymousDrops++
			drops++
		}
		if runs+drops != 1 {
			r.t.Errorf("an accepted task ran %d times and was dropped %d times", runs, drops)
		}
		switch {
		case runs == 0:
			want.Dropped++
			if task.use < submitAndLeave {
				executeDrops++
			}
		case task.ending == succeeds:
			want.Succeeded++
		default:
			want.Failed++
			if task.ending == panics {
				want.Panicked++
			}
			if task.ending != returnsError || task.use < submitAndLeave {
				failures++
			}
		}
		r.checkFuture(task)
	}
	for task := range r.roots {
		checkTask(task)
		if task.child != nil && task.child.submitted {
			checkTask(task.child)
		}
	}

	got := r.pool.Stats()
	want.LargestWorkers, want.CallerRan = got.LargestWorkers, got.CallerRan
	if !r.veteran {
		want.State = executor.Terminated
	}
	equal(r.t, "the final stats", got, want)
	equal(r.t, "reported drops of bare tasks", r.anonymousDrops.Load(), anonymousDrops)
	equal(r.t, "calls of the error handler", r.failures.Load(), failures)
	if returned := r.returned.Load(); returned > executeDrops {
		r.t.Errorf("ShutdownNow returned %d tasks, but only %d did not run", returned, executeDrops)
	}

	r.pool.round.Store(nil)
	totals.rounds++
	totals.accepted += got.Accepted - r.before.Accepted
	if r.flood {
		totals.inFloods += got.Accepted - r.before.Accepted
	}
	totals.ran += got.Succeeded + got.Failed - r.before.Succeeded - r.before.Failed
	totals.dropped += got.Dropped - r.before.Dropped
	totals.refused += got.Rejected - r.before.Rejected
	totals.panicked += got.Panicked - r.before.Panicked
	totals.callerRan += got.CallerRan - r.before.CallerRan
}

func (r *stressRound) checkFuture(task *stressTask) {
	if task.future == nil {
		return
	}
	value, err := task.future.Get(endedContext())
	if task.runs == 0 {
		if !errors.Is(err, executor.ErrDropped) {
			r.t.Errorf("the future of a task that never ran has %v", err)
		}
	} else if endingOf(err) != task.ending || err == nil && value != task.number {
		r.t.Errorf("the future of task %d, which %v, has %d, %v", task.number, task.ending, value, err)
	}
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

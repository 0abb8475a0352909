package executor_test

import (
	"context"
	"errors"
	"flag"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/inside"
	"github.com/poolhouse/poolhouse/internal/inspect"
)

// For a longer search, pass -rapid.checks and another -rapid.seed.
func TestAgreesWithTheModel(t *testing.T) {
	if flag.Lookup("rapid.seed").Value.String() == "0" {
		ok(t, flag.Set("rapid.seed", "1"))
	}
	for policy := executor.Abort; policy <= executor.Block; policy++ {
		for order := executor.FIFO; order <= executor.Fair; order++ {
			t.Run(policy.String()+"/"+order.String(), func(t *testing.T) {
				t.Parallel()
				rapid.Check(t, func(t *rapid.T) {
					rapid.SyncTest(t, func(t *rapid.T) { compareWithModel(t, policy, order) })
				})
			})
		}
	}
}

// twins is a pool and its model, which get the same operations.
type twins struct {
	model model
	pool  *executor.Pool
	// waits is whether this run uses delays, retries, the rate limit and pauses.
	waits bool

	mu    sync.Mutex // guards the fields of the tasks
	tasks []*realTask
}

type realTask struct {
	finish     chan ending
	endContext context.CancelFunc
	ending     ending

	returned    bool // its submission
	refusal     error
	future      *executor.Future[int]
	runs, drops int
	running     context.Context
	dropErr     error
	failures    []error // that the error handler got
}

func compareWithModel(t *rapid.T, policy executor.Policy, order executor.Order) {
	settings := executor.Settings{Name: "model", Policy: policy, Order: order}
	drawLimits(t, &settings)
	settings.QueueTimeout = drawSeconds(t, "queueTimeout", 0, 0, 2, 5)

	w := &twins{waits: drawEvenly(t, 4) > 0}
	if w.waits {
		drawWaits(t, &settings)
	}
	w.model.Settings = settings
	w.pool = must(executor.New(settings, executor.WithLogger(slog.New(slog.DiscardHandler)),
		executor.WithDropHandler(w.noteDrop), executor.WithErrorHandler(w.noteFailure)))
	defer w.abandon()
	if rapid.Bool().Draw(t, "observed") {
		inside.Of(w.pool).Observe()
	}

	// Repeats are weights. Most steps should load the pool, and few end it.
	steps := slices.Concat(
		slices.Repeat([]func(*rapid.T){w.submit, w.submit, w.submit, w.finish, w.finish}, 4),
		slices.Repeat([]func(*rapid.T){w.sleep, w.cancel, w.join, w.reconfigure}, 2),
		[]func(*rapid.T){w.sleep, w.sleep, w.pause, w.pause, w.prestart, w.shutdown},
	)
	for range rapid.IntRange(10, 80).Draw(t, "steps") {
		steps[drawEvenly(t, len(steps))](t)
		w.compare(t)
	}

	// However it got here, the pool must be able to run what it has, and end.
	w.model.shutdown()
	_ = w.pool.Shutdown(endedContext())
	w.compare(t)
	w.setPaused(false)
	for w.compare(t); w.model.stats.State != executor.Terminated; w.compare(t) {
		if w.model.stats.Active > 0 {
			w.finish(t)
		} else {
			w.sleep(t)
		}
	}
}

// drawEvenly undoes rapid's taste for small numbers.
func drawEvenly(t *rapid.T, n int) int {
	return int(rapid.Uint32().Draw(t, "step") * 2654435761 >> 8 % uint32(n))
}

func drawSeconds(t *rapid.T, what string, choices ...time.Duration) time.Duration {
	return rapid.SampledFrom(choices).Draw(t, what) * time.Second
}

func drawLimits(t *rapid.T, s *executor.Settings) {
	s.Core = rapid.IntRange(0, 3).Draw(t, "core")
	s.Max = rapid.SampledFrom([]int{max(s.Core, 1), s.Core + 1, s.Core + 2, executor.Unbounded}).Draw(t, "max")
	s.QueueCapacity = rapid.SampledFrom([]int{2, 0, 1, 5, executor.Unbounded}).Draw(t, "queueCapacity")
	if s.Policy == executor.DiscardOldest {
		s.QueueCapacity = max(s.QueueCapacity, 1)
	}
	s.KeepAlive = drawSeconds(t, "keepAlive", 0, 2, 5)
	s.AllowCoreTimeout = s.KeepAlive > 0 && rapid.Bool().Draw(t, "allowCoreTimeout")
	s.Growth = rapid.SampledFrom([]executor.Growth{executor.QueueFirst, executor.Eager}).Draw(t, "growth")
	s.TaskTimeout = drawSeconds(t, "taskTimeout", 0, 0, 3)
	s.MaxPerKey = drawEvenly(t, 4)
}

func drawWaits(t *rapid.T, s *executor.Settings) {
	s.Retry = executor.Retry{Attempts: drawEvenly(t, 4), Backoff: drawSeconds(t, "backoff", 2, 0, 5)}
	s.QueueCapacityPerKey = drawEvenly(t, 3)
	s.RateLimit = executor.Rate{}
	if drawEvenly(t, 3) == 1 {
		s.RateLimit = executor.Rate{Tasks: 1, Per: modelInterval, Burst: drawEvenly(t, 4)}
	}
}

// drawTask returns a task that suits, or nil if none does.
func (w *twins) drawTask(t *rapid.T, suits func(*modelTask) bool) (*modelTask, *realTask) {
	var ids []int
	for _, task := range w.model.tasks {
		if suits(task) {
			ids = append(ids, task.id)
		}
	}
	if len(ids) == 0 {
		return nil, nil
	}
	id := rapid.SampledFrom(ids).Draw(t, "task")
	return w.model.tasks[id], w.tasks[id]
}

type (
	realTaskKey struct{}
	askForID    struct{}
)

func (w *twins) submit(t *rapid.T) {
	spec := taskSpec{Future: rapid.Bool().Draw(t, "future"), Priority: rapid.IntRange(-1, 2).Draw(t, "priority")}
	if w.model.Order == executor.FIFO || w.model.Order == executor.Fair {
		spec.Key = rapid.SampledFrom([]string{"", "a", "b", "a", ""}).Draw(t, "key")
	}
	spec.Untied = rapid.IntRange(0, 3).Draw(t, "untied") == 3
	if w.waits {
		spec.Delay = []time.Duration{0, 0, 0, 0, 1, 4}[drawEvenly(t, 6)] * time.Second
		spec.Tries = []int{0, 0, 1, 3}[drawEvenly(t, 4)]
	}
	id := len(w.tasks)
	t.Logf("submit %d: %+v", id, spec)
	w.model.submit(spec)

	var options []executor.TaskOption
	if spec.Key != "" {
		options = append(options, executor.Key(spec.Key))
	}
	if spec.Priority != 0 {
		options = append(options, executor.Priority(spec.Priority))
	}
	if spec.Delay != 0 {
		options = append(options, executor.After(spec.Delay))
	}
	if spec.Tries != 0 {
		options = append(options, executor.Retrying(executor.Retry{Attempts: spec.Tries}))
	}
	task := &realTask{finish: make(chan ending, 1)}
	w.tasks = append(w.tasks, task)
	ctx, cancel := context.WithCancel(context.WithValue(context.Background(), realTaskKey{}, task))
	task.endContext = cancel
	if spec.Untied {
		ctx = context.WithoutCancel(ctx)
	}
	run := func(ctx context.Context) error {
		if ids, asked := ctx.Value(askForID{}).(*[]int); asked {
			*ids = append(*ids, id)
			return nil
		}
		w.locked(func() { task.runs, task.running = task.runs+1, ctx })
		defer w.locked(func() { task.running = nil })
		return (<-task.finish).happen()
	}
	go func() { // the submission may wait, or run the task
		var future *executor.Future[int]
		var err error
		if spec.Future {
			future, err = executor.Submit(ctx, w.pool, func(ctx context.Context) (int, error) { return id, run(ctx) }, options...)
		} else {
			err = w.pool.Execute(ctx, run, options...)
		}
		w.locked(func() { task.returned, task.future, task.refusal = true, future, err })
	}()
}

func (w *twins) locked(do func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	do()
}

func (w *twins) noteDrop(ctx context.Context, _ executor.TaskInfo, err error) {
	task := ctx.Value(realTaskKey{}).(*realTask)
	w.locked(func() { task.drops, task.dropErr = task.drops+1, err })
}

func (w *twins) noteFailure(ctx context.Context, _ executor.TaskInfo, err error) {
	task := ctx.Value(realTaskKey{}).(*realTask)
	w.locked(func() { task.failures = append(task.failures, err) })
}

func (w *twins) pause(t *rapid.T) {
	if w.waits {
		t.Log("pause or resume")
		w.setPaused(!w.model.stats.Paused)
	}
}

func (w *twins) setPaused(paused bool) {
	if w.model.stats.Paused = paused; paused {
		w.pool.Pause()
	} else {
		w.pool.Resume()
	}
}

func (w *twins) finish(t *rapid.T) {
	expected, task := w.drawTask(t, (*modelTask).running)
	if task == nil {
		return
	}
	task.ending = rapid.SampledFrom([]ending{succeeds, returnsError, returnsError, succeeds, returnsError, panics, exits}).Draw(t, "ending")
	if task.ending == exits && !task.returned {
		task.ending = panics // Goexit would end the submitter before it had the future
	}
	t.Logf("finish %d", expected.id)
	w.model.finish(expected, task.ending)
	task.finish <- task.ending
}

func (w *twins) cancel(t *rapid.T) {
	expected, task := w.drawTask(t, func(task *modelTask) bool {
		return task.running() || task.Stage == queued || task.Stage == waitsForRoom
	})
	if task == nil {
		return
	}
	t.Logf("cancel %d", expected.id)
	if task.future != nil && (expected.Untied || rapid.Bool().Draw(t, "by its future")) {
		w.model.cancel(expected)
		task.future.Cancel()
	} else if !expected.Untied {
		w.model.cancel(expected)
		task.endContext()
	}
}

func (w *twins) join(t *rapid.T) {
	expected, task := w.drawTask(t, func(task *modelTask) bool { return task.Future && task.Stage == queued })
	// Which of two joiners gets the rate limit's next start is not defined.
	if task == nil || w.waits && slices.ContainsFunc(w.model.accepted, func(other *modelTask) bool { return other.joined }) {
		return
	}
	t.Logf("join %d", expected.id)
	expected.joined = true
	go func() { _, _ = task.future.Join(context.Background()) }()
}

func (w *twins) sleep(t *rapid.T) {
	d := drawSeconds(t, "sleep", 1, 2, 3)
	w.model.sleep(d)
	time.Sleep(d)
}

func (w *twins) prestart(t *rapid.T) {
	t.Log("prestart")
	w.model.prestart()
	w.pool.Prestart()
}

func (w *twins) reconfigure(t *rapid.T) {
	settings := w.model.Settings
	switch rapid.SampledFrom([]string{"limits", "queueTimeout", "limits", "policy", "waits"}).Draw(t, "reconfigure") {
	case "waits":
		if w.waits {
			drawWaits(t, &settings)
		}
	case "queueTimeout":
		settings.QueueTimeout = drawSeconds(t, "queueTimeout", 0, 2, 5)
	case "policy":
		settings.Policy = executor.Policy(rapid.IntRange(0, int(executor.Block)).Draw(t, "policy"))
	default:
		drawLimits(t, &settings)
	}
	valid := settings.Policy != executor.DiscardOldest || settings.QueueCapacity > 0
	if valid {
		w.model.reconfigure(settings)
	}
	if err := w.pool.Reconfigure(settings); (err == nil) != valid {
		t.Fatalf("Reconfigure(%+v) returned %v", settings, err)
	}
}

func (w *twins) shutdown(t *rapid.T) {
	if len(w.tasks) < 10 {
		return // nothing would be learnt from the remaining steps
	}
	if !rapid.Bool().Draw(t, "shutdown now") {
		w.model.shutdown()
		_ = w.pool.Shutdown(endedContext())
		return
	}
	var got []int
	for _, task := range w.pool.ShutdownNow() {
		_ = task(context.WithValue(context.Background(), askForID{}, &got))
	}
	if want := w.model.shutdownNow(); !slices.Equal(got, want) {
		t.Fatalf("ShutdownNow returned tasks %v, want %v", got, want)
	}
}

// compare looks at the tasks first, since a call on the pool might make up for a missed wake-up.
func (w *twins) compare(t *rapid.T) {
	w.model.settle()
	synctest.Wait()
	w.mu.Lock()
	defer w.mu.Unlock()
	for id, task := range w.tasks {
		if got, want := task.view(id), w.model.tasks[id].taskView; got != want {
			t.Fatalf("task %d is %+v, want %+v", id, got, want)
		}
	}
	s := w.pool.Stats()
	if w.model.stats.Limit = w.pool.Settings().Max; s != w.model.stats || s.Accepted != uint64(s.Queued+s.Active)+s.Succeeded+s.Failed+s.Dropped {
		t.Fatalf("stats:\n got %+v\nwant %+v", s, w.model.stats)
	}
	if got := detailsOf(w.pool).Dropped; got != w.model.dropped {
		t.Fatalf("drops by reason are %v, want %v", got, w.model.dropped)
	}
}

// result returns how the task's future or the error handler says that it ended.
func (task *realTask) result() (value int, ended bool, err error) {
	if task.future != nil {
		select {
		case <-task.future.Done():
			value, err = task.future.Get(context.Background())
			return value, true, err
		default:
			return 0, false, nil
		}
	}
	if len(task.failures) > 0 {
		return 0, true, task.failures[0]
	}
	return 0, task.runs > 0 && task.ending == succeeds, nil
}

func (task *realTask) view(id int) (v taskView) {
	value, ended, err := task.result()
	v.Attempts, v.Completed = task.runs, ended && task.future != nil
	switch {
	case min(task.runs, 1)+task.drops > 1, len(task.failures) > 1, task.refusal != nil && task.runs+task.drops > 0:
		v.Stage = "breaks the promise"
	case task.refusal != nil:
		v.Stage, v.Why = refused, nameOfCause(task.refusal)
	case task.drops > 0:
		v.Stage, v.Why = dropped, nameOfDrop(task.dropErr)
	case task.running != nil:
		v.Stage, v.Why = onWorker, nameOfCause(context.Cause(task.running))
		if executor.WorkerName(task.running) == "" {
			v.Stage = onCaller
		}
		v.Attempts = executor.Attempt(task.running)
	case ended && errors.Is(err, errTask) && !errors.Is(err, executor.ErrDropped) && nameOfCause(err) != errTask.Error():
		v.Stage, v.Why = givenUp, nameOfDrop(errors.Join(err, executor.ErrDropped))
	case ended:
		v.Stage = finished
	case task.returned:
		v.Stage = queued
	default:
		v.Stage = waitsForRoom
	}
	if v.Completed && v.Stage == dropped && !errors.Is(err, task.dropErr) ||
		v.Stage == finished && (endingOf(err) != task.ending || v.Completed && err == nil && value != id) {
		v.Why = "it ended with " + strconv.Itoa(value) + " and " + nameOfCause(err)
	}
	return v
}

func nameOfCause(err error) string {
	switch {
	case err == nil:
		return ""
	case errors.Is(err, executor.ErrRejected):
		return "full"
	case errors.Is(err, executor.ErrShutdown):
		return "shutdown"
	case errors.Is(err, context.Canceled):
		return "cancelled"
	case errors.Is(err, context.DeadlineExceeded):
		return "timeout"
	}
	return err.Error()
}

func nameOfDrop(err error) string {
	switch cause := nameOfCause(err); {
	case !errors.Is(err, executor.ErrDropped):
		return "not ErrDropped: " + cause
	case cause == "timeout":
		return inspect.QueueTimeout.String()
	case strings.Contains(cause, "evicted"):
		return inspect.Evicted.String()
	case strings.Contains(cause, "discarded"):
		return inspect.Discarded.String()
	default:
		return cause
	}
}

// abandon lets the bubble end after a failure, so that rapid can shrink it.
func (w *twins) abandon() {
	w.pool.ShutdownNow()
	for _, task := range w.tasks {
		task.endContext()
		close(task.finish)
	}
}

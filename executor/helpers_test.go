package executor_test

import (
	"context"
	"errors"
	"log/slog"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/inside"
	"github.com/poolhouse/poolhouse/internal/inspect"
)

// newPool returns a silent pool, named "test" by default, that stops with the test.
func newPool(t *testing.T, settings executor.Settings, options ...executor.Option) *executor.Pool {
	t.Helper()
	if settings.Name == "" {
		settings.Name = "test"
	}
	options = append([]executor.Option{executor.WithLogger(slog.New(slog.DiscardHandler))}, options...)
	pool, err := executor.New(settings, options...)
	ok(t, err)
	t.Cleanup(func() { pool.ShutdownNow() })
	return pool
}

// bubble runs a subtest on synctest's clock.
func bubble(t *testing.T, name string, test func(*testing.T)) {
	t.Helper()
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

var everyPolicy = []executor.Policy{executor.Abort, executor.CallerRuns, executor.Discard, executor.DiscardOldest, executor.Block}

// fixed is a pool of exactly so many workers.
func fixed(workers, queueCapacity int, policy executor.Policy) executor.Settings {
	return executor.Settings{Core: workers, Max: workers, QueueCapacity: queueCapacity, Policy: policy}
}

func reconfigure(t *testing.T, pool *executor.Pool, change func(*executor.Settings)) {
	t.Helper()
	settings := pool.Settings()
	change(&settings)
	ok(t, pool.Reconfigure(settings))
}

// checkedStats returns a snapshot that has been checked against the equation. It leaves out Limit, which few tests are about.
func checkedStats(t *testing.T, pool *executor.Pool) executor.Stats {
	t.Helper()
	s := pool.Stats()
	if s.Accepted != uint64(s.Queued+s.Active)+s.Succeeded+s.Failed+s.Dropped {
		t.Errorf("the counters do not add up: %+v", s)
	}
	s.Limit = 0
	return s
}

// statsAtRest waits until nothing in the bubble can move.
func statsAtRest(t *testing.T, pool *executor.Pool) executor.Stats {
	t.Helper()
	synctest.Wait()
	return checkedStats(t, pool)
}

// hold submits a task that runs until it is released or cancelled.
func hold(t *testing.T, pool *executor.Pool, options ...executor.TaskOption) (release func()) {
	t.Helper()
	released := make(chan struct{})
	ok(t, pool.Execute(context.Background(), func(ctx context.Context) error {
		select {
		case <-released:
		case <-ctx.Done():
		}
		return nil
	}, options...))
	return sync.OnceFunc(func() { close(released) })
}

func nothing(context.Context) error { return nil }

func returning[T any](value T) func(context.Context) (T, error) {
	return func(context.Context) (T, error) { return value, nil }
}

var errTask = errors.New("the task failed")

// ending is one of the ways in which a task can end.
type ending string

const (
	succeeds     ending = ""
	returnsError ending = "returns an error"
	panics       ending = "panics"
	exits        ending = "calls Goexit"
	snoozes      ending = "snoozes"
)

func (e ending) happen() error {
	switch e {
	case returnsError:
		return errTask
	case panics:
		panic("boom")
	case exits:
		runtime.Goexit()
	case snoozes:
		return executor.Snooze(50 * time.Microsecond)
	}
	return nil
}

// endingOf tells from the error of a task that ran how it ended.
func endingOf(err error) ending {
	crash, crashed := errors.AsType[*executor.PanicError](err)
	switch {
	case err == nil:
		return succeeds
	case errors.Is(err, errTask):
		return returnsError
	case crashed && crash.Value == "boom":
		return panics
	case strings.Contains(err.Error(), "Goexit"):
		return exits
	case strings.Contains(err.Error(), "had snoozed"):
		return snoozes
	}
	return ending(err.Error())
}

// liveHeap returns the bytes that are still reachable.
func liveHeap() int64 {
	runtime.GC()
	runtime.GC() // a sync.Pool lets go only at the second
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// untilCancelled is a task that returns the cause of its cancellation.
func untilCancelled(ctx context.Context) (int, error) {
	<-ctx.Done()
	return 0, context.Cause(ctx)
}

// errorOf waits for the future.
func errorOf[T any](future *executor.Future[T]) error {
	_, err := future.Get(context.Background())
	return err
}

// aside makes a call that may wait, and lets it get as far as it can.
func aside(call func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- call() }()
	synctest.Wait()
	return result
}

// pending reports whether nothing in the bubble is about to send on c or close it.
func pending[T any](c <-chan T) bool {
	synctest.Wait()
	select {
	case <-c:
		return false
	default:
		return true
	}
}

// report is one call of a handler.
type report struct {
	ctx  context.Context
	task executor.TaskInfo
	err  error
}

type reports struct{ journal[report] }

func (r *reports) handle(ctx context.Context, task executor.TaskInfo, err error) {
	r.add(report{ctx, task, err})
}

// only returns the one entry that there must be.
func only[T any](t *testing.T, entries []T) T {
	t.Helper()
	if len(entries) != 1 {
		t.Fatalf("got %d entries, want 1: %+v", len(entries), entries)
	}
	return entries[0]
}

// logLine has a line's attributes, and its "level" and "msg".
type logLine = map[string]string

// logbook is a slog.Handler.
type logbook struct{ journal[logLine] }

func (l *logbook) option() executor.Option                  { return executor.WithLogger(slog.New(l)) }
func (l *logbook) Enabled(context.Context, slog.Level) bool { return true }
func (l *logbook) WithAttrs([]slog.Attr) slog.Handler       { return l }
func (l *logbook) WithGroup(string) slog.Handler            { return l }

func (l *logbook) Handle(_ context.Context, record slog.Record) error {
	line := logLine{"level": record.Level.String(), "msg": record.Message}
	for attr := range record.Attrs {
		line[attr.Key] = attr.Value.String()
	}
	l.add(line)
	return nil
}

// logged checks that each of the line's fields contains what is wanted.
func logged(t *testing.T, line, want logLine) {
	t.Helper()
	for field, text := range want {
		if !strings.Contains(line[field], text) {
			t.Errorf("the field %q lacks %q in %v", field, text, line)
		}
	}
}

type requestKey struct{}

func withRequest(ctx context.Context, id string) context.Context {
	return context.WithValue(ctx, requestKey{}, id)
}

// journal is a list that many goroutines may add to.
type journal[T any] struct {
	mu      sync.Mutex
	entries []T
}

func (j *journal[T]) add(entry T) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.entries = append(j.entries, entry)
}

func (j *journal[T]) task(entry T) executor.Task {
	return func(context.Context) error { j.add(entry); return nil }
}

// atRest waits until nothing in the bubble can move.
func (j *journal[T]) atRest() []T {
	synctest.Wait()
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.entries)
}

func endedContext() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

// fails checks that err matches target, unless that is nil, and has all the words.
func fails(t *testing.T, err, target error, words ...string) {
	t.Helper()
	if err == nil || target != nil && !errors.Is(err, target) {
		t.Fatalf("got error %v, want one matching %v", err, target)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("error %q lacks %q", err, word)
		}
	}
}

func detailsOf(pool *executor.Pool) inspect.Details {
	_, _, details := inside.Of(pool).Snapshot()
	return details
}

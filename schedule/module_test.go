package schedule_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/fx"
	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/testkit"
	"github.com/poolhouse/poolhouse/lifecycle"
	"github.com/poolhouse/poolhouse/registry"
	"github.com/poolhouse/poolhouse/schedule"
)

// database is a job's dependency that takes 2 s to open, and keeps a diary.
type database struct {
	mu     sync.Mutex
	events []string
}

func (db *database) note(event string) {
	db.mu.Lock()
	defer db.mu.Unlock()
	db.events = append(db.events, event+" "+offsets([]time.Time{time.Now()}))
}

func (db *database) saw(t *testing.T, want string) {
	t.Helper()
	db.mu.Lock()
	defer db.mu.Unlock()
	testkit.Equal(t, "events", strings.Join(db.events, ", "), want)
}

func newApp(t *testing.T, pools, schedules string, options ...fx.Option) *fx.App {
	return fx.New(fx.NopLogger, fx.Supply(zap.NewNop()),
		lifecycle.Module(parse(t, pools, schedules), lifecycle.WithoutGlobal()), fx.Options(options...))
}

// startWithDatabase starts an application whose job fires as soon as it may.
func startWithDatabase(t *testing.T, pools string, task executor.Task) (*fx.App, *database) {
	db := &database{}
	open := func(lc fx.Lifecycle) *database {
		lc.Append(fx.StartStopHook(func() { time.Sleep(2 * time.Second); db.note("open") }, func() { db.note("closed") }))
		return db
	}
	job := schedule.Job("job", func(db *database) executor.Task {
		return func(ctx context.Context) error {
			db.note("begin")
			defer db.note("end")
			return task(ctx)
		}
	})
	app := newApp(t, pools, "job: {fixedRate: 1m}", schedule.Module(), job, fx.Provide(open))
	testkit.NoError(t, app.Start(t.Context()))
	return app, db
}

func TestRunsStayWithinTheLifeOfTheJobsDependencies(t *testing.T) {
	untilStopping := func(ctx context.Context) error { <-executor.Stopping(ctx); return nil }
	slowToCancel := func(ctx context.Context) error { <-ctx.Done(); time.Sleep(3 * time.Second); return ctx.Err() }
	failing := (&probe{err: errors.New("busy")}).run
	slowlyFailing := (&probe{takes: 3 * time.Second, err: errors.New("busy")}).run
	for name, test := range map[string]struct {
		pool string
		task executor.Task
		want string
		lost bool
	}{
		"between runs":        {"", (&probe{}).run, "begin 2s, end 2s, closed 3s", false},
		"under way":           {"", (&probe{takes: 5 * time.Second}).run, "begin 2s, end 7s, closed 7s", false},
		"heeds Stopping":      {"", untilStopping, "begin 2s, end 3s, closed 3s", false},
		"too slow":            {"awaitTermination: 4s", (&probe{takes: time.Hour}).run, "begin 2s, end 7s, closed 7s", true},
		"waits for room":      {"paused: true", (&probe{}).run, "closed 3s", false},
		"not to finish":       {"waitForTasksToCompleteOnShutdown: false", slowToCancel, "begin 2s, end 6s, closed 6s", false},
		"retry in time":       {"retry: {attempts: 2, backoff: 5s, jitter: 0}", failing, "begin 2s, end 2s, begin 7s, end 7s, closed 7s", false},
		"fails while awaited": {"retry: {attempts: 2, backoff: 30s}", slowlyFailing, "begin 2s, end 5s, closed 5s", true},
		"retry too late":      {"retry: {attempts: 2, backoff: 30s}", failing, "begin 2s, end 2s, closed 3s", true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				app, db := startWithDatabase(t, "main: {"+test.pool+"}", test.task)
				sleepUntil(3 * time.Second)
				err := app.Stop(t.Context())
				db.saw(t, "open 2s, "+test.want)
				if errors.Is(err, registry.ErrWorkLost) != test.lost || !test.lost && err != nil {
					t.Errorf("got %v, want lost work: %v", err, test.lost)
				}
			})
		})
	}
}

func TestWithoutAStopHookTheDrainCancelsTheRunAndNamesIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var pools *registry.Registry
		hang := (&probe{takes: time.Hour}).run
		app := newApp(t, "main: {max: 2, awaitTermination: 10s}", "job: {fixedRate: 1m}", schedule.Module(),
			schedule.Job("job", func(struct{ fx.In }) executor.Task { return hang }), fx.Populate(&pools))
		testkit.NoError(t, app.Start(t.Context()))
		pool, err := pools.Get("main")
		testkit.NoError(t, err)
		testkit.NoError(t, pool.Execute(t.Context(), hang))
		synctest.Wait()
		testkit.Mentions(t, app.Stop(t.Context()), `schedule "job" on pool "main"`)
		testkit.Equal(t, "end of the stop", offsets([]time.Time{time.Now()}), "10s")
	})
}

func TestTheSchedulerCanBeInjectedEvenIntoAJob(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		added := &probe{}
		app := newApp(t, mainPool, "job: {fixedRate: 1m, initialDelay: 5s}", schedule.Module(),
			schedule.Job("job", func(s *schedule.Scheduler) executor.Task {
				_, err := s.Add("added", config.Schedule{FixedRate: time.Minute, InitialDelay: 2 * time.Second}, added.run)
				testkit.NoError(t, err)
				testkit.NoError(t, s.RunNow("added")) // it waits for the start
				testkit.Mentions(t, s.RunNow("added"), "under way")
				return func(context.Context) error { return s.RunNow("added") }
			}))
		sleepUntil(time.Second)
		testkit.NoError(t, app.Start(t.Context()))
		sleepUntil(10 * time.Second)
		testkit.NoError(t, app.Stop(t.Context()))
		added.startedAt(t, "1s 3s 6s")
	})
}

func TestMissingWiringFailsTheStartAndSaysWhatToAdd(t *testing.T) {
	const configured = "job: {fixedRate: 1m}"
	module := schedule.Module()
	job := schedule.Job("job", func(struct{ fx.In }) executor.Task { return (&probe{}).run })
	for name, test := range map[string]struct {
		schedules string
		options   []fx.Option
		want      string
	}{
		"no job":          {configured, []fx.Option{module}, `add schedule.Job("job"`},
		"no schedule":     {"", []fx.Option{module, job}, "add executors.schedules.job"},
		"no module":       {configured, []fx.Option{job}, "add schedule.Module()"},
		"only a schedule": {configured, nil, "schedule.Module()"},
		"only a job":      {"", []fx.Option{job}, "add schedule.Module()"},
		"two jobs":        {configured, []fx.Option{module, job, job}, "listed twice"},
		"nil builder":     {configured, []fx.Option{module, schedule.Job[*database]("job", nil)}, "nil function"},
		"nil task":        {configured, []fx.Option{module, schedule.Job("job", func(struct{ fx.In }) executor.Task { return nil })}, "nil function"},
	} {
		t.Run(name, func(t *testing.T) {
			testkit.Mentions(t, newApp(t, mainPool, test.schedules, test.options...).Start(t.Context()), test.want)
		})
	}
}

func TestUnderRunEvenAHookFromALaterInvokeOutlivesTheRuns(t *testing.T) {
	var events []string // the hooks and the run must not overlap, so this needs no lock
	began := make(chan struct{})
	job := func(struct{ fx.In }) executor.Task {
		return func(ctx context.Context) error {
			events = append(events, "begin")
			close(began)
			<-executor.Stopping(ctx)
			events = append(events, "end")
			return nil
		}
	}
	appendHook := func(lc fx.Lifecycle, s *schedule.Scheduler, stop fx.Shutdowner) {
		lc.Append(fx.StartStopHook(func() {
			testkit.NoError(t, s.RunNow("job"))
			select {
			case <-began:
			case <-time.After(50 * time.Millisecond): // lifecycle.Run watches signals, which synctest cannot
			}
			events = append(events, "open")
			go func() { <-began; _ = stop.Shutdown() }()
		}, func() { events = append(events, "closed") }))
	}
	lifecycle.Run(parse(t, mainPool, "job: {cron: '-'}"), fx.NopLogger, fx.Supply(zap.NewNop()),
		schedule.Module(), schedule.Job("job", job), fx.Invoke(appendHook))
	testkit.Equal(t, "events", strings.Join(events, " "), "open begin end closed")
}

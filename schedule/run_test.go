package schedule_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap/zaptest/observer"

	"github.com/poolhouse/poolhouse/async"
	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/testkit"
	"github.com/poolhouse/poolhouse/schedule"
)

func TestNoFailureEndsASchedule(t *testing.T) {
	for want, task := range map[string]executor.Task{
		"disk full":   func(context.Context) error { return errors.New("disk full") },
		"panic: boom": func(context.Context) error { panic("boom") },
		"Goexit":      func(context.Context) error { runtime.Goexit(); return nil },
		"taskTimeout": (&probe{takes: time.Hour}).run,
	} {
		t.Run(want, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newService(t, "main: {max: 2, taskTimeout: 1s}", "rate: {fixedRate: 10s}, delay: {fixedDelay: 10s}").
					start(jobs{"rate": task, "delay": task})
				sleepUntil(25 * time.Second)
				for _, name := range []string{"rate", "delay"} {
					state := s.state(name)
					testkit.Equal(t, "failed", state.Failed, 3)
					testkit.Equal(t, "outcome", state.LastOutcome, "failed")
					testkit.Equal(t, "has succeeded", !state.LastSuccess.IsZero(), false)
					testkit.Mentions(t, errors.New(state.LastError), want)
				}
			})
		})
	}
}

func TestADropDoesNotEndASchedule(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		job := &probe{}
		s := newService(t, "main: {max: 1, queueTimeout: 2s}", "job: {fixedDelay: 10s}")
		testkit.NoError(t, s.pool("main").Execute(t.Context(), (&probe{takes: 5 * time.Second}).run))
		s.start(jobs{"job": job.run})
		sleepUntil(11 * time.Second)
		testkit.Equal(t, "outcome", s.state("job").LastOutcome, "dropped")
		sleepUntil(20 * time.Second)
		job.startedAt(t, "12s")
		testkit.Equal(t, "dropped", s.state("job").Dropped, 1)
	})
}

func TestADecoratorThatPanicsOrExitsFailsOneRun(t *testing.T) {
	for cause, crash := range map[string]func(){"boom": func() { panic("boom") }, "runtime.Goexit": runtime.Goexit} {
		for _, when := range []string{"fixedDelay: 10s", "fixedRate: 10s", `cron: "*/10 * * * * *"`} {
			synctest.Test(t, func(t *testing.T) {
				job, neighbour := &probe{}, &probe{}
				flaky := executor.WithDecorator(func(ctx context.Context, task executor.TaskInfo, next executor.Task) executor.Task {
					if task.Name == "job" && schedule.Due(ctx).Equal(midnight.Add(10*time.Second)) {
						crash()
					}
					return next
				})
				sleepUntil(time.Second)
				if when[0] == 'f' {
					when += ", initialDelay: 9s"
				}
				s := newService(t, mainPool, "job: {"+when+"}, neighbour: {"+when+"}", flaky).
					start(jobs{"job": job.run, "neighbour": neighbour.run})
				sleepUntil(20 * time.Second)
				job.startedAt(t, "20s")
				neighbour.startedAt(t, "10s 20s") // it was next in line on the goroutine that ended
				testkit.Equal(t, "failed", s.state("job").Failed, 1)
				testkit.Equal(t, "log lines", s.logs.FilterMessageSnippet("run could not be submitted").Filter(func(line observer.LoggedEntry) bool {
					return strings.Contains(fmt.Sprint(line.ContextMap()["error"]), cause)
				}).Len(), 1)
			})
		}
	}
}

func TestNoHookThatExitsEndsASchedule(t *testing.T) {
	around := func(task executor.Task) executor.Option {
		return executor.WithDecorator(func(context.Context, executor.TaskInfo, executor.Task) executor.Task { return task })
	}
	for name, hook := range map[string]executor.Option{
		"filter":        executor.WithContextFilter(func(ctx context.Context) context.Context { runtime.Goexit(); return ctx }),
		"wrapper":       around(func(context.Context) error { runtime.Goexit(); return nil }),
		"no next":       around(func(context.Context) error { return io.EOF }),
		"error handler": executor.WithErrorHandler(func(context.Context, executor.TaskInfo, error) { runtime.Goexit() }),
	} {
		synctest.Test(t, func(t *testing.T) {
			s := newService(t, mainPool, "job: {fixedDelay: 10s}", hook).start(jobs{"job": (&probe{err: io.EOF}).run})
			sleepUntil(10 * time.Second)
			go func() { _ = s.RunNow("job") }()
			sleepUntil(20 * time.Second)
			testkit.Equal(t, name+": failed runs", s.state("job").Failed, 4)
		})
	}
}

func TestRetriesArePartOfTheRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rate, delay := &probe{err: errors.New("busy")}, &probe{err: errors.New("busy")}
		s := newService(t, "main: {retry: {attempts: 2, backoff: 15s, jitter: 0}}", "rate: {fixedRate: 10s}, delay: {fixedDelay: 10s}").
			start(jobs{"rate": rate.run, "delay": delay.run})
		sleepUntil(36 * time.Second)
		rate.startedAt(t, "0s 15s 20s 35s")
		rate.wasDueAt(t, "0s 0s 20s 20s")
		delay.startedAt(t, "0s 15s 25s")
		testkit.Equal(t, "failed", s.state("rate").Failed, 2)
		testkit.Equal(t, "skipped", s.state("rate").Skipped, 2)
	})
}

func TestARunIsANamedTaskThatKnowsItsDueTimeAndItsRegistry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var name atomic.Value
		var followedUp atomic.Bool
		job := &probe{}
		newService(t, mainPool+", other: {}", "job: {fixedRate: 1h, pool: other}",
			executor.WithErrorHandler(func(_ context.Context, task executor.TaskInfo, _ error) { name.Store(task) }),
		).start(jobs{"job": func(ctx context.Context) error {
			return errors.Join(async.RunContext(ctx, "main", func() { followedUp.Store(true) }), errors.New("failed"))
		}})
		hideAll := executor.WithContextFilter(func(context.Context) context.Context { return context.Background() })
		newService(t, mainPool, "job: {fixedRate: 1h}", hideAll).start(jobs{"job": job.run})
		synctest.Wait()
		testkit.Equal[any](t, "task", name.Load(), executor.TaskInfo{Pool: "other", Name: "job"})
		testkit.Equal(t, "follow-up ran", followedUp.Load(), true)
		job.wasDueAt(t, "0s")
		testkit.Equal(t, "Due outside a run", schedule.Due(t.Context()), time.Time{})
	})
}

func TestAFullPoolDelaysOnlyItsOwnSchedulesWhateverThePolicy(t *testing.T) {
	for _, policy := range []string{"abort", "caller-runs", "discard", "discard-oldest", "block"} {
		t.Run(policy, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				held, free := &probe{}, &probe{}
				s := newService(t, mainPool+", full: {max: 1, queueCapacity: 1, policy: "+policy+"}",
					"held: {fixedRate: 10s, pool: full}, other: {fixedRate: 10s}")
				testkit.NoError(t, s.pool("full").Execute(t.Context(), (&probe{takes: 25 * time.Second}).run))
				testkit.NoError(t, s.pool("full").Execute(t.Context(), (&probe{}).run))
				s.start(jobs{"held": held.run, "other": free.run})

				sleepUntil(20 * time.Second)
				testkit.Equal(t, "waiting for room", s.state("held").WaitingForRoom, true)
				sleepUntil(30 * time.Second)
				free.startedAt(t, "0s 10s 20s 30s")
				held.startedAt(t, "25s 30s")
				held.wasDueAt(t, "0s 30s")
				testkit.Equal(t, "skipped", s.state("held").Skipped, 2)
				stats := s.pool("full").Stats()
				testkit.Equal(t, "refused, dropped or run by the caller", stats.Rejected+stats.Dropped+stats.CallerRan, 0)
			})
		})
	}
}

func TestARunWaitsForAPausedPoolAndADrainSkipsIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		job := &probe{}
		s := newService(t, "main: {paused: true}", "job: {fixedDelay: 10s}").start(jobs{"job": job.run})
		sleepUntil(time.Minute)
		s.pool("main").Resume()
		synctest.Wait()
		job.startedAt(t, "1m")
		job.wasDueAt(t, "0s")

		s.pool("main").Pause()
		sleepUntil(2 * time.Minute)
		testkit.NoError(t, s.pools.Shutdown(t.Context()))
		testkit.Equal(t, "end of the shutdown", offsets([]time.Time{time.Now()}), "2m")
		testkit.Equal(t, "skipped", s.state("job").Skipped, 1)
		testkit.Equal(t, "warnings", len(s.logged("skipped a firing")), 1)
	})
}

func TestADrainEndsTheFiringAndAwaitsOnlyTheRunUnderWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow, quick := &probe{takes: 5 * time.Second}, &probe{}
		s := newService(t, mainPool, "slow: {fixedDelay: 1s}, quick: {fixedRate: 1s}").start(jobs{"slow": slow.run, "quick": quick.run})
		sleepUntil(time.Second)
		testkit.NoError(t, s.pools.Drain(t.Context()))
		testkit.Equal(t, "end of the drain", offsets([]time.Time{time.Now()}), "5s")
		sleepUntil(time.Minute)
		slow.startedAt(t, "0s")
		quick.startedAt(t, "0s 1s")
		testkit.Equal(t, "has a next firing", !s.state("slow").Next.IsZero(), false)
		testkit.Equal(t, "RunNow says so", errors.Is(s.RunNow("quick"), executor.ErrShutdown), true)
	})
}

func TestRunNowNeitherOverlapsNorMovesTheBeat(t *testing.T) {
	for when, want := range map[string]string{
		"fixedRate: 10s":                   "0s 4s 10s 20s",
		"fixedDelay: 10s":                  "0s 4s 12s",
		`cron: "*/10 * * * * *"`:           "4s 10s 20s",
		"fixedRate: 10s, enabled: false":   "4s",
		"fixedDelay: 10s, enabled: false":  "4s",
		"fixedDelay: 9s, initialDelay: 5s": "4s 15s", // the firing at 5s is skipped
	} {
		t.Run(when, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				job := &probe{takes: 2 * time.Second}
				s := startOne(t, when, job.run)
				sleepUntil(4 * time.Second)
				testkit.NoError(t, s.RunNow("job"))
				testkit.Equal(t, "the second is refused", errors.Is(s.RunNow("job"), schedule.ErrUnderWay), true)
				sleepUntil(20 * time.Second)
				job.startedAt(t, want)
				testkit.Mentions(t, s.RunNow("jbo"), `"jbo"`, "the schedules are job")
			})
		})
	}
}

func TestRunNowIsDueInTheSchedulesZone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		job := &probe{}
		s := startOne(t, "cron: '@yearly', zone: America/New_York", job.run)
		testkit.NoError(t, s.RunNow("job"))
		synctest.Wait()
		testkit.Equal(t, "due", job.dueTimes()[0].Format(time.RFC3339), "1999-12-31T19:00:00-05:00")
	})
}

func TestASlowDecoratorDelaysOnlyItsOwnPoolsSchedules(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slowOnMain := executor.WithDecorator(func(_ context.Context, task executor.TaskInfo, next executor.Task) executor.Task {
			if task.Pool == "main" {
				time.Sleep(5 * time.Second)
			}
			return next
		})
		a, b := &probe{}, &probe{}
		newService(t, "main: {}, other: {}", "a: {fixedRate: 1m}, b: {fixedRate: 1m, pool: other}", slowOnMain).
			start(jobs{"a": a.run, "b": b.run})
		sleepUntil(70 * time.Second)
		a.startedAt(t, "5s 1m5s")
		b.startedAt(t, "0s 1m")
	})
}

package health_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/health"
	"github.com/poolhouse/poolhouse/internal/testkit"
)

var errDeclined = errors.New("card declined")

func TestFailingNamesTheTaskThatFails(t *testing.T) {
	withService(t, "core: 4", func(s *service) {
		s.send(perSecond(10), s.work(fixed(ms), errDeclined), executor.Name("charge-card"))
		s.send(perSecond(10), s.takes(50*ms), executor.Name("refund"))
		got := s.after(30*time.Second - 20*ms)
		expect(s.t, got.Diagnosis, health.Failing, `"charge-card" failed`, "card declined", "50%")
		expectNoSetting(s.t, got.Diagnosis, "charge-card")
		testkit.Equal(s.t, "failures", fmt.Sprint(got.Failures),
			fmt.Sprint([]health.Failure{{Name: "charge-card", Count: 300, Error: "card declined", Time: time.Now().Add(-79 * ms).UTC()}}))
	})
}

func TestARareTaskThatAlwaysFailsIsNotHiddenByTheOthers(t *testing.T) {
	withService(t, "core: 4", func(s *service) {
		s.send(fixed(25*time.Second), s.work(fixed(ms), errDeclined), executor.Name("charge-card"))
		s.send(perSecond(50), s.takes(ms), executor.Name("refund"))
		expect(s.t, s.after(70*time.Second).Diagnosis, health.Failing, `"charge-card" failed 3 of the last 3 times`)
	})
}

func TestAFifthOfTheTasksFailingIsFailing(t *testing.T) {
	withService(t, "core: 4", func(s *service) {
		s.send(perSecond(2), s.work(fixed(ms), errDeclined))
		s.send(perSecond(8), s.takes(ms))
		expect(s.t, s.after(30*time.Second-20*ms).Diagnosis, health.Failing, "unnamed task", "card declined")
	})
}

func TestAPanicIsShownAtOnceWithItsStack(t *testing.T) {
	withService(t, "core: 4", func(s *service) {
		s.send(perSecond(10), func(context.Context) error { panic("nil order") }, executor.Name("ship"))
		got := s.after(300 * ms)
		expect(s.t, got.Diagnosis, health.Failing, `"ship"`, "panicked", "nil order")
		if len(got.Failures) != 1 || !strings.Contains(got.Failures[0].Stack, "TestAPanicIsShownAtOnceWithItsStack") {
			s.t.Errorf("got the failures %+v, want one with the task's stack", got.Failures)
		}
		if len(got.History) != 1 || got.History[0].Failed == 0 {
			s.t.Errorf("got the history %+v, want a point with the failures", got.History)
		}
	})
}

func TestATimeOutIsCalledOne(t *testing.T) {
	withService(t, "core: 4, taskTimeout: 100ms", func(s *service) {
		s.send(perSecond(10), s.takes(time.Hour), executor.Name("quote"))
		got := s.after(5 * time.Second)
		expect(s.t, got.Diagnosis, health.Failing, "timed out (taskTimeout is 100 ms)")
		testkit.Equal(s.t, "one failure, which timed out", len(got.Failures) == 1 && got.Failures[0].TimedOut, true)
	})
}

func TestATasksOwnTimeOutIsTheOneNamed(t *testing.T) {
	const settings = "core: 4, taskTimeout: 1h, stuckAfter: 10s, tasks.quote.taskTimeout: 100ms"
	withService(t, settings, func(s *service) {
		s.send(perSecond(10), s.takes(time.Hour), executor.Name("quote"))
		expect(s.t, s.after(5*time.Second).Diagnosis, health.Failing, "timed out (taskTimeout is 100 ms)")
	})
	withService(t, settings, func(s *service) {
		testkit.NoError(s.t, s.pool.Execute(s.ctx, func(context.Context) error { s.sleep(time.Hour); return nil }, executor.Name("quote")))
		expectNoSetting(s.t, s.after(20*time.Second).Diagnosis, "The taskTimeout of 100 ms has passed")
	})
}

func TestFailuresComeBeforeAFullQueue(t *testing.T) {
	withService(t, "core: 2, queueCapacity: 10", func(s *service) {
		s.send(perSecond(50), s.work(fixed(200*ms), errDeclined))
		got := s.after(30 * time.Second)
		expect(s.t, got.Diagnosis, health.Failing, "card declined", "refused")
		expectNoSetting(s.t, got.Diagnosis, "More workers would only fail faster")
	})
}

func TestATaskEvery25SecondsThatAlwaysFailsIsAlwaysFailing(t *testing.T) {
	withService(t, "core: 2", func(s *service) {
		s.send(fixed(25*time.Second), s.work(fixed(ms), errDeclined))
		for range 100 {
			expect(s.t, s.after(3*time.Second).Diagnosis, health.Failing, "card declined")
		}
	})
}

func TestFailuresStopBeingTheVerdictAndThenLeaveTheHistory(t *testing.T) {
	withService(t, "core: 2", func(s *service) {
		s.submit(100, s.work(fixed(ms), errDeclined), executor.Name("charge-card"))
		s.send(perSecond(2), s.takes(ms), executor.Name("charge-card"))
		expect(s.t, s.after(time.Second).Diagnosis, health.Failing)
		expect(s.t, s.after(20*time.Second).Diagnosis, health.KeepingUp)
		got := s.after(14 * time.Minute)
		testkit.Equal(s.t, "100 failures listed", len(got.Failures) == 1 && got.Failures[0].Count == 100, true)
		testkit.Equal(s.t, "failures after 15 minutes", len(s.after(time.Minute).Failures), 0)
	})
}

func TestUsersTextsStayShortAndOnOneLine(t *testing.T) {
	withService(t, "core: 2", func(s *service) {
		nasty := "a\nb\x1b[31m\xff" + strings.Repeat("é", 100_000)
		s.submit(3, s.work(fixed(ms), errors.New(nasty)), executor.Name(nasty))
		got := s.after(time.Second)
		expect(s.t, got.Diagnosis, health.Failing, "ééé")
		if len(got.Reason) > 1200 || strings.ContainsAny(got.Reason+got.Advice[0].Text, "\n\x1b") {
			s.t.Errorf("got %q", got.Diagnosis)
		}
	})
}

func TestOneKeyGetsNoAdviceToAddWorkers(t *testing.T) {
	for capacity, verdict := range map[string]health.Verdict{"50": health.Refusing, "5000": health.Queueing} {
		withService(t, "core: 8, max: 16, queueCapacity: "+capacity, func(s *service) {
			s.send(perSecond(40), s.takes(100*ms), executor.Key("tenant-7"))
			s.after(25 * time.Second)
			for range 20 {
				got := s.after(1700 * ms)
				expect(s.t, got.Diagnosis, verdict, `"tenant-7"`, "more workers will not help")
				expectNoSetting(s.t, got.Diagnosis, "finer keys")
			}
		})
	}
}

func TestWorkersThatAllHangAreStuckAndLeaveNoAdviceBehind(t *testing.T) {
	for _, settings := range []string{"core: 4", "core: 4, queueCapacity: 10", "core: 1", "core: 4, max: 16", "core: 0, max: 8, queueCapacity: 0"} {
		withService(t, settings, func(s *service) {
			hangs := time.Now().Add(time.Minute)
			s.send(perSecond(20), s.work(func() time.Duration {
				if left := time.Until(hangs.Add(25 * time.Second)); time.Now().After(hangs) && left > 0 {
					return left
				}
				return 3 * ms
			}, nil), executor.Name("lookup"))
			got := s.after(80 * time.Second)
			expect(s.t, got.Diagnosis, health.Stuck, "Every worker", `"lookup"`, "5 ms")
			expectNoSetting(s.t, got.Diagnosis, "stack")
			got = s.after(15 * time.Second)
			expect(s.t, got.Diagnosis, health.KeepingUp)
			testkit.Equal(s.t, "advice", len(got.Advice), 0)
		})
	}
}

func TestOneTaskIsStuckAtStuckAfterOrElseAMinute(t *testing.T) {
	for settings, limit := range map[string]time.Duration{"core: 4, stuckAfter: 5s": 5 * time.Second, "core: 4": time.Minute, "core: 4, stuckAfter: 5m": 5 * time.Minute} {
		withService(t, settings, func(s *service) {
			s.submit(1, s.takes(time.Hour), executor.Name("export"), executor.Key("k"))
			expect(s.t, s.after(limit-ms).Diagnosis, health.KeepingUp)
			expect(s.t, s.after(ms).Diagnosis, health.Stuck, `Task "export" (key "k") on work-1`)
		})
	}
}

func TestATaskThatIsAlwaysSlowIsNotStuck(t *testing.T) {
	withService(t, "core: 2", func(s *service) {
		s.send(fixed(3*time.Minute), s.takes(2*time.Minute), executor.Name("export"))
		expect(s.t, s.after(4*time.Minute+50*time.Second).Diagnosis, health.KeepingUp)
	})
}

func TestCallersAreBeingSlowedDown(t *testing.T) {
	withService(t, "core: 1, queueCapacity: 5, policy: caller-runs", func(s *service) {
		s.serve(perSecond(40), s.takes(401*ms))
		expect(s.t, s.after(30*time.Second).Diagnosis, health.Saturated, "Callers are being slowed down: 94% of tasks run on their callers")
	})
}

func TestABusyHandOffPoolIsKeepingUp(t *testing.T) {
	withService(t, "core: 0, max: 4, queueCapacity: 0", func(s *service) {
		s.submit(4, s.takes(30*time.Second))
		expect(s.t, s.after(20*time.Second).Diagnosis, health.KeepingUp)
		expect(s.t, s.after(25*time.Second).Diagnosis, health.Idle)
	})
}

func TestARunTimeThatHasRisenIsPointedOut(t *testing.T) {
	withService(t, "core: 4, queueCapacity: 20", func(s *service) {
		stop := s.send(perSecond(20), s.takes(50*ms))
		s.after(3 * time.Minute)
		stop()
		s.send(perSecond(20), s.takes(400*ms))
		expect(s.t, s.after(20*time.Second).Diagnosis, health.Refusing, "run 400 ms", "run time has risen")
	})
}

func TestAPauseInCodeNeedsResume(t *testing.T) {
	withService(t, "core: 4", func(s *service) {
		s.pool.Pause()
		s.submit(7, s.takes(ms))
		got := s.after(time.Second)
		expect(s.t, got.Diagnosis, health.Paused, "7 tasks")
		expectNoSetting(s.t, got.Diagnosis, "Resume")
	})
}

func TestRetryingQuotesTheErrorAndListsNoFailure(t *testing.T) {
	withService(t, "core: 4, retry: 3", func(s *service) {
		stop := s.send(perSecond(10), s.failsOnce(), executor.Name("mail"))
		got := s.after(20 * time.Second)
		expect(s.t, got.Diagnosis, health.Retrying, `"mail"`, "451 try later")
		testkit.Equal(s.t, "failures", len(got.Failures), 0)
		stop()
		expect(s.t, s.after(2*time.Minute).Diagnosis, health.Idle)
	})
}

func TestABatchIsHeldByItsRateLimit(t *testing.T) {
	withService(t, "core: 4, rateLimit: 5/s", func(s *service) {
		s.submit(100, s.takes(ms))
		expect(s.t, s.after(10*time.Second).Diagnosis, health.RateLimited, "rateLimit of 5/s holds")
	})
}

func TestADrainIsShownAndThenThePoolsState(t *testing.T) {
	withService(t, "core: 1", func(s *service) {
		s.submit(3, s.takes(time.Second))
		s.clients.Go(func() { _ = s.pools.Shutdown(s.ctx) })
		expect(s.t, s.after(500*ms).Diagnosis, health.Draining, "1 task running and 2 queued")
		expect(s.t, s.after(5*time.Second).Diagnosis, "terminated")
	})
}

func TestTasksThatAreNotDueDoNotPutTheBlameOnTheirKey(t *testing.T) {
	withService(t, "core: 2", func(s *service) {
		s.submit(300, s.takes(ms), executor.Key("reminders"), executor.After(time.Hour))
		s.send(perSecond(25), s.takes(100*ms))
		got := s.after(30 * time.Second)
		expect(s.t, got.Diagnosis, health.Queueing, "It keeps growing.")
		testkit.Equal(s.t, "advice", settingsOf(got.Advice), "max: 4, core: 4")
	})
}

func TestAQueueFullOfOneKeysDelayedTasksNeedsRoom(t *testing.T) {
	withService(t, "core: 2, queueCapacity: 20", func(s *service) {
		s.send(perSecond(10), s.takes(ms), executor.Key("reminders"), executor.After(5*time.Second))
		expect(s.t, s.after(10*time.Second).Diagnosis, health.Refusing, "not yet due need room")
	})
}

func TestTimesTooShortToMatterAreNotSpeltOut(t *testing.T) {
	withService(t, "core: 2", func(s *service) {
		stop := s.send(perSecond(10), s.takes(70*ms))
		expect(s.t, s.after(15*time.Second).Diagnosis, health.KeepingUp, "Tasks start at once and run 70 ms.")
		stop()
		s.send(perSecond(10), s.takes(35*time.Nanosecond))
		expect(s.t, s.after(15*time.Second).Diagnosis, health.KeepingUp, "Tasks start at once and run under 1 µs.")
	})
}

package health_test

import (
	"testing"
	"time"

	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/health"
	"github.com/poolhouse/poolhouse/internal/testkit"
	"github.com/poolhouse/poolhouse/schedule"
)

func (s *service) startSchedule(settings string, job executor.Task) {
	s.schedule = parseKeys(settings)
	testkit.NoError(s.t, s.pools.Apply(s.config()))
	_, err := schedule.Start(s.pools, map[string]executor.Task{"job": job})
	testkit.NoError(s.t, err)
}

func (s *service) scheduleAfter(d time.Duration) health.Diagnosis {
	s.after(d)
	return s.monitor.Report().Schedules[0].Diagnosis
}

func TestScheduleThatIsWell(t *testing.T) {
	withService(t, "core: 2", func(s *service) {
		s.startSchedule("fixedRate: 10s", s.takes(time.Second))
		got := s.scheduleAfter(25 * time.Second)
		expect(s.t, got, health.OnSchedule, "succeeded 4 s ago", "due in 5 s")
		testkit.Equal(s.t, "advice", len(got.Advice), 0)
		s.schedule["enabled"] = "false"
		s.follow(s.schedule, nil)
		expect(s.t, s.scheduleAfter(0), health.Disabled)
	})
}

func TestScheduleThatFailsIsFailingUntilItsNextRun(t *testing.T) {
	withService(t, "core: 2", func(s *service) {
		s.startSchedule("fixedRate: 1h", s.work(fixed(ms), errDeclined))
		got := s.scheduleAfter(50 * time.Minute)
		expect(s.t, got, health.Failing, "failed 50 min ago: card declined", "No run has succeeded")
		expectNoSetting(s.t, got, "error")
	})
}

func TestScheduleThatSkipsIsCuredByItsAdvice(t *testing.T) {
	withService(t, "core: 2", func(s *service) {
		s.startSchedule("fixedRate: 10s", s.takes(24*time.Second))
		got := s.scheduleAfter(25 * time.Second)
		for range 30 {
			got = s.scheduleAfter(3 * time.Second)
			expect(s.t, got, health.Skipping, "24 s")
			testkit.Equal(s.t, "advice", settingsOf(got.Advice), "fixedRate: 30s")
		}
		s.follow(s.schedule, got.Advice)
		for range 30 {
			expect(s.t, s.scheduleAfter(7*time.Second), health.OnSchedule)
		}
	})
}

func TestScheduleOnCronThatSkipsGetsNoSetting(t *testing.T) {
	withService(t, "core: 2", func(s *service) {
		s.startSchedule(`cron: "*/10 * * * * *"`, s.takes(24*time.Second))
		got := s.scheduleAfter(time.Minute)
		expect(s.t, got, health.Skipping)
		expectNoSetting(s.t, got, "cron")
	})
}

func TestQuickJobThatSkipsBehindAQueueBlamesThePool(t *testing.T) {
	for _, settings := range []string{"fixedRate: 5s", `cron: "*/5 * * * * *"`} {
		withService(t, "core: 1", func(s *service) {
			s.startSchedule(settings, s.takes(ms))
			s.send(perSecond(20), s.takes(100*ms))
			got := s.scheduleAfter(40 * time.Second)
			expect(s.t, got, health.Skipping, `held up in pool "work"`)
			expectNoSetting(s.t, got, "a pool of its own")
		})
	}
}

func TestSlowJobIsBlamedEvenIfOtherTasksQueueBehindIt(t *testing.T) {
	withService(t, "core: 1", func(s *service) {
		s.startSchedule("fixedRate: 10s", s.takes(24*time.Second))
		s.sleep(300 * ms) // so that no task arrives at the very instant of a firing
		s.send(perSecond(1), s.takes(ms))
		testkit.Equal(s.t, "advice", settingsOf(s.scheduleAfter(50*time.Second).Advice), "fixedRate: 30s")
	})
}

func TestScheduleWaitsForItsPausedPool(t *testing.T) {
	withService(t, "core: 2, paused: true", func(s *service) {
		s.startSchedule("fixedRate: 10s", s.takes(ms))
		expect(s.t, s.scheduleAfter(5*time.Second), health.Waiting, `pool "work"`)
		got := s.scheduleAfter(10 * time.Second)
		expect(s.t, got, health.Skipping, `pool "work"`)
		expectNoSetting(s.t, got, "work")
	})
}

func TestScheduleWithAHungRunIsStuck(t *testing.T) {
	withService(t, "core: 2", func(s *service) {
		took := []time.Duration{ms, time.Hour}
		s.startSchedule("fixedDelay: 5s", s.work(func() (d time.Duration) { d, took = took[0], took[1:]; return d }, nil))
		expect(s.t, s.scheduleAfter(70*time.Second), health.Stuck, "under way for 65 s")
		s.clients.Go(func() { _ = s.pools.Shutdown(s.ctx) })
		expect(s.t, s.scheduleAfter(ms), health.Draining)
	})
}

package schedule_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/inside"
	"github.com/poolhouse/poolhouse/internal/testkit"
	"github.com/poolhouse/poolhouse/schedule"
)

func TestAReloadChangesAScheduleWithoutAnExtraRun(t *testing.T) {
	const rate, berlin = "job: {fixedRate: 10s}", `job: {cron: "*/10 * * * * *", zone: Europe/Berlin}`
	for name, test := range map[string]struct{ before, after, starts, log string }{
		"unchanged":         {rate, rate, "0s 10s 20s 30s", ""},
		"same zone by name": {berlin, berlin, "10s 20s 30s", ""},
		"other pool":        {rate, "job: {fixedRate: 10s, pool: other}", "0s 10s 20s 30s", ""},
		"initial delay":     {rate, "job: {fixedRate: 10s, initialDelay: 1s}", "0s 10s 20s 30s", ""},
		"other rate":        {rate, "job: {fixedRate: 7s}", "0s 10s 18s 25s", "schedule retimed"},
		"to cron":           {rate, `job: {cron: "*/15 * * * * *"}`, "0s 10s 15s 30s", "schedule retimed"},
		"to a delay":        {rate, "job: {fixedDelay: 5s}", "0s 10s 17s 24s", "schedule retimed"},
		"other zone":        {`job: {cron: "20 0 0 * * *", zone: Asia/Tokyo}`, `job: {cron: "20 0 0 * * *", zone: UTC}`, "20s", "schedule retimed"},
		"enabled":           {"job: {fixedRate: 10s, enabled: false}", rate, "21s", "schedule enabled"},
		"disabled":          {rate, "job: {fixedRate: 10s, enabled: false}", "0s 10s", "schedule disabled"},
		"removed":           {"job: {fixedDelay: 8s}", "", "0s 10s", "schedule removed"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				job := &probe{takes: 2 * time.Second}
				s := newService(t, mainPool+", other: {}", test.before).start(jobs{"job": job.run})
				sleepUntil(11 * time.Second)
				s.reload(test.after)
				sleepUntil(30 * time.Second)
				job.startedAt(t, test.starts)
				var log string
				for _, line := range s.logged("schedule ") {
					log += line.Message
				}
				testkit.Equal(t, "log", log, test.log)
			})
		})
	}
}

// Stepping the clock leaves the timer asleep, so the reload is sure to come first.
func TestAReloadAroundADueTimeNeitherLosesNorDoublesIt(t *testing.T) {
	const before = `cron: "*/10 * * * * *", zone: UTC`
	for _, change := range [][3]string{
		{before, `cron: "0/10 * * * * *"`, "memory"},
		{before, `cron: "*/10 * * * * *", zone: Asia/Tokyo`, "memory"},
		{before, `cron: "0/10 * * * * *"`, "main"},
		{"fixedRate: 10s, initialDelay: 1s", before, "main"},
	} {
		for _, late := range []time.Duration{-time.Millisecond, 0, time.Millisecond} {
			synctest.Test(t, func(t *testing.T) {
				store, job, pool := &scriptedStore{}, &probe{}, ", pool: "+change[2]
				s := startShared(t, store, change[0]+pool, job.run)
				s.StepClock(10*time.Second + late)
				s.reload("job: {" + change[1] + pool + "}")
				sleepUntil(15 * time.Second)
				store.mu.Lock()
				defer store.mu.Unlock()
				testkit.Equal(t, fmt.Sprint(change, late), offsets(append(job.dueTimes(), store.stored...)), "10s 20s")
			})
		}
	}
}

func TestReloadsThatRaceWithTheTimerLoseNoFiring(t *testing.T) {
	for _, versions := range [][2]string{
		{`cron: "* * * * * *"`, `cron: "*/1 * * * * *", pool: other`},
		{"fixedRate: 1s, initialDelay: 1s", "fixedDelay: 1s"},
	} {
		synctest.Test(t, func(t *testing.T) {
			job := &probe{}
			s := newService(t, mainPool+", other: {}", "job: {"+versions[0]+"}").start(jobs{"job": job.run})
			next := [2]*config.Config{parse(t, s.poolYAML, "job: {"+versions[1]+"}"), parse(t, s.poolYAML, "job: {"+versions[0]+"}")}
			for i := range 150 {
				time.Sleep(time.Second)
				testkit.NoError(t, s.pools.Apply(next[i%2]))
			}
			synctest.Wait()
			testkit.Equal(t, versions[0]+": runs", len(job.dueTimes()), 150)
		})
	}
}

func TestTheZoneInAnExpressionHoldsFromAFileAndFromCode(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		job, added := &probe{}, &probe{}
		s := startOne(t, `cron: "TZ=Asia/Tokyo 0 10 * * *"`, job.run)
		_, err := s.Add("added", config.Schedule{Cron: "0 0 * * * America/New_York"}, added.run)
		testkit.NoError(t, err)
		sleepUntil(2 * time.Hour)
		cfg := parse(t, mainPool, "")
		cfg.Schedules = map[string]config.Schedule{"job": {Cron: "TZ=America/New_York 0 10 * * *"}}
		testkit.NoError(t, s.pools.Apply(cfg))
		sleepUntil(day)
		job.startedAt(t, "1h 15h")
		added.startedAt(t, "5h")
		for name, p := range map[string]*probe{"job": job, "added": added} {
			dues := p.dueTimes()
			testkit.Equal(t, "zone of Due", dues[len(dues)-1].Location().String(), "America/New_York")
			testkit.Equal(t, "zone on the status page", s.state(name).Config.Zone.String(), "America/New_York")
		}
	})
}

func TestAScheduleThatIsRemovedAndRestoredDoesNotOverlapItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		job := &probe{takes: 9 * time.Second}
		s := startOne(t, "fixedRate: 4s", job.run)
		sleepUntil(time.Second)
		s.reload("")
		s.reload("job: {fixedRate: 3s}")
		sleepUntil(12 * time.Second)
		job.startedAt(t, "0s 10s")
	})
}

func TestDisablingTakesBackARunThatWaitsForRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		job := &probe{}
		s := newService(t, "main: {paused: true}", "job: {fixedRate: 1m}").start(jobs{"job": job.run})
		synctest.Wait()
		s.reload("job: {fixedRate: 1m, enabled: false}")
		s.pool("main").Resume()
		sleepUntil(time.Hour)
		job.startedAt(t, "")
		testkit.Equal(t, "skipped", s.state("job").Skipped, 1)
	})
}

func TestAReloadedScheduleWithoutAJobStaysOffWithOneWarning(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newService(t, mainPool, "").start(nil)
		s.reload("extra: {fixedRate: 1s}")
		s.reload("extra: {fixedRate: 2s}")
		sleepUntil(time.Minute)
		testkit.Equal(t, "off", s.state("extra").Config.Disabled, true)
		testkit.Equal(t, "tasks", s.pool("main").Stats().Accepted, 0)
		testkit.Equal(t, "warnings", len(s.logged("stays off: it has no job")), 1)
		testkit.Mentions(t, s.RunNow("extra"), "no job")
	})
}

func TestAnAddedScheduleOutlivesReloadsUntilItIsRemoved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first, second := &probe{}, &probe{}
		s := newService(t, mainPool, "").start(nil)
		every10s := config.Schedule{FixedRate: 10 * time.Second}
		remove, err := s.Add("tenant/42", every10s, first.run)
		testkit.NoError(t, err)
		_, err = s.Add("job", every10s, (&probe{}).run)
		testkit.NoError(t, err)
		sleepUntil(5 * time.Second)
		s.reload("job: {fixedRate: 1s}")
		testkit.Equal(t, "warnings", len(s.logged("Add has taken its name")), 1)
		testkit.Equal(t, "schedule in force", s.state("job").Config, config.Schedule{Pool: "main", FixedRate: 10 * time.Second})

		sleepUntil(15 * time.Second)
		remove()
		_, err = s.Add("tenant/42", every10s, second.run)
		testkit.NoError(t, err)
		remove() // this belongs to the first, so it leaves the second alone
		sleepUntil(30 * time.Second)
		first.startedAt(t, "0s 10s")
		second.startedAt(t, "15s 25s")
	})
}

func TestAddNamesWhatIsWrong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		task := (&probe{}).run
		s := startOne(t, `cron: "-"`, task)
		hourly := config.Schedule{Cron: "@hourly"}
		for _, test := range []struct {
			name string
			when config.Schedule
			task executor.Task
			want string
		}{
			{"", hourly, task, "name is empty"},
			{"job", hourly, task, "name is in use"},
			{"caf\xe9", hourly, task, "not valid UTF-8"},
			{"a", hourly, nil, "nil function"},
			{"a", config.Schedule{}, task, "fixedRate"},
			{"a", config.Schedule{Cron: "0 0 0 30 2 *"}, task, `schedule "a": cron: `},
			{"a", config.Schedule{FixedRate: -time.Second}, task, `schedule "a": fixedRate: `},
			{"a", config.Schedule{FixedRate: time.Second, FixedDelay: time.Second}, task, "fixedDelay"},
			{"a", config.Schedule{Cron: "@hourly", InitialDelay: time.Second}, task, "initialDelay"},
			{"a", config.Schedule{Cron: "@hourly", Pool: "mian"}, task, `unknown pool "mian"`},
		} {
			_, err := s.Add(test.name, test.when, test.task)
			testkit.Mentions(t, err, test.want)
		}
		testkit.NoError(t, s.pools.Drain(t.Context()))
		_, err := s.Add("a", hourly, task)
		testkit.Equal(t, "ErrShutdown after a drain", errors.Is(err, executor.ErrShutdown), true)
		testkit.Equal(t, "schedules", len(inside.Of(s.pools).Snapshot().Schedules), 1)
	})
}

func TestStartNamesWhatIsMissingAndCanBeTriedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		task := (&probe{}).run
		s := newService(t, mainPool, `cleanup: {fixedRate: 1s}, spare: {cron: "-"}`)
		_, err := schedule.Start(s.pools, jobs{"claenup": task})
		testkit.Mentions(t, err, `schedule "cleanup" has no job`, `schedule.Job("cleanup"`,
			`job "claenup" has no schedule`, "executors.schedules.claenup", "the schedules are cleanup, spare")
		_, err = schedule.Start(s.pools, jobs{"cleanup": nil})
		testkit.Mentions(t, err, "nil function")
		_, err = schedule.Start(nil, nil)
		testkit.Mentions(t, err, "registry is nil")

		s.start(jobs{"cleanup": task})
		_, err = schedule.Start(s.pools, jobs{"cleanup": task})
		testkit.Mentions(t, err, "scheduler already")
	})
}

// This one runs on the real clock, so that the race detector sees real interleavings.
func TestRunsNeverOverlapUnderConcurrentChanges(t *testing.T) {
	var running, overlaps, runs atomic.Int64
	enough := make(chan struct{})
	task := func(ctx context.Context) error {
		if running.Add(1) > 1 {
			overlaps.Add(1)
		}
		time.Sleep(100 * time.Microsecond)
		running.Add(-1)
		if runs.Add(1) == 200 {
			close(enough)
		}
		return ctx.Err()
	}
	const pools = "main: {max: 4, queueCapacity: 0}"
	s := newService(t, pools, "job: {fixedRate: 1ms}").start(jobs{"job": task})
	var versions []*config.Config
	for _, when := range []string{"", "job: {fixedRate: 1ms}", "job: {fixedDelay: 1ms}", `job: {cron: "-"}`} {
		versions = append(versions, parse(t, pools, when))
	}

	var changers sync.WaitGroup
	done := make(chan struct{})
	for seed := range uint64(3) {
		random, pool := rand.New(rand.NewPCG(seed, 0)), s.pool("main")
		changes := []func(){
			func() { _ = s.RunNow("job") },
			func() { _ = s.pools.Apply(versions[random.IntN(len(versions))]) },
			func() { inside.Of(s.pools).Snapshot() },
			func() { pool.Pause(); time.Sleep(time.Millisecond); pool.Resume() },
			func() {
				if remove, err := s.Add("job", config.Schedule{FixedDelay: time.Millisecond}, task); err == nil {
					time.Sleep(time.Millisecond)
					remove()
				}
			},
		}
		changers.Go(func() {
			for {
				select {
				case <-done:
					return
				default:
					changes[random.IntN(len(changes))]()
				}
			}
		})
	}
	<-enough
	err := s.pools.Shutdown(t.Context())
	close(done)
	changers.Wait()
	testkit.NoError(t, err)
	testkit.Equal(t, fmt.Sprintf("overlaps in %d runs", runs.Load()), overlaps.Load(), 0)
}

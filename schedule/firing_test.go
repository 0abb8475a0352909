package schedule_test

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/internal/testkit"
)

func TestEachKindOfScheduleFiresAtItsTimes(t *testing.T) {
	for when, want := range map[string]string{
		"fixedRate: 10s":                    "0s 10s 20s 30s",
		"fixedRate: 10s, initialDelay: 4s":  "4s 14s 24s 34s",
		"fixedDelay: 10s":                   "0s 13s 26s",
		"fixedDelay: 10s, initialDelay: 1s": "1s 14s 27s",
		`cron: "5/15 * * * * *"`:            "5s 20s 35s",
		`cron: "-"`:                         "",
		"fixedRate: 10s, enabled: false":    "",
	} {
		t.Run(when, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				job := &probe{takes: 3 * time.Second}
				startOne(t, when, job.run)
				sleepUntil(35 * time.Second)
				job.startedAt(t, want)
				job.wasDueAt(t, want)
			})
		})
	}
}

func TestAFiringDuringARunIsSkippedAndNeverMadeUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		job := &probe{takes: 25 * time.Second}
		s := startOne(t, "fixedRate: 10s", job.run)
		sleepUntil(65 * time.Second)
		job.startedAt(t, "0s 30s 1m")

		state := s.state("job")
		testkit.Equal(t, "skipped", state.Skipped, 4)
		testkit.Equal(t, "succeeded", state.Succeeded, 2)
		testkit.Equal(t, "duration", state.LastDuration, 25*time.Second)
		testkit.Equal(t, "last skip, last success, under way since and next",
			offsets([]time.Time{state.LastSkip, state.LastSuccess, state.UnderWaySince, state.Next}), "50s 55s 1m 1m10s")
		warnings := s.logged("skipped a firing")
		testkit.Equal(t, "warnings", len(warnings), 4)
		testkit.Equal(t, "schedule in the warning", warnings[0].ContextMap()["schedule"], "job")
	})
}

func TestSkipWarningsAreFewButCountEverySkip(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startOne(t, "fixedRate: 10ms", (&probe{takes: 15*time.Second + time.Millisecond}).run)
		sleepUntil(15 * time.Second)
		testkit.NoError(t, s.pools.Shutdown(t.Context()))
		var count int64
		for _, warning := range s.logged("skipped a firing") {
			count += warning.ContextMap()["count"].(int64)
		}
		testkit.Equal(t, "skips in the log", count, 1500)
		if lines := len(s.logged("skipped a firing")); lines > 4 {
			t.Errorf("got %d warnings in 15 s", lines)
		}
	})
}

func TestANightlyJobRunsOnceOnEveryDayOfAYear(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		job := &probe{}
		startOne(t, `cron: "0 30 2 * * *", zone: Europe/Berlin`, job.run)
		sleepUntil(366 * day)
		dues := job.dueTimes()
		testkit.Equal(t, "runs", len(dues), 366)
		for i, due := range dues {
			testkit.Equal(t, "day", due.YearDay(), i+1)
			want := "02:30"
			if due.Month() == time.March && due.Day() == 26 {
				want = "03:00"
			}
			testkit.Equal(t, due.Format(time.DateOnly), due.Format("15:04"), want)
		}
	})
}

func TestCronFollowsTheWallClockAndNoTimeFiresTwice(t *testing.T) {
	type step struct{ at, by time.Duration }
	for name, test := range map[string]struct {
		steps        []step
		starts, dues string
		skipped      uint64
	}{
		"forward, short of a firing": {[]step{{70 * time.Minute, 30 * time.Minute}}, "1h 1h30m 2h30m 3h30m", "1h 2h 3h 4h", 0},
		"asleep through three":       {[]step{{70 * time.Minute, 3 * time.Hour}}, "1h 1h11m 2h 3h 4h", "1h 4h 5h 6h 7h", 2},
		"back over two firings":      {[]step{{130 * time.Minute, -100 * time.Minute}}, "1h 2h", "1h 2h", 0},
		"back to before the start":   {[]step{{70 * time.Minute, -150 * time.Minute}}, "1h 1h30m 2h30m", "1h -1h 0s", 0},
		"a year ahead and back": {
			[]step{{70 * time.Minute, 365 * day}, {80 * time.Minute, -365 * day}},
			"1h 1h11m 2h 3h 4h", "1h 8761h 2h 3h 4h", 100,
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				job := &probe{}
				s := startOne(t, "cron: '@hourly', zone: UTC", job.run)
				for _, step := range test.steps {
					sleepUntil(step.at)
					s.StepClock(step.by)
				}
				sleepUntil(4 * time.Hour)
				job.startedAt(t, test.starts)
				job.wasDueAt(t, test.dues)
				testkit.Equal(t, "skipped", s.state("job").Skipped, test.skipped)
			})
		})
	}
}

func TestAStepOfTheClockLeavesAnIntervalAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		job := &probe{}
		s := startOne(t, "fixedRate: 10s", job.run)
		sleepUntil(15 * time.Second)
		s.StepClock(time.Hour)
		sleepUntil(30 * time.Second)
		job.startedAt(t, "0s 10s 20s 30s")
		job.wasDueAt(t, "0s 10s 1h20s 1h30s")
	})
}

func TestThePeriodOfAWeekdayJobCoversTheWeekendUntilMondaysRunIsPast(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startOne(t, "cron: 0 9 * * MON-FRI, zone: UTC", (&probe{}).run)
		var periods []string
		for noon := 6*day + 12*time.Hour; noon < 11*day; noon += day { // Friday to Tuesday
			sleepUntil(noon)
			periods = append(periods, fmt.Sprint(s.state("job").Period.Hours()))
		}
		testkit.Equal(t, "periods in hours", strings.Join(periods, " "), "72 72 72 72 24")
	})
}

func TestTenThousandSchedulesTakeNoGoroutineEach(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const schedules = 10_000
		s := newService(t, "main: {max: 2, queueCapacity: 10}", "").start(nil)
		before := runtime.NumGoroutine()
		var runs, mostGoroutines atomic.Int64
		task := func(context.Context) error {
			mostGoroutines.Store(max(mostGoroutines.Load(), int64(runtime.NumGoroutine())))
			time.Sleep(time.Millisecond)
			runs.Add(1)
			return nil
		}
		for i := range schedules {
			_, err := s.Add(fmt.Sprint("tenant ", i), config.Schedule{Cron: "* * * * *"}, task)
			testkit.NoError(t, err)
		}
		sleepUntil(150 * time.Second)
		testkit.Equal(t, "runs", runs.Load(), 2*schedules)
		if extra := int(mostGoroutines.Load()) - before; extra > 20 {
			t.Errorf("%d more goroutines than before", extra)
		}
	})
}

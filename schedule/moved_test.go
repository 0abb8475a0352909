package schedule_test

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poolhouse/poolhouse/internal/testkit"
)

// These tests reload a schedule onto another pool while it has a run.

func TestARunThatWaitsForRoomFollowsItsScheduleToAnotherPool(t *testing.T) {
	for when, want := range map[string]string{
		"fixedRate: 1m, initialDelay: 10s":  "20s 1m10s",
		"fixedDelay: 1m, initialDelay: 10s": "20s 1m20s",
		"cron: '10 * * * * *'":              "20s 1m10s",
	} {
		t.Run(when, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				job := &probe{}
				s := newService(t, "main: {paused: true}, other: {}", "job: {"+when+"}").start(jobs{"job": job.run})
				sleepUntil(20 * time.Second)
				s.reload("job: {pool: other, " + when + "}")
				sleepUntil(90 * time.Second)
				job.startedAt(t, want)
				job.wasDueAt(t, "10s "+strings.Fields(want)[1])
				testkit.Equal(t, "skips", s.state("job").Skipped, 0)
			})
		})
	}
}

func TestARunThatWaitsForRoomDoesNotBlockItsScheduleOnADurablePool(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &scriptedStore{}
		s := newService(t, "main: {durable: true}, memory: {paused: true}", "job: {pool: memory, fixedRate: 10s}")
		testkit.NoError(t, store.attach(s.pools))
		s.start(jobs{"job": (&probe{}).run})
		sleepUntil(5 * time.Second)
		s.reload("job: {fixedRate: 10s}")
		sleepUntil(25 * time.Second)
		store.has(t, "10s 20s")
		testkit.Equal(t, "skips", s.state("job").Skipped, 1)
	})
}

func TestAScheduleThatLeavesADurablePoolGoesOnAfterItsStoredRun(t *testing.T) {
	for name, test := range map[string]struct {
		reloads []string
		want    string
	}{
		"to a fixed delay":  {[]string{"job: {pool: memory, fixedDelay: 10s}"}, "0s 35s"},
		"removed, restored": {[]string{"", "job: {pool: memory, fixedRate: 10s}"}, "0s 31s"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				store, job := &scriptedStore{}, &probe{takes: 25 * time.Second}
				s := startShared(t, store, "fixedRate: 1h", job.run)
				go func() { _ = store.handler.Run(t.Context(), midnight) }()
				sleepUntil(time.Second)
				for _, schedules := range test.reloads {
					s.reload(schedules)
				}
				sleepUntil(40 * time.Second)
				job.startedAt(t, test.want)
			})
		})
	}
}

func TestAFiringLeftInTheStoreWaitsForTheRunInMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, job := &scriptedStore{}, &probe{takes: 5 * time.Second}
		s := startShared(t, store, "fixedRate: 1h", job.run)
		s.reload("job: {pool: memory, fixedRate: 1m}")
		sleepUntil(61 * time.Second)
		testkit.NoError(t, store.handler.Run(t.Context(), midnight))
		job.startedAt(t, "1m 1m5s")
	})
}

package durable_test

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/poolhouse/poolhouse/durable"
	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/storage"
	"github.com/poolhouse/poolhouse/internal/storetest"
	"github.com/poolhouse/poolhouse/internal/testkit"
)

func TestAnOpenBreakerLeavesTasksInTheStoreAndTriesEachInTurn(t *testing.T) {
	storetest.OnEach(t, func(t *testing.T, db storetest.Database) {
		const count, trials = 12, 16
		var ran seen[int]
		var up atomic.Bool
		s := start(t, db, "max: 1, retry: {attempts: 4, backoff: 1ms}, breaker: {minimum: 2, wait: 50ms, maxWait: 50ms}",
			mail.Handle(func(ctx context.Context, n int) error {
				if _ = ran.handle(ctx, n); len(ran.all()) > 2+trials {
					up.Store(true)
					return nil
				}
				return errors.New("503")
			}))
		s.email().Pause()
		s.send(count)
		s.email().Resume()
		s.awaitLog("breaker opened")
		if stats := s.email().Stats(); !up.Load() && stats.Queued+stats.Active > 1 {
			t.Errorf("an open breaker's pool has %+v", stats)
		}
		awaitStored(t, db.Open(t), count, storage.Finished)
		s.awaitLog("breaker closed")
		s.expectNoLoss()

		// The two that opened it have used an attempt, so their trials come last.
		firstRound := slices.Clone(ran.all()[2 : 2+count])
		if slices.Sort(firstRound[:count-2]); !slices.Equal(firstRound, []int{3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 1, 2}) {
			t.Errorf("the tasks ran in the order %v", ran.all())
		}
	})
}

func TestABadClosureDoesNotTakeEveryTrialFromTheStoredTasks(t *testing.T) {
	storetest.OnEach(t, func(t *testing.T, db storetest.Database) {
		var ran seen[int]
		s := start(t, db, "retry: {attempts: 1000, backoff: 1ms, multiplier: 1}, breaker: {minimum: 1, wait: 300ms, maxWait: 300ms}", mail.Handle(ran.handle))
		testkit.NoError(t, s.email().Execute(s.ctx, func(context.Context) error {
			if len(ran.all()) == 0 {
				return errors.New("bad")
			}
			return nil
		}))
		s.awaitLog("breaker opened")
		s.send(3)
		ran.await(t, 3)
	})
}

func TestOneReplicasBreakerLeavesTheWorkToAnother(t *testing.T) {
	storetest.OnEach(t, func(t *testing.T, db storetest.Database) {
		const settings = "max: 1, retry: {attempts: 2, backoff: 1ms}, breaker: {minimum: 1, wait: 1h}"
		var cutOff, ran seen[int]
		s := start(t, db, settings, mail.Handle(func(ctx context.Context, n int) error {
			return errors.Join(cutOff.handle(ctx, n), errors.New("no route"))
		}))
		s.send(10)
		s.awaitLog("breaker opened")
		start(t, db, settings, mail.Handle(ran.handle))
		ran.await(t, 10)
		testkit.Equal(t, "runs on the replica that is cut off", len(cutOff.all()), 1)
	})
}

func TestAnAdaptiveReplicaFetchesOnlyWhatItMayStart(t *testing.T) {
	storetest.OnEach(t, func(t *testing.T, db storetest.Database) {
		gate := newGate()
		s := start(t, db, "max: 100, growth: adaptive", mail.Handle(gate.handle))
		s.send(60)
		gate.started.await(t, 1)
		time.Sleep(aFewPolls)
		if running := len(stored(t, db.Open(t), storage.Running)); running > s.email().Stats().Limit {
			t.Errorf("%d tasks are claimed, under a limit of %d", running, s.email().Stats().Limit)
		}
		gate.open()
		awaitStored(t, db.Open(t), 60, storage.Finished)
		if limit := s.email().Stats().Limit; limit < 6 {
			t.Errorf("the limit is still %d", limit)
		}
	})
}

func TestASnoozeKeepsItsAttemptAndKeyThroughARestart(t *testing.T) {
	storetest.OnEach(t, func(t *testing.T, db storetest.Database) {
		var ran seen[[2]int]
		handler := mail.Handle(func(ctx context.Context, n int) error {
			if ran.add([2]int{n, executor.Attempt(ctx)}); len(ran.all()) == 1 {
				return executor.Snooze(time.Hour)
			}
			return nil
		})
		s := start(t, db, "max: 4", handler)
		s.send(2, durable.Key("report"))
		snoozing := awaitStored(t, db.Open(t), 1, storage.Delayed)[0]
		if snoozing.LastError != "" || time.Until(snoozing.Due) < 50*time.Minute {
			t.Errorf("got %+v", snoozing)
		}
		s.stop()
		s.expectNoLoss()

		s = start(t, db, "max: 4", handler)
		time.Sleep(aFewPolls)
		testkit.Equal(t, "runs before it is due", len(ran.all()), 1)
		testkit.NoError(t, durable.Rerun(s.ctx, durable.ID(snoozing.ID)))
		if got := ran.await(t, 3); !slices.Equal(got, [][2]int{{1, 1}, {1, 1}, {2, 1}}) {
			t.Errorf("got the tasks and attempts %v", got)
		}
	})
}

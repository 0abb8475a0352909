package durable_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/poolhouse/poolhouse/async"
	"github.com/poolhouse/poolhouse/durable"
	"github.com/poolhouse/poolhouse/internal/storage"
	"github.com/poolhouse/poolhouse/internal/storetest"
	"github.com/poolhouse/poolhouse/internal/testkit"
)

// These tests check that a rate is not exceeded. That it is reached is for the benchmark.

func TestABurstIsSpentOnceByReplicasRestartsAndClosures(t *testing.T) {
	storetest.OnEach(t, func(t *testing.T, db storetest.Database) {
		const settings = "max: 8, rateLimit: 1/h, rateBurst: 5, waitForTasksToCompleteOnShutdown: false"
		var ran seen[int]
		web := start(t, db, settings)
		testkit.NoError(t, async.RunContext(web.ctx, "email", func(ctx context.Context) error { return ran.handle(ctx, 0) }))
		ran.await(t, 1)
		first := start(t, db, settings, mail.Handle(ran.handle))
		web.send(1)
		ran.await(t, 2)
		start(t, db, settings, mail.Handle(ran.handle))
		web.send(9)
		ran.await(t, 5)

		first.stop()
		restarted := start(t, db, settings, mail.Handle(ran.handle))
		await(t, "the rate to be blamed", func() bool { return restarted.snapshot().Pools[0].RateLimited })
		testkit.Equal(t, "runs", len(ran.all()), 5)
		awaitStored(t, db.Open(t), 6, storage.Due)

		testkit.NoError(t, restarted.pools.Apply(parse(t, emailPool(db, "max: 8, rateLimit: 100/s"))))
		ran.await(t, 11)
	})
}

func TestThreeReplicasKeepToOneRate(t *testing.T) {
	storetest.OnEach(t, func(t *testing.T, db storetest.Database) {
		const count, interval = 30, 50 * time.Millisecond
		var ran seen[int]
		var replicas []*service
		for range 3 {
			replicas = append(replicas, start(t, db, "max: 8, rateLimit: 20/s", mail.Handle(ran.handle)))
		}
		began := time.Now()
		for _, s := range replicas {
			s.send(count / 3)
		}
		ran.await(t, count)
		if took := time.Since(began); took < (count-2)*interval {
			t.Errorf("%d tasks took only %v", count, took)
		}
	})
}

func TestClosuresGoAheadOfAStoredBacklog(t *testing.T) {
	storetest.OnEach(t, func(t *testing.T, db storetest.Database) {
		var mails, closures seen[int]
		web := start(t, db, "max: 8, rateLimit: 5/s")
		web.send(40)
		start(t, db, "max: 8, rateLimit: 5/s", mail.Handle(mails.handle))
		before := len(mails.await(t, 1))
		for range 10 {
			testkit.NoError(t, async.RunContext(web.ctx, "email", func(ctx context.Context) error { return closures.handle(ctx, len(mails.all())) }))
		}
		if between := closures.await(t, 10)[9] - before; between > 6 {
			t.Errorf("%d stored tasks started while the closures waited", between)
		}
	})
}

func TestClosuresKeepToTheRateAloneWhileTheStoreIsLocked(t *testing.T) {
	t.Parallel()
	var starts seen[time.Time]
	db := storetest.SQLite(t)
	s := start(t, db, "max: 8, rateLimit: 10/s")
	tx, err := db.SQL(t).BeginTx(t.Context(), nil)
	testkit.NoError(t, err)
	began := time.Now()
	for range 5 {
		testkit.NoError(t, async.RunContext(s.ctx, "email", func(ctx context.Context) error { return starts.handle(ctx, time.Now()) }))
	}
	testkit.Equal(t, "spaced out", starts.await(t, 5)[4].Sub(began) >= 400*time.Millisecond, true)
	testkit.NoError(t, tx.Rollback())
}

func TestPauseIsApartFromTheProcesssOwn(t *testing.T) {
	inEveryMode(t, func(t *testing.T, yaml func(string) string) {
		var ran seen[int]
		s := newService(t, yaml("pools: {email: {}}")).start(mail.Handle(ran.handle))
		testkit.Mentions(t, durable.Pause(s.ctx, "emial"), "cannot pause", "the pools are email")
		s.email().Pause()
		for range 2 {
			testkit.NoError(t, durable.Pause(s.ctx, "email"))
		}
		s.send(1)
		s.email().Resume()
		expectStarted(t, &ran)
		testkit.Equal(t, "paused", s.snapshot().Pools[0].Paused(), true)

		s.email().Pause()
		testkit.NoError(t, durable.Resume(s.ctx, "email"))
		expectStarted(t, &ran)
		s.email().Resume()
		ran.await(t, 1)
	})
}

func TestPauseHoldsOnEveryReplicaAndAfterARestart(t *testing.T) {
	storetest.OnEach(t, func(t *testing.T, db storetest.Database) {
		g := newGate()
		web, worker := start(t, db, "max: 2"), start(t, db, "max: 2", mail.Handle(g.handle))
		web.run(1)
		g.started.await(t, 1)
		testkit.NoError(t, durable.Pause(web.ctx, "email"))
		web.run(2)
		await(t, "the worker to know", func() bool { return worker.snapshot().Pools[0].PausedForAll })
		g.open()
		worker.stop()

		worker = start(t, db, "max: 2", mail.Handle(g.handle))
		testkit.NoError(t, async.RunContext(worker.ctx, "email", func(ctx context.Context) error { return g.handle(ctx, 0) }))
		expectStarted(t, &g.started, 0, 1)
		worker.awaitLog("paused for all replicas")
		testkit.NoError(t, durable.Resume(web.ctx, "email"))
		testkit.Equal(t, "started", fmt.Sprint(g.started.await(t, 3), g.cancelled.all()), "[1 0 2] []")
	})
}

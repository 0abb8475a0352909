package durable_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"go.uber.org/fx"

	"github.com/poolhouse/poolhouse/durable"
	"github.com/poolhouse/poolhouse/durable/internal/replica"
	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/extension"
	"github.com/poolhouse/poolhouse/internal/storage"
	"github.com/poolhouse/poolhouse/internal/storetest"
	"github.com/poolhouse/poolhouse/internal/testkit"
	"github.com/poolhouse/poolhouse/schedule"
)

func withDigest(db storetest.Database, pool, when string) string {
	return db.YAML(fmt.Sprintf("pools: {email: {durable: true, %s}}, schedules: {digest: {pool: email, %s}}", pool, when))
}

func startScheduled(t *testing.T, yaml string, job executor.Task) (*service, *schedule.Scheduler) {
	t.Helper()
	s := newService(t, yaml).start()
	scheduler, err := schedule.Start(s.pools, map[string]executor.Task{"digest": job})
	testkit.NoError(t, err)
	return s, scheduler
}

// recordDue returns a job that records what each run is for.
func recordDue(dues *seen[time.Time]) executor.Task {
	return func(ctx context.Context) error { return dues.handle(ctx, schedule.Due(ctx)) }
}

func TestScheduleFiresOnceForAllReplicasThroughARestart(t *testing.T) {
	storetest.OnEach(t, func(t *testing.T, db storetest.Database) {
		const period = 300 * time.Millisecond
		var dues seen[time.Time]
		yaml := withDigest(db, "max: 2", "fixedRate: 300ms")
		first, _ := startScheduled(t, yaml, recordDue(&dues))
		startScheduled(t, yaml, recordDue(&dues))
		idle, _ := startScheduled(t, withDigest(db, "paused: true", "fixedRate: 300ms"), recordDue(&dues))
		dues.await(t, 3)
		first.stop()
		startScheduled(t, yaml, recordDue(&dues))

		all := dues.await(t, 6)
		for _, due := range all {
			testkit.Equal(t, "offset from the epoch's beat", time.Duration(due.UnixNano())%period, 0)
		}
		slices.SortFunc(all, time.Time.Compare)
		testkit.Equal(t, "distinct firings", len(slices.CompactFunc(slices.Clone(all), time.Time.Equal)), len(all))
		await(t, "another replica's success to show", func() bool { return !idle.snapshot().Schedules[0].LastSuccess.IsZero() })
	})
}

func TestFiringIsSkippedWhileTheLastRunIsUnfinishedOnAnyReplica(t *testing.T) {
	storetest.OnEach(t, func(t *testing.T, db storetest.Database) {
		g, yaml := newGate(), withDigest(db, "max: 2", "fixedRate: 100ms")
		job := func(ctx context.Context) error { return g.handle(ctx, 0) }
		startScheduled(t, yaml, job)
		g.started.await(t, 1)
		other, scheduler := startScheduled(t, yaml, job)
		await(t, "skips", func() bool { return other.snapshot().Schedules[0].Skipped >= 3 })
		testkit.Equal(t, "RunNow is refused", errors.Is(scheduler.RunNow("digest"), schedule.ErrUnderWay), true)
		testkit.Equal(t, "runs", len(g.started.all()), 1)
		g.open()
		g.started.await(t, 2)
	})
}

func TestMissedCronFiringIsMadeUpOnce(t *testing.T) {
	storetest.OnEach(t, func(t *testing.T, db storetest.Database) {
		missed := time.Now().UTC().Add(-10 * time.Minute).Truncate(time.Minute)
		cron := fmt.Sprintf(`cron: "0 %d %d * * *", zone: UTC`, missed.Minute(), missed.Hour())
		var dues seen[time.Time]
		store := db.Open(t)
		expectNothing := func(when string) {
			s, _ := startScheduled(t, withDigest(db, "max: 1", when), recordDue(&dues))
			await(t, "the store to know the schedule", func() bool { return db.Count(t, "poolhouse_schedule") == 1 })
			time.Sleep(aFewPolls)
			s.stop()
			testkit.Equal(t, "runs with "+when, len(stored(t, store)), 0)
		}
		expectNothing(cron) // the schedule is new
		db.Exec(t, fmt.Sprint(`UPDATE {schema}poolhouse_schedule SET first_seen_ns = `, missed.AddDate(0, 0, -3).UnixNano()))
		expectNothing(cron + ", catchUp: none")
		expectNothing(cron + ", catchUp: 5m")

		for range 3 {
			startScheduled(t, withDigest(db, "max: 1", cron), recordDue(&dues))
		}
		testkit.Equal(t, "due", dues.await(t, 1)[0].Unix(), missed.Unix())
		time.Sleep(aFewPolls)
		testkit.Equal(t, "runs", len(dues.all()), 1)
	})
}

func TestFiringIsRetriedAsAnyStoredTaskAndCountedOnce(t *testing.T) {
	storetest.OnEach(t, func(t *testing.T, db storetest.Database) {
		s, scheduler := startScheduled(t, withDigest(db, "retry: {attempts: 2, backoff: 10ms}", `cron: "0 0 0 29 2 *"`),
			func(ctx context.Context) error { return fmt.Errorf("attempt %d", executor.Attempt(ctx)) })
		testkit.NoError(t, scheduler.RunNow("digest"))
		await(t, "the failure", func() bool { return s.snapshot().Schedules[0].Failed == 1 })
		testkit.Mentions(t, errors.New(s.snapshot().Schedules[0].LastError), "attempt 2")
		run := stored(t, db.Open(t), storage.Failed)[0]
		testkit.Equal(t, "stored run", fmt.Sprint(run.Name, run.Schedule, run.Attempts), "digesttrue 2")
	})
}

func TestInFxAFiringThatOutlastsTheDrainGoesBackWhicheverModuleIsFirst(t *testing.T) {
	storetest.OnEach(t, func(t *testing.T, db storetest.Database) {
		modules := []fx.Option{durable.Module(storetest.Drivers()...), schedule.Module()}
		for range 2 {
			g := newGate()
			app := newApp(t, withDigest(db, "awaitTermination: 100ms", "fixedRate: 100ms"), fx.Options(modules...),
				schedule.Job("digest", func(fx.Lifecycle) executor.Task {
					return func(ctx context.Context) error { return g.handle(ctx, 0) }
				}))
			testkit.NoError(t, app.Start(replica.WithTiming(t.Context(), timing)))
			g.started.await(t, 1)
			testkit.NoError(t, app.Stop(t.Context()))
			runs := stored(t, db.Open(t))
			testkit.Equal(t, "runs, state and attempts", fmt.Sprint(len(runs), " ", runs[0].State, " ", runs[0].Attempts), "1 due 0")
			slices.Reverse(modules)
		}
	})
}

func TestRunThatADeployLeftInAnotherPoolDoesNotStopItsSchedule(t *testing.T) {
	storetest.OnEach(t, func(t *testing.T, db storetest.Database) {
		store, left := db.Open(t), time.Now().Add(-time.Minute).Truncate(time.Second)
		_, err := store.InsertFirings(t.Context(), []extension.Firing{{Pool: "former", Schedule: "digest", Due: left}})
		testkit.NoError(t, err)

		var dues seen[time.Time]
		startScheduled(t, withDigest(db, "max: 1", "fixedRate: 100ms"), recordDue(&dues))
		testkit.Equal(t, "the first run is the one that was left", dues.await(t, 2)[0].Unix(), left.Unix())
		runs := stored(t, store)
		testkit.Equal(t, "its pool", runs[len(runs)-1].Pool, "email")
	})
}

package durable_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/poolhouse/poolhouse/durable"
	"github.com/poolhouse/poolhouse/durable/internal/replica"
	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/extension"
	"github.com/poolhouse/poolhouse/internal/pgtest"
	"github.com/poolhouse/poolhouse/internal/storage"
	"github.com/poolhouse/poolhouse/internal/storetest"
	"github.com/poolhouse/poolhouse/internal/testkit"
	"github.com/poolhouse/poolhouse/schedule"
)

// These tests put a pooler, a failover or a bad network between a replica and PostgreSQL.

// withRealTimeOuts has queries and heartbeats give up as soon as they do in a service.
func (s *service) withRealTimeOuts() *service {
	s.ctx = replica.WithTiming(s.ctx, replica.TimingOf(context.Background()))
	return s
}

func relayed(t *testing.T, db storetest.Database) (storetest.Database, *pgtest.Relay) {
	relay := pgtest.NewRelay(t, db.URL)
	return db.Via(relay.Address), relay
}

func TestPoolerWithOneConnectionIsEnoughAndGetsItBackUnchanged(t *testing.T) {
	t.Parallel()
	server := pgtest.New(t, "fsync=off", "synchronous_commit=off", "default_transaction_isolation=serializable", "DateStyle='SQL, DMY'")
	pooler, err := server.StartPooler(1)
	pgtest.Require(t, err)
	db := storetest.Database{URL: server.URL(), Schema: "poolhouse"}.Via(pooler)
	session := func() (state string) {
		testkit.NoError(t, db.SQL(t).QueryRowContext(t.Context(), `SELECT concat(pg_backend_pid(), 
			(SELECT string_agg(name || setting, ' ') FROM pg_settings WHERE name NOT LIKE 'plpgsql.%'),
			(SELECT count(*) FROM pg_prepared_statements), (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'))`).Scan(&state))
		return state
	}
	before := session()
	var ran seen[int]
	start(t, db, "max: 4", mail.Handle(ran.handle)).send(20)
	awaitStored(t, db.Open(t), 20, storage.Finished)
	testkit.Equal(t, "the connection is as it was", session() == before, true)
}

func TestStoredTaskSurvivesACrashOfAServerThatCommitsAsynchronously(t *testing.T) {
	t.Parallel()
	server := pgtest.New(t, "fsync=off", "synchronous_commit=off", "wal_writer_delay=10s")
	db := storetest.Database{URL: server.URL(), Schema: "poolhouse"}
	db.Open(t)
	testkit.NoError(t, server.Restart())
	store := db.Connect(t)
	for range 20 {
		testkit.NoError(t, storetest.Insert(t.Context(), store, storage.Task{Pool: "email", Name: "mail", Args: []byte("1")}))
	}
	testkit.NoError(t, server.Restart())
	testkit.Equal(t, "tasks", db.Count(t, "river_job"), 20)
}

func TestConnectionsFromAReadOnlySpellAreReplaced(t *testing.T) {
	for name, connect := range map[string]func(*testing.T) storetest.Database{"postgres": storetest.Postgres, "pgbouncer": storetest.Pooled} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			admin := connect(t)
			db := admin.OwnDatabase(t, "")
			var ran seen[int]
			s := start(t, db, "max: 2", mail.Handle(ran.handle))
			admin.Exec(t, `ALTER DATABASE `+db.Schema+` SET default_transaction_read_only = on`)
			admin.Exec(t, `SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '`+db.Schema+`'`)
			await(t, "a refusal", func() bool { return strings.Contains(fmt.Sprint(mail.Run(s.ctx, 0)), "read-only") })
			time.Sleep(2 * timing.Beat) // for every loop to connect again
			admin.Exec(t, `ALTER DATABASE `+db.Schema+` RESET default_transaction_read_only`)
			s.send(10)
			ran.await(t, 10)
		})
	}
}

func TestSecondHostIsUsedWhenTheFirstNeverAnswers(t *testing.T) {
	t.Parallel()
	db := storetest.Postgres(t)
	_, hung := relayed(t, db)
	_, sound := relayed(t, db)
	hung.Hangs.Store(true)
	var ran seen[int]
	s := newService(t, emailPool(db.Via(hung.Address+","+sound.Address), "max: 8")).start(mail.Handle(ran.handle))
	var runs sync.WaitGroup
	for n := range 8 {
		runs.Go(func() {
			if err := mail.Run(s.ctx, n); err != nil {
				t.Error(err)
			}
		})
	}
	runs.Wait()
	ran.await(t, 8)
	testkit.Equal(t, "connections to the first host", hung.Connections.Load(), 1)
}

func TestFetchingResumesWhenTheOpenConnectionsGoSilent(t *testing.T) {
	t.Parallel()
	db := storetest.Postgres(t)
	far, relay := relayed(t, db)
	var ran seen[int]
	s := newService(t, emailPool(far, "max: 8")).withRealTimeOuts().start(mail.Handle(ran.handle))
	s.send(20)
	awaitStored(t, db.Open(t), 20, storage.Finished)
	relay.Silence()
	start(t, db, "max: 1").send(1)
	awaitStored(t, db.Open(t), 21, storage.Finished)
	testkit.NoError(t, mail.Run(s.ctx, 1))
}

func TestCutInTheNetworkIsNoCrash(t *testing.T) {
	t.Parallel()
	db, g := storetest.Postgres(t), newGate()
	far, relay := relayed(t, db)
	store := db.Open(t)
	newService(t, emailPool(far, "max: 1")).withRealTimeOuts().start(mail.Handle(g.handle)).send(1)
	g.started.await(t, 1)
	newService(t, emailPool(db, "max: 1")).withRealTimeOuts().start()
	relay.Hangs.Store(true)
	relay.Silence()
	testkit.Equal(t, "crashes during the cut", awaitStored(t, store, 1, storage.Due)[0].Crashes, 1)

	relay.Hangs.Store(false)
	g.started.await(t, 2)
	g.open()
	testkit.Equal(t, "attempts", awaitStored(t, store, 1, storage.Finished)[0].Attempts, 1)
	await(t, "the crash to be taken back", func() bool { return stored(t, store)[0].Crashes == 0 })
}

func TestReplicaThatStallsWhileItSendsFiringsHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	db := storetest.Postgres(t)
	store := db.Open(t)
	for bytes := int64(10_000); bytes < 70_000; bytes += 20_000 { // the list has about 20,000
		firings, due := make([]extension.Firing, 70), time.Now()
		for i := range firings {
			firings[i] = extension.Firing{Pool: "email", Schedule: fmt.Sprint(i), Due: due}
		}
		far, relay := relayed(t, db)
		relay.StallAfter.Store(bytes)
		stalled := far.Connect(t)
		var sending sync.WaitGroup
		t.Cleanup(sending.Wait)
		sending.Go(func() { _, _ = stalled.InsertFirings(t.Context(), firings) })
		time.Sleep(aFewPolls)

		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		_, err := store.InsertFirings(ctx, firings)
		cancel()
		testkit.NoError(t, err)
	}
}

func TestLargeTasksAndThoseBehindThemRunOverASlowLink(t *testing.T) {
	t.Parallel()
	db, letter := storetest.Postgres(t), durable.Define[string]("email", "letter")
	web := start(t, db, "max: 1")
	for range 16 {
		testkit.NoError(t, letter.Run(web.ctx, strings.Repeat("x", 1_000_000)))
	}
	web.send(5)
	far, relay := relayed(t, db)
	relay.BytesPerSecond.Store(1_000_000)
	var sizes seen[int]
	newService(t, emailPool(far, "max: 16")).withRealTimeOuts().start(mail.Handle(sizes.handle),
		letter.Handle(func(ctx context.Context, text string) error { return sizes.handle(ctx, len(text)) }))
	testkit.Equal(t, "the largest", slices.Max(sizes.await(t, 21)), 1_000_000)
}

func TestIdlePoolsAndSchedulesShareAFewStatements(t *testing.T) {
	t.Parallel()
	server := pgtest.New(t, "fsync=off", "shared_preload_libraries=pg_stat_statements")
	db := storetest.Database{URL: server.URL(), Schema: "poolhouse"}
	db.Exec(t, `CREATE EXTENSION pg_stat_statements`)
	var pools, schedules []string
	var handlers []durable.Handler
	var ran seen[int]
	jobs := map[string]executor.Task{}
	for i := range 150 {
		pool := fmt.Sprint("pool", i)
		pools, handlers = append(pools, pool+": {}"), append(handlers, durable.Define[int](pool, "mail").Handle(ran.handle))
		if i < 70 {
			schedules, jobs[pool] = append(schedules, pool+`: {cron: "0 0 0 29 2 *", pool: `+pool+`}`), recordDue(new(seen[time.Time]))
		}
	}
	yaml := db.YAML(fmt.Sprintf("defaults: {durable: true}, pools: {%s}, schedules: {%s}", strings.Join(pools, ", "), strings.Join(schedules, ", ")))
	web := newService(t, yaml).start()
	for i := range 150 {
		testkit.NoError(t, durable.Define[int](fmt.Sprint("pool", i), "mail").Run(web.ctx, 0, durable.After(time.Hour)))
	}
	s := newService(t, yaml).withRealTimeOuts().start(handlers...)
	_, err := schedule.Start(s.pools, jobs)
	testkit.NoError(t, errors.Join(err, durable.Define[int]("pool149", "mail").Run(web.ctx, 1)))
	ran.await(t, 1)
	web.stop()

	// A slow machine makes fewer statements, so only the first fetches can spoil a count.
	var perSecond float64
	await(t, "fewer than 50 statements a second", func() bool {
		db.Exec(t, `SELECT pg_stat_statements_reset()`)
		time.Sleep(4 * time.Second)
		testkit.NoError(t, db.SQL(t).QueryRowContext(t.Context(), `SELECT sum(calls) / 4 FROM pg_stat_statements`).Scan(&perSecond))
		return perSecond < 50
	})
	t.Log(perSecond, "statements a second")
}

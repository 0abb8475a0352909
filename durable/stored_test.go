package durable_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/poolhouse/poolhouse/async"
	"github.com/poolhouse/poolhouse/durable"
	"github.com/poolhouse/poolhouse/durable/postgres"
	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/storage"
	"github.com/poolhouse/poolhouse/internal/storetest"
	"github.com/poolhouse/poolhouse/internal/testkit"
	"github.com/poolhouse/poolhouse/registry"
)

func TestBacklogIsNeverRefusedAndRunsInOrderOnAnotherReplica(t *testing.T) {
	storetest.OnEach(t, func(t *testing.T, db storetest.Database) {
		const tight = "max: 1, queueCapacity: 1, queueTimeout: 1ms, policy: discard"
		sender := start(t, db, tight)
		sender.send(20)
		sender.stop()

		var ran seen[int]
		worker := start(t, db, tight, mail.Handle(ran.handle))
		awaitStored(t, db.Open(t), 20, storage.Finished)
		testkit.Equal(t, "each once, in order", len(ran.all()) == 20 && slices.IsSorted(ran.all()), true)
		worker.expectNoLoss()
	})
}

func TestReplicasTakeOnlyWhatTheyCanStart(t *testing.T) {
	storetest.OnEach(t, func(t *testing.T, db storetest.Database) {
		store, a, b := db.Open(t), newGate(), newGate()
		start(t, db, "core: 1, max: 3, growth: queue-first", mail.Handle(a.handle)).send(20)
		a.started.await(t, 3)
		start(t, db, "max: 2", mail.Handle(b.handle))
		b.started.await(t, 2)
		time.Sleep(aFewPolls)
		testkit.Equal(t, "claimed", len(stored(t, store, storage.Running)), 5)

		a.open()
		b.open()
		awaitStored(t, store, 20, storage.Finished)
		testkit.Equal(t, "runs", len(a.started.all())+len(b.started.all()), 20)
	})
}

func TestReloadResizesThePool(t *testing.T) {
	storetest.OnEach(t, func(t *testing.T, db storetest.Database) {
		store, started, finish := db.Open(t), new(seen[int]), make(chan struct{})
		s := start(t, db, "max: 1", mail.Handle(func(_ context.Context, n int) error { started.add(n); <-finish; return nil }))
		defer close(finish)
		s.send(10)
		started.await(t, 1)
		testkit.NoError(t, s.pools.Apply(parse(t, emailPool(db, "max: 4"))))
		started.await(t, 4)

		testkit.NoError(t, s.pools.Apply(parse(t, emailPool(db, "max: 2"))))
		finish <- struct{}{}
		finish <- struct{}{}
		awaitStored(t, store, 2, storage.Finished)
		time.Sleep(aFewPolls)
		testkit.Equal(t, "claimed", len(stored(t, store, storage.Running)), 2)
		testkit.Equal(t, "started", len(started.all()), 4)
	})
}

func TestPausedReplicaLeavesTasksToTheOthers(t *testing.T) {
	storetest.OnEach(t, func(t *testing.T, db storetest.Database) {
		var here, there seen[int]
		store, s := db.Open(t), start(t, db, "paused: true", mail.Handle(here.handle))
		s.send(3)
		time.Sleep(aFewPolls)
		testkit.Equal(t, "due", len(stored(t, store, storage.Due)), 3)
		testkit.NoError(t, s.pools.Apply(parse(t, emailPool(db, "paused: false"))))
		here.await(t, 3)

		s.email().Pause()
		s.send(3)
		start(t, db, "max: 1", mail.Handle(there.handle))
		there.await(t, 3)
		testkit.Equal(t, "run while paused", len(here.all()), 3)
	})
}

func TestRateLimitedReplicaHoldsNothingThatItCannotStartSoon(t *testing.T) {
	storetest.OnEach(t, func(t *testing.T, db storetest.Database) {
		var ran seen[int]
		store, s := db.Open(t), start(t, db, "max: 16, rateLimit: 1/m, rateBurst: 2", mail.Handle(ran.handle))
		s.send(10)
		awaitStored(t, store, 2, storage.Finished)
		time.Sleep(aFewPolls)
		testkit.Equal(t, "due", len(stored(t, store, storage.Due)), 8)

		began := time.Now()
		testkit.NoError(t, s.pools.Apply(parse(t, emailPool(db, "max: 16, rateLimit: 20/s"))))
		ran.await(t, 10)
		testkit.Equal(t, "eight starts took seven turns", time.Since(began) >= 7*50*time.Millisecond, true)
	})
}

func TestClosuresShareADurablePoolAndStayInMemory(t *testing.T) {
	storetest.OnEach(t, func(t *testing.T, db storetest.Database) {
		var ran seen[int]
		g, store, s := newGate(), db.Open(t), start(t, db, "max: 1", mail.Handle(ran.handle))
		testkit.NoError(t, async.RunContext(s.ctx, "email", func(ctx context.Context) error { return g.handle(ctx, 0) }))
		s.awaitLog("will not survive a crash")
		time.Sleep(aFewPolls)
		s.send(1)
		time.Sleep(aFewPolls)
		testkit.Equal(t, "left to others while a closure has the worker", len(stored(t, store, storage.Due)), 1)

		// A queue of closures that never runs dry does not keep it out.
		var again func(context.Context) error
		again = func(ctx context.Context) error {
			if time.Sleep(time.Millisecond); len(ran.all()) > 0 {
				return nil
			}
			return async.RunContext(ctx, "email", again)
		}
		testkit.NoError(t, async.RunContext(s.ctx, "email", again))
		g.open()
		ran.await(t, 1)
		testkit.Equal(t, "stored", len(stored(t, store)), 1)
	})
}

func TestWaitForARetrySurvivesARestartAndTheLastErrorIsKept(t *testing.T) {
	storetest.OnEach(t, func(t *testing.T, db storetest.Database) {
		var starts seen[time.Time]
		handler := mail.Handle(func(ctx context.Context, _ int) error {
			starts.add(time.Now())
			return executor.RetryAfter(fmt.Errorf("attempt %d failed", executor.Attempt(ctx)), time.Second)
		})
		store, first := db.Open(t), start(t, db, "retry: 2", handler)
		first.send(1)
		starts.await(t, 1)
		first.stop()
		first.expectNoLoss()

		start(t, db, "retry: 2", handler)
		failed := awaitStored(t, store, 1, storage.Failed)[0]
		testkit.Equal(t, "attempts", failed.Attempts, 2)
		testkit.Mentions(t, errors.New(failed.LastError), "attempt 2 failed")
		testkit.Equal(t, "it waited", starts.all()[1].Sub(starts.all()[0]) >= time.Second, true)
	})
}

func TestInTxStoresTheTaskWithTheTransactionOrNotAtAll(t *testing.T) {
	storetest.OnEach(t, func(t *testing.T, db storetest.Database) {
		var ran seen[int]
		s, app := start(t, db, "max: 1", mail.Handle(ran.handle)), db.SQL(t)
		for n, commit := range []bool{false, true} {
			tx, err := app.BeginTx(t.Context(), nil)
			testkit.NoError(t, err)
			for range 2 { // a duplicate does not spoil the transaction
				testkit.NoError(t, mail.Run(s.ctx, n, durable.InTx(tx), durable.Unique("k")))
			}
			time.Sleep(aFewPolls)
			testkit.Equal(t, "runs before the commit", len(ran.all()), 0)
			if commit {
				testkit.NoError(t, tx.Commit())
			} else {
				testkit.NoError(t, tx.Rollback())
			}
			testkit.Mentions(t, mail.Run(s.ctx, 9, durable.InTx(tx)), "open transaction")
		}
		testkit.Equal(t, "ran", fmt.Sprint(ran.await(t, 1)), "[1]")
		testkit.Equal(t, "stored", len(stored(t, db.Open(t))), 1)

		testkit.Mentions(t, mail.Run(s.ctx, 9, durable.InTx(nil)), "nil transaction")
		testkit.Mentions(t, mail.Run(s.ctx, 9, postgres.InTx(nil)), "nil transaction")
		elsewhere, err := storetest.SQLite(t).SQL(t).BeginTx(t.Context(), nil)
		testkit.NoError(t, err)
		testkit.Mentions(t, mail.Run(s.ctx, 9, durable.InTx(elsewhere)), "the store's own database")
		testkit.NoError(t, elsewhere.Rollback())

		if db.IsPostgres() {
			readOnly, err := app.BeginTx(t.Context(), &sql.TxOptions{ReadOnly: true})
			testkit.NoError(t, err)
			err = mail.Run(s.ctx, 9, durable.InTx(readOnly))
			testkit.Mentions(t, err, "read-only")
			testkit.Equal(t, "a hint", strings.Contains(err.Error(), "InTx needs"), false)
			testkit.NoError(t, readOnly.Rollback())
		}
	})
}

func TestLockedWaitingTaskHoldsUpNoOtherName(t *testing.T) {
	t.Parallel()
	db, ran := storetest.Postgres(t), new(seen[int])
	web := start(t, db, "max: 1")
	web.send(1)
	other := durable.Define[int]("email", "other")
	testkit.NoError(t, other.Run(web.ctx, 2))
	tx, err := db.SQL(t).BeginTx(t.Context(), nil)
	testkit.NoError(t, err)
	_, err = tx.ExecContext(t.Context(), "SELECT FROM "+db.Schema+".river_job WHERE id = 1 FOR UPDATE")
	testkit.NoError(t, err)

	start(t, db, "max: 1", mail.Handle(ran.handle), other.Handle(ran.handle))
	ran.await(t, 1)
	testkit.NoError(t, tx.Commit())
	testkit.Equal(t, "ran", fmt.Sprint(ran.await(t, 2)), "[2 1]")
}

func TestPgxTransactionThatLocksOneTaskHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	db, g := storetest.Postgres(t), newGate()
	store, s := db.Open(t), start(t, db, "max: 2", mail.Handle(g.handle))
	s.send(1)
	s.send(1)
	g.started.await(t, 2)

	conn, err := pgx.Connect(t.Context(), db.URL)
	testkit.NoError(t, err)
	defer conn.Close(t.Context())
	tx, err := conn.Begin(t.Context())
	testkit.NoError(t, err)
	_, err = tx.Exec(t.Context(), "SELECT FROM "+db.Schema+".river_job WHERE id = 1 FOR UPDATE")
	testkit.NoError(t, err)
	testkit.NoError(t, mail.Run(s.ctx, 3, postgres.InTx(tx)))
	testkit.Mentions(t, mail.Run(start(t, storetest.SQLite(t), "max: 1").ctx, 9, postgres.InTx(tx)), "a store on PostgreSQL")
	g.open()
	awaitStored(t, store, 1, storage.Finished)

	testkit.NoError(t, tx.Commit(t.Context()))
	awaitStored(t, store, 3, storage.Finished)
	testkit.Equal(t, "started", fmt.Sprint(g.started.all()), "[1 1 3]")
}

func TestTasksWithoutAHandlerAreLeftAloneAndWarnedOf(t *testing.T) {
	storetest.OnEach(t, func(t *testing.T, db storetest.Database) {
		var mails, faxes seen[int]
		fax := durable.Define[int]("email", "fax")
		store, old := db.Open(t), start(t, db, "max: 1", mail.Handle(mails.handle))
		testkit.NoError(t, fax.Run(old.ctx, 1))
		old.send(1)
		mails.await(t, 1)
		old.awaitLog("no live replica has their handler")
		testkit.Equal(t, "unhandled", fmt.Sprint(old.snapshot().Pools[0].Backlog.Unhandled), "[fax]")
		testkit.Equal(t, "attempts used", stored(t, store, storage.Due)[0].Attempts, 0)

		next := start(t, db, "paused: true", fax.Handle(faxes.handle))
		await(t, "the warning to end", func() bool { return old.snapshot().Pools[0].Backlog.Unhandled == nil })
		next.email().Resume()
		faxes.await(t, 1)
		testkit.Equal(t, "warnings", strings.Count(old.logText(), "no live replica"), 1)
	})
}

func TestTasksRunInOrderBehindALargeBacklogThatThisReplicaCannotHandle(t *testing.T) {
	storetest.OnEach(t, func(t *testing.T, db storetest.Database) {
		var ran seen[int]
		note := durable.Define[int]("email", "note")
		s := start(t, db, "max: 1, paused: true", mail.Handle(ran.handle), note.Handle(ran.handle))
		db.Exec(t, `WITH RECURSIVE copies(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies WHERE n < 1100)
			INSERT INTO {schema}river_job (args, queue, kind, max_attempts) SELECT '{}', 'email', 'task:fax', 1 FROM copies`)
		testkit.NoError(t, errors.Join(note.Run(s.ctx, 1), mail.Run(s.ctx, 2), mail.Run(s.ctx, 3), note.Run(s.ctx, 4)))
		await(t, "the count", func() bool { b := s.snapshot().Pools[0].Backlog; return b != nil && b.Due == 1104 })

		s.email().Resume()
		awaitStored(t, db.Open(t), 4, storage.Finished)
		testkit.Equal(t, "ran", fmt.Sprint(ran.all()), "[1 2 3 4]")
	})
}

func TestSnapshotShowsTheBacklogOfDurablePools(t *testing.T) {
	storetest.OnEach(t, func(t *testing.T, db storetest.Database) {
		s := newService(t, db.YAML("pools: {email: {durable: true}, idle: {durable: true}, plain: {}}")).
			start(mail.Handle(func(context.Context, int) error { return errors.New("no") }))
		s.send(1)
		s.failures.await(t, 1)
		s.email().Pause()
		s.send(2)
		s.send(3, durable.After(time.Hour))
		await(t, "the figures", func() bool {
			b := s.snapshot().Pools[0].Backlog
			return b != nil && b.Failed == 1 && b.Due == 2 && b.Delayed == 3 && b.OldestDue > 0
		})
		snapshot := s.snapshot()
		testkit.Equal(t, "idle", snapshot.Pools[1].Backlog.Due, 0)
		testkit.Equal(t, "plain", snapshot.Pools[2].Backlog, nil)
		testkit.Equal(t, "error", snapshot.Store.Error, "")
	})
}

func TestCancellingARunningTaskCancelsItsContext(t *testing.T) {
	storetest.OnEach(t, func(t *testing.T, db storetest.Database) {
		g := newGate()
		store, s := db.Open(t), start(t, db, "retry: 3", mail.Handle(g.handle))
		s.send(1)
		g.started.await(t, 1)
		_, err := store.Cancel(t.Context(), storage.Filter{ID: stored(t, store)[0].ID})
		testkit.NoError(t, err)
		testkit.Mentions(t, g.cancelled.await(t, 1)[0], "poolhouse tasks cancel")
		awaitStored(t, store, 1, storage.Cancelled)
		s.expectNoLoss()
	})
}

func TestPanicInADecoratorFailsTheStoredTask(t *testing.T) {
	storetest.OnEach(t, func(t *testing.T, db storetest.Database) {
		broken := executor.WithDecorator(func(context.Context, executor.TaskInfo, executor.Task) executor.Task { panic("no tenant") })
		s := newService(t, emailPool(db, "max: 1"), registry.WithPoolOptions(broken)).start(mail.Handle(new(seen[int]).handle))
		s.send(1)
		testkit.Mentions(t, errors.New(awaitStored(t, db.Open(t), 1, storage.Failed)[0].LastError), "no tenant")
		s.awaitLog("no tenant")
	})
}

func TestGoexitInADecoratorFailsOneStoredTask(t *testing.T) {
	storetest.OnEach(t, func(t *testing.T, db storetest.Database) {
		var once sync.Once
		exits := executor.WithDecorator(func(_ context.Context, _ executor.TaskInfo, next executor.Task) executor.Task {
			once.Do(runtime.Goexit)
			return next
		})
		s := newService(t, emailPool(db, "max: 1"), registry.WithPoolOptions(exits)).start(mail.Handle(new(seen[int]).handle))
		s.send(2)
		store := db.Open(t)
		testkit.Mentions(t, errors.New(awaitStored(t, store, 1, storage.Failed)[0].LastError), "Goexit")
		awaitStored(t, store, 1, storage.Finished)
	})
}

func TestNoMoreThanMaxTasksHaveRunWithoutTheStoreKnowing(t *testing.T) {
	t.Parallel()
	db, g := storetest.Postgres(t), newGate()
	s := start(t, db, "max: 3", mail.Handle(g.handle))
	s.send(20)
	g.started.await(t, 3)
	tx, err := db.SQL(t).BeginTx(t.Context(), nil)
	testkit.NoError(t, err)
	_, err = tx.ExecContext(t.Context(), `SELECT FROM `+db.Schema+`.river_job WHERE state = 'running' FOR UPDATE`)
	testkit.NoError(t, err)

	g.open()
	time.Sleep(aFewPolls)
	testkit.Equal(t, "started while no result can be written", len(g.started.all()), 3)
	testkit.NoError(t, tx.Rollback())
	awaitStored(t, db.Open(t), 20, storage.Finished)
	testkit.Equal(t, "started", len(g.started.all()), 20)
}

func TestFinalFailureIsLoggedOnceWithTheTasksID(t *testing.T) {
	storetest.OnEach(t, func(t *testing.T, db storetest.Database) {
		s := start(t, db, "max: 1, retry: 2", mail.Handle(func(_ context.Context, n int) error {
			if n == 1 {
				return nil
			}
			return executor.RetryAfter(errors.New("no such mailbox"), time.Millisecond)
		}))
		s.send(2)
		failed := awaitStored(t, db.Open(t), 1, storage.Failed)[0]
		lines := s.logs.FilterMessage("a stored task has failed for good").All()
		if len(lines) != 1 {
			t.Fatalf("got %d lines, want 1", len(lines))
		}
		testkit.Equal(t, "fields", fmt.Sprint(lines[0].ContextMap()), fmt.Sprintf("map[attempts:2 error:no such mailbox id:%d pool:email task:mail worker:email-1]", failed.ID))
	})
}

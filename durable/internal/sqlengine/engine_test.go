package sqlengine_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"sync"
	"testing"
	"time"

	"github.com/poolhouse/poolhouse/durable"
	"github.com/poolhouse/poolhouse/internal/storage"
	"github.com/poolhouse/poolhouse/internal/storetest"
	"github.com/poolhouse/poolhouse/internal/testkit"
)

// The suite in package storage covers what any engine does. These tests look at the tables.

func TestMain(m *testing.M) { storetest.Main(m) }

var (
	mail       = storage.Task{Pool: "email", Name: "mail", Args: []byte(`1`)}
	mailRoutes = []storage.Route{{Pool: "email", Name: "mail"}}
)

func claim(t *testing.T, store storage.Engine, want int) []storage.Fetched {
	t.Helper()
	tasks, err := store.Claim(t.Context(), storetest.Fetch("a#1", mailRoutes, 100))
	if err != nil || len(tasks) != want {
		t.Fatalf("got %d tasks and %v, want %d", len(tasks), err, want)
	}
	return tasks
}

func settle(t *testing.T, store storage.Engine, results ...storage.Result) {
	t.Helper()
	_, err := store.Settle(t.Context(), results)
	testkit.NoError(t, err)
}

func TestReplicasThatStartTogetherAllMigrate(t *testing.T) {
	storetest.OnEachEmpty(t, func(t *testing.T, db storetest.Database) {
		var replicas sync.WaitGroup
		for range 6 {
			store := db.Connect(t)
			replicas.Go(func() {
				if err := errors.Join(storetest.Migrate(t.Context(), store), storetest.Insert(t.Context(), store, mail)); err != nil {
					t.Error(err)
				}
			})
		}
		replicas.Wait()
		claim(t, db.Open(t), 6)
	})
}

func TestTablesOfALaterReleaseAreRefused(t *testing.T) {
	storetest.OnEach(t, func(t *testing.T, db storetest.Database) {
		store := db.Open(t)
		db.Exec(t, `INSERT INTO {schema}poolhouse_format VALUES (2)`)
		testkit.Mentions(t, storetest.Migrate(t.Context(), store), "format 2", "upgrade")
		testkit.Mentions(t, store.Check(t.Context()), "format 2")
	})
}

func TestAttemptsNeverOverflowRiversCounter(t *testing.T) {
	storetest.OnEach(t, func(t *testing.T, db storetest.Database) {
		store := db.Open(t)
		testkit.NoError(t, storetest.Insert(t.Context(), store, mail))
		db.Exec(t, `UPDATE {schema}river_job SET attempt = 32766`)
		task := claim(t, store, 1)[0]
		settle(t, store, task.RetryIn(time.Hour, errors.New("again")))
		testkit.NoError(t, store.Rerun(t.Context(), storage.Filter{ID: task.ID}))
		testkit.Equal(t, "attempt", claim(t, store, 1)[0].Attempt, 32001)
	})
}

func TestFetchReadsFewRowsEvenIfItWasPlannedOnAnEmptyTable(t *testing.T) {
	t.Parallel()
	db := storetest.Postgres(t).OwnDatabase(t, "") // where no other test's migration makes the server plan again
	db.URL += "&random_page_cost=1000"             // misleads the planner, as stale statistics can on a far larger table
	store := db.Open(t)
	db.Exec(t, `ALTER TABLE {schema}river_job SET (autovacuum_enabled = false)`)
	db.Exec(t, `VACUUM ANALYZE {schema}river_job`)
	work := func(want int) {
		_, err := store.Poll(t.Context(), []storage.Interest{{Pool: "email", Routes: mailRoutes}})
		testkit.NoError(t, err)
		results := []storage.Result{}
		for _, task := range claim(t, store, want) {
			results = append(results, task.Succeeded())
		}
		settle(t, store, results...)
	}
	work(0)
	addDue(t, db, "mail", 100)
	addDue(t, db, "fax", 10_000)
	addDue(t, db, "mail", 10_000)
	work(100)                         // from the front of the queue
	work(100)                         // by name
	testkit.NoError(t, store.Close()) // a connection reports its counts when it ends

	stats, updated, read := db.SQL(t), 0, 0
	for deadline := time.Now().Add(time.Minute); updated < 400 && time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		testkit.NoError(t, stats.QueryRowContext(t.Context(), `SELECT n_tup_upd, seq_tup_read + idx_tup_fetch
			FROM pg_stat_user_tables WHERE schemaname = $1 AND relname = 'river_job'`, db.Schema).Scan(&updated, &read))
	}
	if updated != 400 || read > 2000 {
		t.Errorf("fetching and finishing 200 tasks updated %d rows and read %d", updated, read)
	}
}

func TestAdmissionReadsFewRowsBesideALongLine(t *testing.T) {
	for name, analyse := range map[string]bool{"planned on empty tables": false, "planned on one key": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := storetest.Postgres(t).OwnDatabase(t, "")
			store, hot, unique := db.Open(t), mail, mail
			hot.Key, unique.Unique = new("hot"), new("")
			round := func() {
				testkit.NoError(t, errors.Join(storetest.Insert(t.Context(), store, hot), storetest.Insert(t.Context(), store, unique), storetest.Insert(t.Context(), store, unique)))
				storetest.Admit(t, store, "email")
				tasks := claim(t, store, 2)
				settle(t, store, tasks[0].Succeeded(), tasks[1].Succeeded())
				storetest.Admit(t, store, "email")
			}
			for _, table := range []string{"river_job", "poolhouse_line", "poolhouse_look"} {
				db.Exec(t, `ALTER TABLE {schema}`+table+` SET (autovacuum_enabled = false)`)
			}
			db.Exec(t, `VACUUM ANALYZE`)
			round()
			testkit.NoError(t, storetest.Insert(t.Context(), store, hot))
			db.Exec(t, `WITH job AS (INSERT INTO {schema}river_job (args, kind, max_attempts, queue, state, unique_key)
					SELECT args, kind, max_attempts, queue, 'pending', unique_key FROM {schema}river_job, generate_series(1, 20000) WHERE id = 1
					RETURNING id, queue, unique_key, 'ordered')
				INSERT INTO {schema}poolhouse_line (task, queue, key, mode) SELECT * FROM job`)
			if analyse {
				db.Exec(t, `ANALYZE`)
			}
			round()
			round()
			testkit.NoError(t, store.Close()) // a connection reports its counts when it ends

			stats, deleted, read := db.SQL(t), 0, 0
			for deadline := time.Now().Add(time.Minute); deleted < 9 && time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
				testkit.NoError(t, stats.QueryRowContext(t.Context(), `SELECT sum(n_tup_del) FILTER (WHERE relname = 'poolhouse_line'),
					sum(seq_tup_read) + (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes) FROM pg_stat_user_tables`).Scan(&deleted, &read))
			}
			if deleted != 9 || read > 2000 {
				t.Errorf("three rounds freed %d places and read %d rows", deleted, read)
			}
		})
	}
}

func TestAThoroughSweepFreesAllThePlacesOfDeletedTasks(t *testing.T) {
	storetest.OnEach(t, func(t *testing.T, db storetest.Database) {
		store, keyed := db.Open(t), mail
		keyed.Key = new("k")
		for range 5 {
			testkit.NoError(t, storetest.Insert(t.Context(), store, keyed))
		}
		storetest.Admit(t, store, "email")
		db.Exec(t, `DELETE FROM {schema}river_job WHERE id < 4`)
		testkit.NoError(t, store.Sweep(t.Context(), []string{"email"}, true))
		testkit.Equal(t, "looks", db.Count(t, "poolhouse_look"), 3)
		storetest.Admit(t, store, "email")
		testkit.Equal(t, "the next", claim(t, store, 1)[0].ID, 4)
	})
}

func TestALoweringWaitsForATaskThatIsComingBack(t *testing.T) {
	t.Parallel()
	db, keyed := storetest.Postgres(t), mail
	store := db.Open(t)
	keyed.Key = new("k")
	testkit.NoError(t, errors.Join(storetest.Insert(t.Context(), store, keyed), storetest.Insert(t.Context(), store, keyed)))
	_, err := store.Admit(t.Context(), storage.Admission{Pool: "email", MaxPerKey: 2})
	testkit.NoError(t, err)
	second := claim(t, store, 2)[1]

	tx, err := db.SQL(t).BeginTx(t.Context(), nil)
	testkit.NoError(t, err)
	_, err = tx.ExecContext(t.Context(), "UPDATE "+db.Schema+".river_job SET state = 'available' WHERE id = $1", second.ID)
	testkit.NoError(t, err)
	committed := make(chan error)
	time.AfterFunc(300*time.Millisecond, func() { committed <- tx.Commit() })
	_, err = store.Admit(t.Context(), storage.Admission{Pool: "email", MaxPerKey: 1, Lowered: true})
	testkit.NoError(t, errors.Join(err, <-committed))
	claim(t, store, 0)
}

// addDue stores that many due tasks of one name in the pool "email", quickly.
func addDue(t *testing.T, db storetest.Database, name string, count int) {
	db.Exec(t, fmt.Sprintf(`WITH RECURSIVE copies(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies WHERE n < %d)
		INSERT INTO {schema}river_job (args, queue, kind, max_attempts) SELECT '{}', 'email', 'task:%s', 32767 FROM copies`, count, name))
}

func TestUnhandledTaskIsFoundBehindAnyNumberOfOthers(t *testing.T) {
	storetest.OnEach(t, func(t *testing.T, db storetest.Database) {
		store := db.Open(t)
		addDue(t, db, "fax", 1500)
		testkit.NoError(t, storetest.Insert(t.Context(), store, mail))
		time.Sleep(20 * time.Millisecond)
		backlogs, err := store.Backlogs(t.Context(), nil, time.Minute, 0)
		testkit.NoError(t, err)
		testkit.Equal(t, "unhandled", fmt.Sprint(backlogs["email"].Unhandled), "[fax mail]")
	})
}

func TestMissingIndexIsRestored(t *testing.T) {
	storetest.OnEach(t, func(t *testing.T, db storetest.Database) {
		const drop = `DROP INDEX {schema}poolhouse_due` // which fails if there is none
		db.Open(t)
		db.Exec(t, drop)
		testkit.NoError(t, db.Open(t).Reindex(t.Context()))
		db.Exec(t, drop)
	})
}

func TestStartOnAStoreThatIsUpToDateWaitsForNoTransaction(t *testing.T) {
	storetest.OnEach(t, func(t *testing.T, db storetest.Database) {
		store, task := db.Open(t), mail
		tx, err := db.SQL(t).BeginTx(t.Context(), nil)
		testkit.NoError(t, err)
		task.Apply(storage.Option(durable.InTx(tx)))
		testkit.NoError(t, storetest.Insert(t.Context(), store, task))

		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		testkit.NoError(t, errors.Join(storetest.Migrate(ctx, db.Connect(t)), tx.Commit()))
		claim(t, store, 1)
	})
}

func TestSpoiltRowHoldsUpNoOther(t *testing.T) {
	storetest.OnEach(t, func(t *testing.T, db storetest.Database) {
		store, args := db.Open(t), `'{"v": '`
		if db.IsPostgres() {
			args = `'7'` // it takes only JSON
		}
		testkit.NoError(t, errors.Join(storetest.Insert(t.Context(), store, mail), storetest.Insert(t.Context(), store, mail)))
		db.Exec(t, `UPDATE {schema}river_job SET metadata = '{"crashes": "many"}', args = `+args+` WHERE id = 1`)
		tasks := claim(t, store, 2)
		testkit.Mentions(t, tasks[0].Unreadable, "cannot be read")
		testkit.Equal(t, "crashes", tasks[0].Crashes, 0)
		testkit.NoError(t, tasks[1].Unreadable)
	})
}

func members(count int, last error) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		for range count {
			if !yield([]byte("1"), nil) {
				return
			}
		}
		if last != nil {
			yield(nil, last)
		}
	}
}

func TestBatchesAndMergesLeaveNoRowsBehind(t *testing.T) {
	storetest.OnEach(t, func(t *testing.T, db storetest.Database) {
		store, replacing := db.Open(t), mail
		_, err := store.InsertBatch(t.Context(), mail, members(2500, io.ErrUnexpectedEOF))
		testkit.Equal(t, "error", err, io.ErrUnexpectedEOF)
		testkit.Equal(t, "rows of a refused batch", db.Count(t, "poolhouse_batch")+db.Count(t, "poolhouse_chunk"), 0)

		_, err = store.InsertBatch(t.Context(), mail, members(2, nil))
		testkit.NoError(t, err)
		replacing.Unique, replacing.Replace = new("u"), true
		for range 4 {
			testkit.NoError(t, storetest.Insert(t.Context(), store, replacing))
			storetest.Admit(t, store, "email")
		}
		for _, task := range claim(t, store, 3) {
			_, err = store.Settle(t.Context(), []storage.Result{task.Succeeded()})
			testkit.NoError(t, err)
		}
		// A submitter that died long ago.
		db.Exec(t, `INSERT INTO {schema}poolhouse_batch (id, follow_up, queue, kind, envelope, due, key, created_ms, ended_ms) VALUES (99, 0, '', '', '', '', '', 1, 1);
			INSERT INTO {schema}poolhouse_chunk VALUES (99, 1, '[]')`)
		time.Sleep(5 * time.Millisecond)
		_, err = store.Maintain(t.Context(), storage.Retention{Failed: 1, Finished: 1})
		testkit.NoError(t, err)
		for _, table := range []string{"river_job", "poolhouse_batch", "poolhouse_chunk", "poolhouse_member", "poolhouse_merged"} {
			testkit.Equal(t, table, db.Count(t, table), 0)
		}
	})
}

func TestOnSQLiteTheUpkeepUnpacksWhatASubmitterCouldNot(t *testing.T) {
	t.Parallel()
	db := storetest.SQLite(t)
	store := db.Open(t)
	db.Exec(t, `CREATE TRIGGER full AFTER INSERT ON river_job WHEN new.id > 1500 BEGIN SELECT raise(ABORT, 'the disk is full'); END`)
	id, err := store.InsertBatch(t.Context(), mail, members(2100, nil))
	testkit.NoError(t, err)
	_, err = store.Maintain(t.Context(), storage.Retention{})
	testkit.Mentions(t, err, "the disk is full")
	testkit.Equal(t, "tasks at first", db.Count(t, "river_job"), 1000)

	db.Exec(t, `DROP TRIGGER full`)
	for more := true; more; {
		more, err = store.Maintain(t.Context(), storage.Retention{})
		testkit.NoError(t, err)
	}
	batch, err := store.Lookup(t.Context(), id)
	testkit.NoError(t, err)
	testkit.Equal(t, "tasks, members and total", fmt.Sprint(db.Count(t, "river_job"), db.Count(t, "poolhouse_member"), batch.Progress.Total), "2100 2100 2100")
}

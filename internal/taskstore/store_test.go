package taskstore_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/poolhouse/poolhouse/internal/seam"
	"github.com/poolhouse/poolhouse/internal/taskstore"
	"github.com/poolhouse/poolhouse/internal/taskstore/storetest"
	"github.com/poolhouse/poolhouse/internal/testkit"
)

func TestMain(m *testing.M) { storetest.Main(m) }

var mail = taskstore.Task{Pool: "email", Name: "mail", Args: []byte(`1`)}

func insert(t *testing.T, store *taskstore.Store, task taskstore.Task) {
	t.Helper()
	testkit.NoError(t, store.Insert(t.Context(), task))
}

func fetch(t *testing.T, store *taskstore.Store, token string, route taskstore.Route, want int) []taskstore.Fetched {
	t.Helper()
	fetched, err := store.Fetch(t.Context(), token, route.Queue, []string{route.Kind}, 100)
	testkit.NoError(t, err)
	if len(fetched) != want {
		t.Fatalf("fetched %d tasks, want %d", len(fetched), want)
	}
	return fetched
}

func fetchMail(t *testing.T, store *taskstore.Store, token string) taskstore.Fetched {
	t.Helper()
	return fetch(t, store, token, taskstore.TaskRoute("email", "mail"), 1)[0]
}

func settle(t *testing.T, store *taskstore.Store, results ...taskstore.Result) int {
	t.Helper()
	written, err := store.Settle(t.Context(), results)
	testkit.NoError(t, err)
	return len(written)
}

func record(t *testing.T, store *taskstore.Store, id int64) taskstore.Record {
	t.Helper()
	records, err := store.List(t.Context(), taskstore.Filter{ID: id}, 1)
	testkit.NoError(t, err)
	return records[0]
}

func TestReplicasThatStartTogetherAllMigrate(t *testing.T) {
	storetest.OnBothEmpty(t, func(t *testing.T, db storetest.Database) {
		var replicas sync.WaitGroup
		for range 6 {
			store := db.Connect(t)
			replicas.Go(func() {
				if err := errors.Join(store.Migrate(t.Context()), store.Insert(t.Context(), mail)); err != nil {
					t.Error(err)
				}
			})
		}
		replicas.Wait()
		fetch(t, db.Open(t), "a#1", taskstore.TaskRoute("email", "mail"), 6)
	})
}

func TestTablesOfALaterReleaseAreRefused(t *testing.T) {
	storetest.OnBoth(t, func(t *testing.T, db storetest.Database) {
		store := db.Open(t)
		db.Exec(t, `INSERT INTO {schema}poolhouse_format VALUES (2)`)
		testkit.Mentions(t, store.Migrate(t.Context()), "format 2", "upgrade")
		testkit.Mentions(t, store.Check(t.Context()), "format 2")
	})
}

func TestOnlyTheLatestClaimsResultIsWritten(t *testing.T) {
	storetest.OnBoth(t, func(t *testing.T, db storetest.Database) {
		store := db.Open(t)
		insert(t, store, mail)
		first := fetchMail(t, store, "a#1")
		testkit.Equal(t, "rescued", settle(t, store, first.Crashed(nil)), 1)
		testkit.Equal(t, "rescued twice", settle(t, store, first.Crashed(nil)), 0)

		second := fetchMail(t, store, "a#2")
		testkit.Equal(t, "attempt", second.Attempt, 1)
		testkit.Equal(t, "crashes", second.Crashes, 1)
		testkit.Equal(t, "late result", settle(t, store, first.Failed(errors.New("late"))), 0)
		testkit.Equal(t, "both in one write", settle(t, store, first.Failed(errors.New("late")), second.Succeeded()), 1)
		testkit.Equal(t, "state", record(t, store, first.ID).State, taskstore.Finished)
	})
}

func TestResultsSetTheAttemptsTheErrorAndThePlaceInLine(t *testing.T) {
	storetest.OnBoth(t, func(t *testing.T, db storetest.Database) {
		store := db.Open(t)
		insert(t, store, mail)
		first := fetchMail(t, store, "a#1")
		settle(t, store, first.HandedBack())
		again := fetchMail(t, store, "a#2")
		testkit.Equal(t, "due after a hand-back", again.Due.UnixNano(), first.Due.UnixNano())

		settle(t, store, again.RetryIn(time.Hour, errors.New("a\x00\"b\xff"+strings.Repeat("é", 5000))))
		got := record(t, store, first.ID)
		testkit.Equal(t, "state", got.State, taskstore.Delayed)
		testkit.Equal(t, "attempts", got.Attempts, 1)
		testkit.Equal(t, "minutes to wait", time.Until(got.Due).Round(time.Minute), time.Hour)
		testkit.Equal(t, "error", got.LastError, "a\\0\"b\uFFFD"+strings.Repeat("é", 3995))
		fetch(t, store, "a#3", first.Route, 0)

		testkit.NoError(t, store.Rerun(t.Context(), first.ID))
		testkit.Equal(t, "attempt after a rerun of a delayed task", fetchMail(t, store, "a#4").Attempt, 2)
	})
}

func TestAttemptsNeverOverflowRiversCounter(t *testing.T) {
	storetest.OnBoth(t, func(t *testing.T, db storetest.Database) {
		store := db.Open(t)
		insert(t, store, mail)
		db.Exec(t, `UPDATE {schema}river_job SET attempt = 32766`)
		task := fetchMail(t, store, "a#1")
		settle(t, store, task.RetryIn(time.Hour, errors.New("again")))
		testkit.NoError(t, store.Rerun(t.Context(), task.ID))
		testkit.Equal(t, "attempt", fetchMail(t, store, "a#2").Attempt, 32001)
	})
}

func TestRunningShowsWhatAnAuditNeeds(t *testing.T) {
	storetest.OnBoth(t, func(t *testing.T, db storetest.Database) {
		store := db.Open(t)
		insert(t, store, mail)
		running := func() taskstore.Running {
			all, err := store.Running(t.Context())
			testkit.NoError(t, err)
			return all[0]
		}
		for n := range uint64(8) { // more tokens than a row keeps
			task := fetchMail(t, store, taskstore.Token("host#1", n))
			testkit.Equal(t, "claim", running(), taskstore.Running{Claim: task.Claim})
			settle(t, store, task.StartingAlone())
			testkit.Equal(t, "alone", running().StartedAlone, true)
			settle(t, store, task.Crashed(nil))
		}
		task := fetchMail(t, store, "host#1#9")
		testkit.Equal(t, "replica", task.Replica(), "host#1")
		state, err := store.Cancel(t.Context(), task.ID)
		testkit.NoError(t, err)
		testkit.Equal(t, "state", state, taskstore.Claimed)
		testkit.Equal(t, "cancelled", running().Cancelled, true)
		settle(t, store, task.HandedBack())
		testkit.Equal(t, "state after the hand-back", record(t, store, task.ID).State, taskstore.Cancelled)
	})
}

func TestFarFutureIsNotDue(t *testing.T) {
	storetest.OnBoth(t, func(t *testing.T, db storetest.Database) {
		store, task := db.Open(t), mail
		task.Due = time.Date(12000, 1, 1, 0, 0, 0, 0, time.UTC)
		insert(t, store, task)
		due, err := store.List(t.Context(), taskstore.Filter{States: []taskstore.State{taskstore.Due}}, 1)
		testkit.NoError(t, err)
		testkit.Equal(t, "due", len(due), 0)
	})
}

func TestBacklogsCountByStateAndNameWhatNobodyHandles(t *testing.T) {
	storetest.OnBoth(t, func(t *testing.T, db storetest.Database) {
		store := db.Open(t)
		insert(t, store, mail)
		settle(t, store, fetchMail(t, store, "a#1").Failed(errors.New("no")))
		insert(t, store, mail)
		fetchMail(t, store, "a#2")
		insert(t, store, mail)
		insert(t, store, taskstore.Task{Pool: "email", Name: "fax", Args: mail.Args})
		for _, wait := range []time.Duration{9 * time.Second, time.Hour} {
			insert(t, store, taskstore.Task{Pool: "email", Name: "later", Args: mail.Args, Due: time.Now().Add(wait)})
		}
		testkit.NoError(t, store.Beat(t.Context(), "a", []taskstore.Route{taskstore.TaskRoute("email", "mail")}))
		time.Sleep(20 * time.Millisecond)

		backlog := func(lease, patience time.Duration) seam.Backlog {
			backlogs, err := store.Backlogs(t.Context(), lease, patience)
			testkit.NoError(t, err)
			return backlogs["email"].Backlog
		}
		got := backlog(time.Minute, 0)
		testkit.Equal(t, "counts", fmt.Sprint(got.Due, got.Delayed, got.Failed, got.Unhandled), "2 2 1 [fax]")
		if got.OldestDue < 15*time.Millisecond || got.OldestDue > time.Minute {
			t.Errorf("the oldest has been due for %v", got.OldestDue)
		}
		testkit.Equal(t, "with the replica dead", fmt.Sprint(backlog(time.Millisecond, 0).Unhandled), "[fax mail]")
		testkit.Equal(t, "only just due", len(backlog(time.Minute, time.Minute).Unhandled), 0)
	})
}

func TestEachFiringIsStoredOnceAndSkippedWhileTheLastRunIsUnfinished(t *testing.T) {
	storetest.OnBoth(t, func(t *testing.T, db storetest.Database) {
		stores := []*taskstore.Store{db.Open(t), db.Open(t), db.Open(t)}
		store, route, start := stores[0], taskstore.FiringRoute("email", "digest"), time.Unix(1_800_000_000, 0)
		offer := func(second int, want seam.FiringResult) {
			t.Helper()
			var replicas sync.WaitGroup
			for _, store := range stores {
				replicas.Go(func() {
					got, err := store.StoreFiring(t.Context(), "email", "digest", start.Add(time.Duration(second)*time.Second), time.Hour)
					if err != nil || got != want {
						t.Errorf("firing %d: got %v and %v, want %v", second, got, err, want)
					}
				})
			}
			replicas.Wait()
		}
		offer(1, seam.FiringStored)
		run := fetch(t, store, "a#1", route, 1)[0]
		offer(2, seam.FiringSkipped)
		settle(t, store, run.Succeeded())
		offer(1, seam.FiringStored) // from a replica whose clock is behind
		offer(2, seam.FiringSkipped)
		fetch(t, store, "a#2", route, 0)
		offer(0, seam.FiringStored) // which may have a firing that the others started too late for
		fetch(t, store, "a#3", route, 1)

		last, err := store.LastFiring(t.Context(), "digest")
		testkit.NoError(t, err)
		testkit.Equal(t, "last firing", last.Sub(start), 2*time.Second)
	})
}

func TestScheduleIsNewOnlyOnce(t *testing.T) {
	storetest.OnBoth(t, func(t *testing.T, db storetest.Database) {
		store, before := db.Open(t), time.Now()
		first, err := store.LastFiring(t.Context(), "digest")
		testkit.NoError(t, err)
		testkit.Equal(t, "new", first.IsZero(), true)
		second, err := store.LastFiring(t.Context(), "digest")
		testkit.NoError(t, err)
		testkit.Equal(t, "known since the first call", !second.Before(before) && !second.After(time.Now()), true)
	})
}

func TestLongNamesStayApartAndAreListedInFull(t *testing.T) {
	storetest.OnBoth(t, func(t *testing.T, db storetest.Database) {
		store, long := db.Open(t), strings.Repeat("é", 300)
		for _, end := range []string{"a", "b"} {
			insert(t, store, taskstore.Task{Pool: long + end, Name: long + end, Args: mail.Args})
		}
		fetch(t, store, "a#1", taskstore.TaskRoute(long+"a", long+"a"), 1)
		records, err := store.List(t.Context(), taskstore.Filter{Pool: long + "b", Name: long + "b"}, 10)
		testkit.NoError(t, err)
		if len(records) != 1 || !slices.Equal([]string{records[0].Pool, records[0].Name}, []string{long + "b", long + "b"}) {
			t.Errorf("listed %+v", records)
		}
	})
}

func TestFetchReadsFewRowsEvenIfThePlannerWouldSortTheBacklog(t *testing.T) {
	t.Parallel()
	db := storetest.Postgres(t)
	db.URL += "&random_page_cost=1000" // misleads the planner, as stale statistics can on a far larger table
	store, route := db.Open(t), taskstore.TaskRoute("email", "mail")
	db.Exec(t, `ALTER TABLE {schema}river_job SET (autovacuum_enabled = false);
		INSERT INTO {schema}river_job (args, queue, kind, max_attempts) SELECT '{}', 'email', 'task:mail', 1 FROM generate_series(1, 20000)`)
	var results []taskstore.Result
	for _, task := range fetch(t, store, "a#1", route, 100) {
		results = append(results, task.Succeeded())
	}
	settle(t, store, results...)
	testkit.NoError(t, store.Close()) // a connection reports its counts when it ends

	stats, updated, read := db.SQL(t), 0, 0
	for deadline := time.Now().Add(time.Minute); updated < 200 && time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		testkit.NoError(t, stats.QueryRowContext(t.Context(), `SELECT n_tup_upd, seq_tup_read + idx_tup_fetch
			FROM pg_stat_user_tables WHERE schemaname = $1 AND relname = 'river_job'`, db.Schema).Scan(&updated, &read))
	}
	if updated != 200 || read > 1000 {
		t.Errorf("fetching and finishing 100 tasks updated %d rows and read %d", updated, read)
	}
}

// formattedError ignores a verb's precision, as the errors of github.com/pkg/errors do.
type formattedError string

func (e formattedError) Error() string              { return string(e) }
func (e formattedError) Format(f fmt.State, _ rune) { fmt.Fprint(f, string(e)) }

func TestLongErrorIsCutHoweverItFormatsItself(t *testing.T) {
	result := taskstore.Claim{}.Failed(formattedError(strings.Repeat("x", 1<<20)))
	testkit.Equal(t, "length", len(result.Error.Error), 4000)
}

// addDue stores that many due tasks of one name in the pool "email", quickly.
func addDue(t *testing.T, db storetest.Database, name string, count int) {
	db.Exec(t, fmt.Sprintf(`WITH RECURSIVE copies(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies WHERE n < %d)
		INSERT INTO {schema}river_job (args, queue, kind, max_attempts) SELECT '{}', 'email', 'task:%s', 1 FROM copies`, count, name))
}

func TestUnhandledTaskIsFoundBehindAnyNumberOfOthers(t *testing.T) {
	storetest.OnBoth(t, func(t *testing.T, db storetest.Database) {
		store := db.Open(t)
		addDue(t, db, "fax", 1500)
		insert(t, store, mail)
		time.Sleep(20 * time.Millisecond)
		backlogs, err := store.Backlogs(t.Context(), time.Minute, 0)
		testkit.NoError(t, err)
		testkit.Equal(t, "unhandled", fmt.Sprint(backlogs["email"].Unhandled), "[fax mail]")
	})
}

func TestFetchByKindClaimsWhatRiversFetchWould(t *testing.T) {
	storetest.OnBoth(t, func(t *testing.T, db storetest.Database) {
		store, kinds := db.Open(t), []string{"task:fax", "task:mail"}
		for i, name := range []string{"other", "mail", "fax", "mail", "other", "fax"} {
			insert(t, store, taskstore.Task{Pool: "email", Name: name, Args: fmt.Appendf(nil, `"é\u0000%d"`, i)})
		}
		insert(t, store, taskstore.Task{Pool: "other", Name: "mail", Args: mail.Args})
		insert(t, store, taskstore.Task{Pool: "email", Name: "mail", Args: mail.Args})
		db.Exec(t, `UPDATE {schema}river_job SET scheduled_at = '2999-01-01 00:00:00' WHERE id = 8;
			UPDATE {schema}river_job SET metadata = '{"crashes": 2}', attempt = 3 WHERE id = 3`)

		describe := func(tasks []taskstore.Fetched, err error) (text string) {
			testkit.NoError(t, err)
			for _, task := range tasks {
				envelope, err := task.Open()
				testkit.NoError(t, err)
				text += fmt.Sprintln(task.Claim, task.Due.Round(time.Millisecond).UTC(), envelope)
				testkit.Equal(t, "written", settle(t, store, task.HandedBack()), 1)
			}
			return text
		}
		for limit := 6; limit > 0; limit-- { // also fills the list of tokens
			token := taskstore.Token("a", uint64(limit))
			got := describe(store.FetchByKind(t.Context(), token, "email", kinds, limit))
			testkit.Equal(t, "tasks", strings.Count(got, "\n"), min(limit, 4))
			testkit.Equal(t, "claims", got, describe(store.Fetch(t.Context(), token, "email", kinds, limit)))
		}
	})
}

func TestReplicasThatFetchByKindNeverShareATask(t *testing.T) {
	storetest.OnBoth(t, func(t *testing.T, db storetest.Database) {
		stores := []*taskstore.Store{db.Open(t), db.Open(t), db.Open(t)}
		addDue(t, db, "mail", 100)
		addDue(t, db, "fax", 100)
		var claims atomic.Int64
		var replicas sync.WaitGroup
		for _, store := range stores {
			replicas.Go(func() {
				for {
					tasks, err := store.FetchByKind(t.Context(), "a#1", "email", []string{"task:fax", "task:mail"}, 7)
					if err != nil {
						t.Error(err)
					}
					if claims.Add(int64(len(tasks))); len(tasks) == 0 {
						return
					}
				}
			})
		}
		replicas.Wait()
		running, err := stores[0].Running(t.Context())
		testkit.NoError(t, err)
		testkit.Equal(t, "claims and running tasks", fmt.Sprint(claims.Load(), len(running)), "200 200")
	})
}

package storage_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/poolhouse/poolhouse/internal/observe"
	"github.com/poolhouse/poolhouse/internal/storage"
	"github.com/poolhouse/poolhouse/internal/storetest"
	"github.com/poolhouse/poolhouse/internal/testkit"
)

func TestMain(m *testing.M) { storetest.Main(m) }

// This file is the suite that every engine must pass. Its tests know only the interface.

// onEveryEngine runs the test on a new store of each kind. Each call of open is another
// replica's engine for that store.
func onEveryEngine(t *testing.T, test func(t *testing.T, open func() storage.Engine)) {
	storetest.OnBoth(t, func(t *testing.T, db storetest.Database) { test(t, func() storage.Engine { return db.Open(t) }) })
}

var (
	mail      = storage.Task{Pool: "email", Name: "mail", Args: []byte(`1`)}
	mailRoute = storage.Route{Pool: "email", Name: "mail"}
)

func insert(t *testing.T, store storage.Engine, task storage.Task) {
	t.Helper()
	testkit.NoError(t, store.Insert(t.Context(), task))
}

func fetch(t *testing.T, store storage.Engine, token string, route storage.Route, want int) []storage.Fetched {
	t.Helper()
	fetched, err := store.Claim(t.Context(), token, []storage.Route{route}, 100)
	testkit.NoError(t, err)
	if len(fetched) != want {
		t.Fatalf("fetched %d tasks, want %d", len(fetched), want)
	}
	return fetched
}

func fetchMail(t *testing.T, store storage.Engine, token string) storage.Fetched {
	t.Helper()
	return fetch(t, store, token, mailRoute, 1)[0]
}

func settle(t *testing.T, store storage.Engine, results ...storage.Result) int {
	t.Helper()
	written, err := store.Settle(t.Context(), results)
	testkit.NoError(t, err)
	return len(written)
}

func record(t *testing.T, store storage.Engine, id int64) storage.Record {
	t.Helper()
	records, err := store.List(t.Context(), storage.Filter{ID: id}, 1)
	testkit.NoError(t, err)
	return records[0]
}

func TestOnlyTheLatestClaimsResultIsWritten(t *testing.T) {
	onEveryEngine(t, func(t *testing.T, open func() storage.Engine) {
		store := open()
		insert(t, store, mail)
		first := fetchMail(t, store, "a#1")
		testkit.Equal(t, "rescued", settle(t, store, first.Crashed(nil)), 1)
		testkit.Equal(t, "rescued twice", settle(t, store, first.Crashed(nil)), 0)

		second := fetchMail(t, store, "a#2")
		testkit.Equal(t, "attempt", second.Attempt, 1)
		testkit.Equal(t, "crashes", second.Crashes, 1)
		testkit.Equal(t, "late result", settle(t, store, first.Failed(errors.New("late"))), 0)
		testkit.Equal(t, "both in one write", settle(t, store, first.Failed(errors.New("late")), second.Succeeded()), 1)
		testkit.Equal(t, "state", record(t, store, first.ID).State, storage.Finished)
	})
}

func TestResultsSetTheAttemptsTheErrorAndThePlaceInLine(t *testing.T) {
	onEveryEngine(t, func(t *testing.T, open func() storage.Engine) {
		store := open()
		insert(t, store, mail)
		first := fetchMail(t, store, "a#1")
		settle(t, store, first.HandedBack())
		again := fetchMail(t, store, "a#2")
		testkit.Equal(t, "due after a hand-back", again.Due.UnixNano(), first.Due.UnixNano())

		settle(t, store, again.RetryIn(time.Hour, errors.New("a\x00\"b\xff"+strings.Repeat("é", 5000))))
		got := record(t, store, first.ID)
		testkit.Equal(t, "state", got.State, storage.Delayed)
		testkit.Equal(t, "attempts", got.Attempts, 1)
		testkit.Equal(t, "minutes to wait", time.Until(got.Due).Round(time.Minute), time.Hour)
		testkit.Equal(t, "error", got.LastError, "a\\0\"b\uFFFD"+strings.Repeat("é", 3995))
		fetch(t, store, "a#3", first.Route, 0)

		testkit.NoError(t, store.Rerun(t.Context(), first.ID))
		testkit.Equal(t, "attempt after a rerun of a delayed task", fetchMail(t, store, "a#4").Attempt, 2)
	})
}

func TestClaimsShowWhatAReplicaMustCheck(t *testing.T) {
	onEveryEngine(t, func(t *testing.T, open func() storage.Engine) {
		store := open()
		insert(t, store, mail)
		running := func() storage.Claimed {
			all, err := store.Claims(t.Context())
			testkit.NoError(t, err)
			return all[0]
		}
		for n := range uint64(8) { // more tokens than a row keeps
			task := fetchMail(t, store, storage.Token("host#1", n))
			testkit.Equal(t, "claim", running(), storage.Claimed{Claim: task.Claim})
			settle(t, store, task.StartingAlone())
			testkit.Equal(t, "alone", running().StartedAlone, true)
			settle(t, store, task.Crashed(nil))
		}
		task := fetchMail(t, store, "host#1#9")
		testkit.Equal(t, "replica", task.Replica(), "host#1")
		state, err := store.Cancel(t.Context(), task.ID)
		testkit.NoError(t, err)
		testkit.Equal(t, "state", state, storage.Running)
		testkit.Equal(t, "cancelled", running().Cancelled, true)
		settle(t, store, task.HandedBack())
		testkit.Equal(t, "state after the hand-back", record(t, store, task.ID).State, storage.Cancelled)
	})
}

func TestFarFutureIsNotDue(t *testing.T) {
	onEveryEngine(t, func(t *testing.T, open func() storage.Engine) {
		store, task := open(), mail
		task.Due = time.Date(12000, 1, 1, 0, 0, 0, 0, time.UTC)
		insert(t, store, task)
		due, err := store.List(t.Context(), storage.Filter{States: []storage.State{storage.Due}}, 1)
		testkit.NoError(t, err)
		testkit.Equal(t, "due", len(due), 0)
	})
}

func TestBacklogsCountByStateAndNameWhatNobodyHandles(t *testing.T) {
	onEveryEngine(t, func(t *testing.T, open func() storage.Engine) {
		store := open()
		insert(t, store, mail)
		settle(t, store, fetchMail(t, store, "a#1").Failed(errors.New("no")))
		insert(t, store, mail)
		fetchMail(t, store, "a#2")
		insert(t, store, mail)
		insert(t, store, storage.Task{Pool: "email", Name: "fax", Args: mail.Args})
		for _, wait := range []time.Duration{9 * time.Second, time.Hour} {
			insert(t, store, storage.Task{Pool: "email", Name: "later", Args: mail.Args, Due: time.Now().Add(wait)})
		}
		testkit.NoError(t, store.Heartbeat(t.Context(), "a", []storage.Route{mailRoute}))
		time.Sleep(20 * time.Millisecond)

		backlog := func(lease, patience time.Duration) observe.Backlog {
			backlogs, err := store.Backlogs(t.Context(), nil, lease, patience)
			testkit.NoError(t, err)
			return backlogs["email"]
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
	onEveryEngine(t, func(t *testing.T, open func() storage.Engine) {
		stores := []storage.Engine{open(), open(), open()}
		store, route, start := stores[0], storage.Route{Pool: "email", Name: "digest", Schedule: true}, time.Unix(1_800_000_000, 0)
		const stored, skipped = false, true
		offer := func(second int, wantSkipped bool) {
			t.Helper()
			var replicas sync.WaitGroup
			for _, store := range stores {
				replicas.Go(func() {
					got, err := store.InsertFiring(t.Context(), "email", "digest", start.Add(time.Duration(second)*time.Second), time.Hour)
					if err != nil || got != wantSkipped {
						t.Errorf("firing %d: got %v and %v, want skipped: %v", second, got, err, wantSkipped)
					}
				})
			}
			replicas.Wait()
		}
		offer(1, stored)
		run := fetch(t, store, "a#1", route, 1)[0]
		offer(2, skipped)
		settle(t, store, run.Succeeded())
		offer(1, stored) // from a replica whose clock is behind
		offer(2, skipped)
		fetch(t, store, "a#2", route, 0)
		offer(0, stored) // which may have a firing that the others started too late for
		fetch(t, store, "a#3", route, 1)

		last, err := store.LastFiring(t.Context(), "digest")
		testkit.NoError(t, err)
		testkit.Equal(t, "last firing", last.Sub(start), 2*time.Second)
	})
}

func TestScheduleIsNewOnlyOnce(t *testing.T) {
	onEveryEngine(t, func(t *testing.T, open func() storage.Engine) {
		store, before := open(), time.Now()
		first, err := store.LastFiring(t.Context(), "digest")
		testkit.NoError(t, err)
		testkit.Equal(t, "new", first.IsZero(), true)
		second, err := store.LastFiring(t.Context(), "digest")
		testkit.NoError(t, err)
		testkit.Equal(t, "known since the first call", !second.Before(before) && !second.After(time.Now()), true)
	})
}

func TestLongNamesStayApartAndAreListedInFull(t *testing.T) {
	onEveryEngine(t, func(t *testing.T, open func() storage.Engine) {
		store, long := open(), strings.Repeat("é", 300)
		for _, end := range []string{"a", "b"} {
			insert(t, store, storage.Task{Pool: long + end, Name: long + end, Args: mail.Args})
		}
		route := storage.Route{Pool: long + "a", Name: long + "a"}
		testkit.Equal(t, "route", fetch(t, store, "a#1", route, 1)[0].Route, route)
		backlogs, err := store.Backlogs(t.Context(), []string{long + "a", long + "b"}, time.Minute, time.Minute)
		testkit.NoError(t, err)
		testkit.Equal(t, "due", fmt.Sprint(backlogs[long+"a"].Due, backlogs[long+"b"].Due), "0 1")
		records, err := store.List(t.Context(), storage.Filter{Pool: long + "b", Name: long + "b"}, 10)
		testkit.NoError(t, err)
		if len(records) != 1 || !slices.Equal([]string{records[0].Pool, records[0].Name}, []string{long + "b", long + "b"}) {
			t.Errorf("listed %+v", records)
		}
	})
}

// formattedError ignores a verb's precision, as the errors of github.com/pkg/errors do.
type formattedError string

func (e formattedError) Error() string              { return string(e) }
func (e formattedError) Format(f fmt.State, _ rune) { fmt.Fprint(f, string(e)) }

func TestLongErrorIsCutHoweverItFormatsItself(t *testing.T) {
	result := storage.Claim{}.Failed(formattedError(strings.Repeat("x", 1<<20)))
	testkit.Equal(t, "length", len(*result.Error), 4000)
}

func TestClaimTakesTheOldestDueTasksOfItsRoutes(t *testing.T) {
	onEveryEngine(t, func(t *testing.T, open func() storage.Engine) {
		store, routes := open(), []storage.Route{{Pool: "email", Name: "fax"}, mailRoute}
		for i, name := range []string{"other", "mail", "fax", "mail", "other", "fax"} {
			insert(t, store, storage.Task{Pool: "email", Name: name, Args: fmt.Appendf(nil, `"é\u0000%d"`, i), Trace: map[string]string{"traceparent": name}})
		}
		insert(t, store, storage.Task{Pool: "other", Name: "mail", Args: mail.Args})
		insert(t, store, storage.Task{Pool: "email", Name: "mail", Args: mail.Args, Due: time.Now().Add(time.Hour)})
		_, err := store.InsertFiring(t.Context(), "email", "mail", time.Now(), time.Hour) // a schedule is not the task of its name
		testkit.NoError(t, err)

		want := []string{`mail "é\u00001" mail 1`, `fax "é\u00002" fax 1`, `mail "é\u00003" mail 1`, `fax "é\u00005" fax 1`}
		for limit := 6; limit > 0; limit-- {
			tasks, err := store.Claim(t.Context(), storage.Token("a", uint64(limit)), routes, limit)
			testkit.NoError(t, err)
			var got []string
			for _, task := range tasks {
				testkit.NoError(t, task.Unreadable)
				got = append(got, fmt.Sprintf("%s %s %s %d", task.Name, task.Args, task.Trace["traceparent"], task.Attempt))
				testkit.Equal(t, "written", settle(t, store, task.HandedBack()), 1)
			}
			testkit.Equal(t, "tasks", fmt.Sprint(got), fmt.Sprint(want[:min(limit, 4)]))
		}
	})
}

func TestReplicasNeverShareATask(t *testing.T) {
	onEveryEngine(t, func(t *testing.T, open func() storage.Engine) {
		stores, routes := []storage.Engine{open(), open(), open()}, []storage.Route{{Pool: "email", Name: "fax"}, mailRoute}
		for i := range 200 {
			insert(t, stores[0], storage.Task{Pool: "email", Name: routes[i%2].Name, Args: mail.Args})
		}
		var claims atomic.Int64
		var replicas sync.WaitGroup
		for _, store := range stores {
			replicas.Go(func() {
				for {
					tasks, err := store.Claim(t.Context(), "a#1", routes, 7)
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
		running, err := stores[0].Claims(t.Context())
		testkit.NoError(t, err)
		testkit.Equal(t, "claims and running tasks", fmt.Sprint(claims.Load(), len(running)), "200 200")
	})
}

func TestUniqueKeyIsTakenUntilItsTaskHasEnded(t *testing.T) {
	onEveryEngine(t, func(t *testing.T, open func() storage.Engine) {
		store, task := open(), mail
		task.Unique = new("")
		insert(t, store, task)
		insert(t, store, task)
		first := fetchMail(t, store, "a#1")
		insert(t, store, task)
		fetch(t, store, "a#2", mailRoute, 0)

		settle(t, store, first.Failed(errors.New("no")))
		insert(t, store, task)
		second := fetchMail(t, store, "a#3")
		testkit.Mentions(t, store.Rerun(t.Context(), first.ID), fmt.Sprintf("task %d has the same unique key", second.ID))
	})
}

// inState returns a task of its own that is in that state, and has had one attempt and one crash.
func inState(t *testing.T, store storage.Engine, state storage.State) storage.Record {
	t.Helper()
	route := storage.Route{Pool: "email", Name: string(state)}
	insert(t, store, storage.Task{Pool: route.Pool, Name: route.Name, Args: mail.Args})
	settle(t, store, fetch(t, store, "a#1", route, 1)[0].Crashed(nil))
	task, failure := fetch(t, store, "a#2", route, 1)[0], errors.New("no")
	switch state {
	case storage.Due:
		settle(t, store, task.RetryIn(time.Hour, failure))
		testkit.NoError(t, store.Rerun(t.Context(), task.ID))
	case storage.Delayed:
		settle(t, store, task.RetryIn(time.Hour, failure))
	case storage.Failed:
		settle(t, store, task.Failed(failure))
	case storage.Finished:
		settle(t, store, task.Succeeded())
	case storage.Cancelled:
		_, err := store.Cancel(t.Context(), task.ID)
		testkit.NoError(t, err)
		settle(t, store, task.RetryIn(0, failure))
	}
	listed, err := store.List(t.Context(), storage.Filter{Name: route.Name, States: []storage.State{state}}, 9)
	if err != nil || len(listed) != 1 || listed[0].State != state {
		t.Fatalf("listed %+v and %v, want one task that is %s", listed, err, state)
	}
	return listed[0]
}

func TestRerunInEveryState(t *testing.T) {
	onEveryEngine(t, func(t *testing.T, open func() storage.Engine) {
		store := open()
		for state, want := range map[storage.State]string{
			storage.Due: "<nil> due 1 1", storage.Delayed: "<nil> due 1 1", storage.Running: "it is running running 1 1",
			storage.Failed: "<nil> due 0 0", storage.Finished: "<nil> due 0 0", storage.Cancelled: "<nil> due 0 0",
		} {
			before := inState(t, store, state)
			time.Sleep(2 * time.Millisecond) // so that a new due time would show
			err := store.Rerun(t.Context(), before.ID)
			after := record(t, store, before.ID)
			testkit.Equal(t, "from "+string(state), fmt.Sprintf("%v %s %d %d", err, after.State, after.Attempts, after.Crashes), want)
			testkit.Equal(t, "has ended", after.Ended.IsZero(), true)
			testkit.Equal(t, "kept its place when "+string(state), after.Due.Equal(before.Due), state == storage.Due || state == storage.Running)
		}
		settle(t, store, fetch(t, store, "a#3", storage.Route{Pool: "email", Name: "cancelled"}, 1)[0].HandedBack())
		fetch(t, store, "a#4", storage.Route{Pool: "email", Name: "cancelled"}, 1) // the cancellation is forgotten
		testkit.Equal(t, "an unknown task", store.Rerun(t.Context(), 999), storage.ErrNotFound)
	})
}

func TestCancelInEveryState(t *testing.T) {
	onEveryEngine(t, func(t *testing.T, open func() storage.Engine) {
		store := open()
		for _, state := range storage.States {
			want := storage.Cancelled
			if state == storage.Running || state == storage.Finished {
				want = state
			}
			id := inState(t, store, state).ID
			got, err := store.Cancel(t.Context(), id)
			testkit.NoError(t, err)
			after := record(t, store, id)
			testkit.Equal(t, "from "+string(state), fmt.Sprint(got, " ", after.State, " ", after.Ended.IsZero()), fmt.Sprint(want, " ", want, " ", want == storage.Running))
		}
		_, err := store.Cancel(t.Context(), 999)
		testkit.Equal(t, "an unknown task", err, storage.ErrNotFound)
	})
}

func TestListGoesFromTheNewestAndShowsTheWholeRecord(t *testing.T) {
	onEveryEngine(t, func(t *testing.T, open func() storage.Engine) {
		store := open()
		failed, finished := inState(t, store, storage.Failed), inState(t, store, storage.Finished)
		insert(t, store, storage.Task{Pool: "other", Name: "mail", Args: mail.Args})
		names := func(filter storage.Filter, limit int) (names []string) {
			records, err := store.List(t.Context(), filter, limit)
			testkit.NoError(t, err)
			for _, record := range records {
				names = append(names, record.Name)
			}
			return names
		}
		testkit.Equal(t, "lists", fmt.Sprint(names(storage.Filter{}, 2), names(storage.Filter{Pool: "email"}, 9), names(storage.Filter{Before: finished.ID}, 9)),
			"[mail finished] [finished failed] [failed]")
		testkit.Equal(t, "record", fmt.Sprintf("%s %v %s %s %s", failed.Pool, failed.Schedule, failed.Replica, failed.LastError, failed.Args), "email false a no 1")
		for _, at := range []time.Time{failed.Created, failed.Due, failed.Ended} {
			testkit.Equal(t, fmt.Sprint(at, " is recent, and in UTC"), time.Since(at).Abs() < 10*time.Minute && at.Location() == time.UTC, true)
		}
	})
}

func TestReplicaIsLiveFromItsHeartbeatUntilItsLeaseEndsOrItLeaves(t *testing.T) {
	onEveryEngine(t, func(t *testing.T, open func() storage.Engine) {
		store := open()
		live := func(lease time.Duration) string {
			replicas, err := store.LiveReplicas(t.Context(), lease)
			testkit.NoError(t, err)
			return fmt.Sprint(replicas)
		}
		testkit.NoError(t, errors.Join(store.Heartbeat(t.Context(), "a", nil), store.Heartbeat(t.Context(), "b", nil), store.Leave(t.Context(), "b")))
		time.Sleep(20 * time.Millisecond)
		testkit.Equal(t, "live", live(time.Hour)+live(time.Millisecond), "[a][]")
	})
}

func TestLastSuccessOfEachScheduleIsKept(t *testing.T) {
	onEveryEngine(t, func(t *testing.T, open func() storage.Engine) {
		store, long, at := open(), strings.Repeat("é", 300), time.Unix(1_800_000_000, 1)
		testkit.NoError(t, errors.Join(store.RecordSuccess(t.Context(), long, at.Add(-time.Hour)), store.RecordSuccess(t.Context(), long, at)))
		successes, err := store.LastSuccesses(t.Context(), []string{long, "never"})
		testkit.NoError(t, err)
		testkit.Equal(t, "one success, the last", len(successes) == 1 && successes[long].Equal(at), true)
	})
}

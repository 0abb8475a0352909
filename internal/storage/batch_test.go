package storage_test

import (
	"errors"
	"fmt"
	"iter"
	"sync"
	"testing"
	"time"

	"github.com/poolhouse/poolhouse/internal/storage"
	"github.com/poolhouse/poolhouse/internal/storetest"
	"github.com/poolhouse/poolhouse/internal/testkit"
)

var notifyRoute = storage.Route{Pool: "other", Name: "notify"}

// numbers yields the arguments 0 to count-1, and then the error if there is one.
func numbers(count int, last error) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		for n := range count {
			if !yield(fmt.Append(nil, n), nil) {
				return
			}
		}
		if last != nil {
			yield(nil, last)
		}
	}
}

func withFollowUp(each storage.Task) storage.Task {
	each.FollowUp = &storage.Task{Pool: notifyRoute.Pool, Name: notifyRoute.Name, Args: []byte(`"done"`)}
	return each
}

func insertBatch(t *testing.T, store storage.Engine, each storage.Task, count int) int64 {
	t.Helper()
	id, err := store.InsertBatch(t.Context(), withFollowUp(each), numbers(count, nil))
	testkit.NoError(t, err)
	return id
}

func lookUp(t *testing.T, store storage.Engine, id int64) storage.Record {
	t.Helper()
	found, err := store.Lookup(t.Context(), id)
	testkit.NoError(t, err)
	return found
}

func expectBatch(t *testing.T, store storage.Engine, id int64, want string) {
	t.Helper()
	batch := lookUp(t, store, id)
	unfinished, err := store.Unfinished(t.Context(), []int64{id})
	testkit.NoError(t, err)
	testkit.Equal(t, "the batch", fmt.Sprint(batch.State, batch.Progress), want)
	testkit.Equal(t, "unfinished, and without an end", fmt.Sprint(len(unfinished) == 1, batch.Ended.IsZero()), fmt.Sprint(!batch.State.HasEnded(), !batch.State.HasEnded()))
}

func cancel(t *testing.T, store storage.Engine, id int64) storage.State {
	t.Helper()
	state, err := storage.Cancel(t.Context(), store, storage.Filter{ID: id})
	testkit.NoError(t, err)
	return state
}

func rerun(t *testing.T, store storage.Engine, id int64) {
	t.Helper()
	testkit.NoError(t, storage.Rerun(t.Context(), store, storage.Filter{ID: id}))
}

func all(t *testing.T, store storage.Engine, filter storage.Filter) (tasks []storage.Record) {
	t.Helper()
	for task, err := range storage.Pages(t.Context(), store.List, filter) {
		testkit.NoError(t, err)
		tasks = append(tasks, task)
	}
	return tasks
}

func TestABatchCountsItsMembersAndThenLetsInItsFollowUpOnce(t *testing.T) {
	onEveryEngine(t, func(t *testing.T, open func() storage.Engine) {
		store := open()
		id := insertBatch(t, store, mail, 4)
		expectBatch(t, store, id, "running{4 0 0 0}")
		members := fetch(t, store, "a#1", mailRoute, 4)
		settle(t, store, members[0].Succeeded(), fail(members[1].Claim), retryLater(members[2].Claim), retryLater(members[3].Claim))
		testkit.Equal(t, "a late result", settle(t, store, members[0].Succeeded()), 0)
		cancel(t, store, members[2].ID)
		expectBatch(t, store, id, "running{4 1 1 1}")
		insert(t, store, storage.Task{Pool: "other", Name: "beside", Args: mail.Args})
		testkit.Equal(t, "members", len(all(t, store, storage.Filter{MemberOf: id})), 4)
		held := onlyTask(t, store, "notify", storage.Held)
		testkit.Equal(t, "the follow-up's view", fmt.Sprint(held.Batch, held.Progress), fmt.Sprint(id, " {4 1 1 1}"))
		testkit.Mentions(t, store.Rerun(t.Context(), storage.Filter{ID: held.ID}), "held")
		cancel(t, store, held.ID)
		rerun(t, store, held.ID)
		fetch(t, store, "a#2", notifyRoute, 0)

		rerun(t, store, members[3].ID)
		settle(t, store, fetchMail(t, store, "a#3").Succeeded())
		expectBatch(t, store, id, "failed{4 2 1 1}")
		followUp := fetch(t, store, "a#4", notifyRoute, 1)[0]
		testkit.Equal(t, "its payload", fmt.Sprint(string(followUp.Args), followUp.Follows == id, followUp.Progress), `"done"true {4 2 1 1}`)
		settle(t, store, followUp.Succeeded())

		testkit.Equal(t, "with nothing left to cancel", cancel(t, store, id), storage.Failed)
		rerun(t, store, id)
		expectBatch(t, store, id, "running{4 2 0 1}")
		again := fetchMail(t, store, "a#5")
		testkit.Equal(t, "the member that runs again", fmt.Sprint(again.ID, again.Attempt, again.MemberOf), fmt.Sprint(members[1].ID, 1, id))
		settle(t, store, again.Succeeded())
		expectBatch(t, store, id, "finished{4 3 0 1}")
		fetch(t, store, "a#6", notifyRoute, 0)
		_, err := storage.Cancel(t.Context(), store, storage.Filter{ID: id})
		testkit.Mentions(t, err, "it has finished")

		time.Sleep(5 * time.Millisecond)
		_, err = store.Maintain(t.Context(), storage.Retention{Failed: time.Hour, Finished: 1})
		testkit.NoError(t, err)
		testkit.Equal(t, "tasks left", len(all(t, store, storage.Filter{})), 1)
		expectBatch(t, store, id, "finished{4 3 0 1}")
		_, err = store.Maintain(t.Context(), storage.Retention{Failed: 1, Finished: 1})
		testkit.NoError(t, err)
		_, err = store.Lookup(t.Context(), id)
		testkit.Equal(t, "at last", err, storage.ErrNotFound)
	})
}

func TestAnEmptyBatchIsFinishedAtOnce(t *testing.T) {
	onEveryEngine(t, func(t *testing.T, open func() storage.Engine) {
		store := open()
		expectBatch(t, store, insertBatch(t, store, mail, 0), "finished{0 0 0 0}")
		fetch(t, store, "a#1", notifyRoute, 1)
		alone, err := store.InsertBatch(t.Context(), mail, numbers(0, nil))
		testkit.NoError(t, err)
		next, err := store.Insert(t.Context(), mail)
		testkit.NoError(t, err)
		testkit.Equal(t, "the next id is higher", next > alone, true)
		expectBatch(t, store, alone, "finished{0 0 0 0}")
	})
}

func TestNothingOfABatchShowsUntilItsSourceHasEnded(t *testing.T) {
	onEveryEngine(t, func(t *testing.T, open func() storage.Engine) {
		store, broken := open(), errors.New("line 2501")
		_, err := store.InsertBatch(t.Context(), withFollowUp(mail), func(yield func([]byte, error) bool) {
			for args, err := range numbers(2500, broken) {
				if err != nil {
					_, err := store.Maintain(t.Context(), storage.Retention{Failed: 1, Finished: 1})
					testkit.NoError(t, err)
					testkit.Equal(t, "tasks meanwhile", len(all(t, open(), storage.Filter{})), 0)
					insert(t, store, storage.Task{Pool: "email", Name: "beside", Args: mail.Args})
				}
				if !yield(args, err) {
					return
				}
			}
		})
		testkit.Equal(t, "error", err, broken)
		testkit.Equal(t, "tasks", len(all(t, store, storage.Filter{})), 1)
	})
}

func TestMembersHaveTheirKeysOrderAndTheirTime(t *testing.T) {
	onEveryEngine(t, func(t *testing.T, open func() storage.Engine) {
		store, each := open(), mail
		each.Key, each.Due = new("k"), time.Now().Add(time.Hour)
		insertBatch(t, store, each, 1500)
		insert(t, store, storage.Task{Pool: "email", Name: "mail", Args: []byte("1500"), Key: each.Key})
		testkit.NoError(t, storage.AdmitAll(t.Context(), store, storage.Admission{Pool: "email", MaxPerKey: 1200}))
		tasks := all(t, store, storage.Filter{Key: each.Key, OldestFirst: true})
		testkit.Equal(t, "tasks", len(tasks), 1501)
		testkit.Equal(t, "by a common state, and a rare one", fmt.Sprint(len(all(t, store, storage.Filter{States: []storage.State{storage.Delayed}})),
			len(all(t, store, storage.Filter{States: []storage.State{storage.Held}}))), "1200 302")
		for n, task := range tasks {
			if want := map[bool]storage.State{true: storage.Delayed, false: storage.Held}[n < 1200]; string(task.Args) != fmt.Sprint(n) || task.State != want {
				t.Fatalf("task %d has the arguments %s, and is %s", n, task.Args, task.State)
			}
		}
	})
}

func TestCancellingABatchTakesItsUnfinishedMembersAndItsFollowUp(t *testing.T) {
	onEveryEngine(t, func(t *testing.T, open func() storage.Engine) {
		store := open()
		id := insertBatch(t, store, mail, 1100)
		running := fetch(t, store, "a#1", mailRoute, 100)
		settle(t, store, running[0].Succeeded())
		testkit.Equal(t, "while some run", cancel(t, store, id), storage.Running)
		expectBatch(t, store, id, "running{1100 1 0 1000}")
		var results []storage.Result
		for _, member := range running[1:] {
			results = append(results, retryLater(member.Claim))
		}
		settle(t, store, results...)
		expectBatch(t, store, id, "cancelled{1100 1 0 1099}")
		onlyTask(t, store, "notify", storage.Cancelled)

		failed := insertBatch(t, store, mail, 2)
		settle(t, store, fail(fetch(t, store, "a#2", mailRoute, 2)[0].Claim))
		claims, err := store.Claims(t.Context())
		testkit.NoError(t, err)
		cancel(t, store, failed)
		settle(t, store, claims[0].HandedBack())
		expectBatch(t, store, failed, "failed{2 0 1 1}")
		cancel(t, store, failed)
		expectBatch(t, store, failed, "failed{2 0 1 1}")
		cancel(t, store, onlyTask(t, store, "mail", storage.Failed).ID)
		expectBatch(t, store, failed, "cancelled{2 0 0 2}")
		fetch(t, store, "a#3", notifyRoute, 0)
	})
}

func TestCancellingABatchPassesItsKeyToNoneOfItsMembers(t *testing.T) {
	onEveryEngine(t, func(t *testing.T, open func() storage.Engine) {
		store, other, each := open(), open(), mail
		each.Key = new("k")
		id := insertBatch(t, store, each, 2001)
		storetest.Admit(t, store, "email")
		settle(t, store, retryLater(fetchMail(t, store, "a#1").Claim))
		cancelled := make(chan error, 1)
		go func() {
			_, err := store.CancelBatch(t.Context(), id)
			cancelled <- err
		}()
		for ; len(cancelled) == 0; time.Sleep(5 * time.Millisecond) {
			storetest.Admit(t, other, "email")
			fetch(t, other, "b#1", mailRoute, 0)
		}
		testkit.NoError(t, <-cancelled)
		expectBatch(t, store, id, "cancelled{2001 0 0 2001}")
	})
}

func TestLastMembersThatEndTogetherLetInTheFollowUp(t *testing.T) {
	onEveryEngine(t, func(t *testing.T, open func() storage.Engine) {
		const batches = 25
		stores := []storage.Engine{open(), open()}
		for range batches {
			insertBatch(t, stores[0], mail, 4)
		}
		members := fetch(t, stores[0], "a#1", mailRoute, 4*batches)
		for i := range batches {
			var replicas sync.WaitGroup
			for n, store := range stores { // each ends members of two batches, in opposite orders
				results := []storage.Result{members[4*i+n].Succeeded(), members[4*((i+1)%batches)+2+n].Succeeded()}
				results[0], results[n] = results[n], results[0]
				replicas.Go(func() {
					if written, err := store.Settle(t.Context(), results); len(written) != 2 {
						t.Errorf("wrote %v, with the error %v", written, err)
					}
				})
			}
			replicas.Wait()
		}
		for _, followUp := range fetch(t, stores[0], "a#2", notifyRoute, batches) {
			testkit.Equal(t, "counts", followUp.Progress, storage.Progress{Total: 4, Finished: 4})
		}
	})
}

func TestSweepCountsTheMembersThatEndedUncounted(t *testing.T) {
	onEveryEngine(t, func(t *testing.T, open func() storage.Engine) {
		store := open()
		id := insertBatch(t, store, mail, 1)
		member := fetchMail(t, store, "a#1")
		member.MemberOf = 0
		settle(t, store, member.Succeeded())
		time.Sleep(5 * time.Millisecond)
		_, err := store.Maintain(t.Context(), storage.Retention{Failed: time.Hour, Finished: 1})
		testkit.NoError(t, errors.Join(err, store.Sweep(t.Context(), []string{"email"}, true)))
		expectBatch(t, store, id, "finished{1 1 0 0}")
		fetch(t, store, "a#2", notifyRoute, 1)
	})
}

func TestOnlyAValidClaimSavesAndTheValueOutlastsARerun(t *testing.T) {
	onEveryEngine(t, func(t *testing.T, open func() storage.Engine) {
		const value = `{"z":9007199254740993,"a":"\u0000é\\\"\u2028", "n":1.10}`
		store, task := open(), mail
		task.Carried = map[string]string{"ten\x00ant": "a\x00\xff\u2028"}
		insert(t, store, task)
		save := func(claim storage.Fetched, value string) bool {
			written, err := store.Save(t.Context(), claim.ClaimID, []byte(value))
			testkit.NoError(t, err)
			return written
		}
		first := fetchMail(t, store, "a#1")
		testkit.Equal(t, "saved", first.Saved == nil && save(first, "1") && save(first, value), true)
		settle(t, store, crash(first.Claim))
		second := fetchMail(t, store, "b#1")
		testkit.Equal(t, "by the replica that lost it", save(first, "2"), false)
		settle(t, store, fail(second.Claim))
		testkit.Equal(t, "after the end", save(second, "3"), false)
		rerun(t, store, first.ID)
		third := fetchMail(t, store, "b#2")
		for _, got := range [][]byte{second.Saved, third.Saved, lookUp(t, store, first.ID).Saved} {
			testkit.Equal(t, "value", string(got), value)
		}
		testkit.Equal(t, "the rest", fmt.Sprint(string(third.Args), third.Carried, third.LastError), fmt.Sprint("1", task.Carried, "no"))
		testkit.Equal(t, "created", third.Created.Equal(lookUp(t, store, first.ID).Created), true)
	})
}

func TestAMergedTasksIDAnswersForTheOneThatWasKept(t *testing.T) {
	onEveryEngine(t, func(t *testing.T, open func() storage.Engine) {
		store := open()
		var ids []int64
		for n, replace := range []bool{false, false, true, true, false} {
			id, err := store.Insert(t.Context(), storage.Task{Pool: "email", Name: "mail", Args: fmt.Append(nil, n), Unique: new("u"), Replace: replace})
			testkit.NoError(t, err)
			ids = append(ids, id)
			storetest.Admit(t, store, "email")
		}
		for _, id := range ids {
			kept := lookUp(t, store, id)
			testkit.Equal(t, "kept", fmt.Sprint(kept.ID, string(kept.Args)), fmt.Sprint(ids[3], "3"))
		}
		unfinished, err := store.Unfinished(t.Context(), ids)
		testkit.NoError(t, err)
		testkit.Equal(t, "unfinished", fmt.Sprint(unfinished), fmt.Sprint(ids[3:4]))
		testkit.Equal(t, "cancelled", cancel(t, store, ids[1]), storage.Cancelled)
		rerun(t, store, ids[4])
		storetest.Admit(t, store, "email")
		settle(t, store, fetchMail(t, store, "a#1").Succeeded())

		for _, unknown := range []int64{0, -1, 999} {
			_, lookupErr := store.Lookup(t.Context(), unknown)
			_, cancelErr := storage.Cancel(t.Context(), store, storage.Filter{ID: unknown})
			for _, err := range []error{lookupErr, cancelErr, storage.Rerun(t.Context(), store, storage.Filter{ID: unknown})} {
				testkit.Equal(t, fmt.Sprint("id ", unknown), err, storage.ErrNotFound)
			}
		}
	})
}

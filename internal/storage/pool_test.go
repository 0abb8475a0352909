package storage_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/poolhouse/poolhouse/internal/storage"
	"github.com/poolhouse/poolhouse/internal/storetest"
	"github.com/poolhouse/poolhouse/internal/testkit"
)

// keyed drives the pool "email" by hand. Its tasks' arguments are their labels.
type keyed struct {
	t     *testing.T
	store storage.Engine
	storage.Admission
	claims  map[string]storage.Fetched
	fetches int
}

func onEveryPool(t *testing.T, test func(*keyed)) {
	onEveryEngine(t, func(t *testing.T, open func() storage.Engine) {
		test(&keyed{t: t, store: open(), Admission: storage.Admission{Pool: "email", MaxPerKey: 1}, claims: map[string]storage.Fetched{}})
	})
}

// add stores tasks such as a0, whose key is a. One that starts with x has none, with u the
// unique key "u", and with r replaces on that.
func (k *keyed) add(labels string) {
	k.t.Helper()
	for label := range strings.FieldsSeq(labels) {
		task := storage.Task{Pool: "email", Name: "mail", Args: []byte(`"` + label + `"`)}
		switch label[0] {
		case 'x':
		case 'u', 'r':
			task.Unique, task.Replace = new("u"), label[0] == 'r'
		default:
			task.Key = new(label[:1])
		}
		insert(k.t, k.store, task)
	}
}

// claim admits, and returns the labels of up to that many tasks.
func (k *keyed) claim(limit int) string {
	k.t.Helper()
	_, err := k.store.Admit(k.t.Context(), k.Admission)
	testkit.NoError(k.t, err)
	k.fetches++
	fetched, err := k.store.Claim(k.t.Context(), storetest.Fetch(storage.Token("a", uint64(k.fetches)), []storage.Route{mailRoute}, limit))
	testkit.NoError(k.t, err)
	var labels []string
	for _, task := range fetched {
		label := strings.Trim(string(task.Args), `"`)
		labels, k.claims[label] = append(labels, label), task
	}
	return strings.Join(labels, " ")
}

func (k *keyed) expect(when, want string) {
	k.t.Helper()
	testkit.Equal(k.t, when, k.claim(100), want)
}

func (k *keyed) end(label string, how func(storage.Claim) storage.Result) {
	k.t.Helper()
	time.Sleep(2 * time.Millisecond) // SQLite's times are in milliseconds
	testkit.Equal(k.t, "written", settle(k.t, k.store, how(k.claims[label].Claim)), 1)
}

func (k *keyed) task(label string) storage.Filter { return storage.Filter{ID: k.claims[label].ID} }

func (k *keyed) withdraw() bool {
	k.t.Helper()
	found, err := k.store.Withdraw(k.t.Context(), mailRoute, "u")
	testkit.NoError(k.t, err)
	return found
}

func (k *keyed) poll() storage.News {
	k.t.Helper()
	news, err := k.store.Poll(k.t.Context(), []storage.Interest{{Pool: "email"}, {Pool: "other"}})
	testkit.NoError(k.t, err)
	testkit.Equal(k.t, "the other pool", news[1], storage.News{})
	return news[0]
}

var succeed = storage.Claim.Succeeded

func fail(c storage.Claim) storage.Result       { return c.Failed(errors.New("no")) }
func retryLater(c storage.Claim) storage.Result { return c.RetryIn(time.Hour, errors.New("no")) }
func crash(c storage.Claim) storage.Result      { return c.Crashed(nil) }

func TestAKeyIsPassedOnOnlyWhenItsTaskHasEnded(t *testing.T) {
	onEveryPool(t, func(k *keyed) {
		k.add("a0 a1 a2 a3 b0")
		k.expect("at first", "a0 b0")
		k.end("a0", crash)
		k.expect("after a crash", "a0")
		k.end("a0", storage.Claim.Interrupted)
		k.expect("after an interruption", "a0")
		k.end("a0", retryLater)
		k.expect("during the wait for a retry", "")
		testkit.NoError(k.t, k.store.Rerun(k.t.Context(), k.task("a0")))
		k.expect("after that", "a0")

		k.end("a0", fail)
		testkit.NoError(k.t, k.store.Rerun(k.t.Context(), k.task("a0")))
		k.expect("after a failure and a rerun", "a1")
		k.end("a1", retryLater)
		_, err := k.store.Cancel(k.t.Context(), k.task("a1"))
		testkit.NoError(k.t, err)
		k.expect("after a cancellation", "a2")
		k.end("a2", succeed)
		k.expect("after a success", "a3")
		k.end("a3", succeed)
		k.expect("at last", "a0")
	})
}

func TestSweepFindsTheTasksOfItsPoolsThatEndedWithoutALook(t *testing.T) {
	onEveryPool(t, func(k *keyed) {
		finds := func(pool string, thorough bool) bool {
			testkit.NoError(k.t, k.store.Sweep(k.t.Context(), []string{pool}, thorough))
			return k.poll().Unadmitted
		}
		unreported := func(c storage.Claim) storage.Result { c.Keyed = false; return c.Succeeded() }
		k.add("a0 a1")
		k.expect("at first", "a0")
		testkit.Equal(k.t, "while it runs", finds("email", false) || finds("email", true), false)
		k.end("a0", unreported)
		k.expect("before the sweep", "")
		testkit.Equal(k.t, "for another pool", finds("other", false) || finds("other", true), false)
		testkit.Equal(k.t, "for its own", finds("email", false), true)
		k.expect("after it", "a1")
		k.end("a1", unreported)
		testkit.Equal(k.t, "with none behind it", fmt.Sprint(finds("email", false), finds("email", true)), "false true")
	})
}

func TestOrdersOfKeys(t *testing.T) {
	for admission, want := range map[storage.Admission]string{
		{MaxPerKey: 1}:             "a0 a1 a2 a3 b0 b1 b2 x0",
		{MaxPerKey: 2}:             "a0 a1 a2 a3 b0 b1 b2 x0",
		{MaxPerKey: 1, Fair: true}: "a0 b0 x0 a1 b1 a2 b2 a3",
		{MaxPerKey: 2, Fair: true}: "a0 a1 b0 b1 x0 a2 a3 b2",
	} {
		t.Run(want, func(t *testing.T) {
			onEveryPool(t, func(k *keyed) {
				k.MaxPerKey, k.Fair = admission.MaxPerKey, admission.Fair
				k.add("a0 a1 a2 a3 b0 b1 b2 x0")
				var starts []string
				for label := k.claim(1); label != ""; label = k.claim(1) {
					starts = append(starts, label)
					k.end(label, succeed)
				}
				testkit.Equal(k.t, "starts", strings.Join(starts, " "), want)
			})
		})
	}
}

func TestMaxPerKeyCanChange(t *testing.T) {
	onEveryPool(t, func(k *keyed) {
		k.MaxPerKey = 4
		k.add("a0 a1 a2 a3 a4 a5")
		testkit.Equal(k.t, "two of the four", k.claim(2), "a0 a1")
		k.MaxPerKey, k.Lowered = 1, true
		k.expect("when it is lower", "")
		k.end("a0", succeed)
		k.expect("while one still runs", "")
		k.MaxPerKey, k.Lowered = 3, false
		k.end("a1", succeed)
		k.expect("when it is higher", "a2 a3 a4")
	})
}

func TestTasksThatRanUnderAHigherMaxPerKeyComeBackInOrder(t *testing.T) {
	onEveryPool(t, func(k *keyed) {
		k.MaxPerKey = 3
		k.add("a0 a1 a2")
		k.expect("at first", "a0 a1 a2")
		testkit.Equal(k.t, "the limit on record", k.poll().MaxPerKey, 3)
		k.MaxPerKey, k.Lowered = 1, true
		k.expect("when it is lower", "")
		testkit.Equal(k.t, "the limit on record then", k.poll().MaxPerKey, 0)
		k.Lowered = false
		for _, label := range []string{"a2", "a0", "a1"} {
			k.end(label, crash)
		}
		for _, label := range []string{"a0", "a1", "a2"} {
			k.expect("the next", label)
			k.end(label, succeed)
		}
	})
}

func TestTasksThatWereJustAdmittedHideNoneThatHasWaitedLonger(t *testing.T) {
	onEveryPool(t, func(k *keyed) {
		for n := range 120 {
			insert(k.t, k.store, storage.Task{Pool: "email", Name: "mail", Args: mail.Args, Key: new(fmt.Sprint(n))})
		}
		k.add("x0")
		time.Sleep(300 * time.Millisecond)
		storetest.Admit(k.t, k.store, "email")
		backlogs, err := k.store.Backlogs(k.t.Context(), nil, time.Minute, time.Minute)
		testkit.NoError(k.t, err)
		testkit.Equal(k.t, "it shows", backlogs["email"].OldestDue >= 290*time.Millisecond, true)
	})
}

func TestWithdrawFindsATaskThatIsBeingReplaced(t *testing.T) {
	onEveryPool(t, func(k *keyed) {
		random := rand.New(rand.NewPCG(1, 1))
		for range 60 {
			k.add("r1")
			var replacing sync.WaitGroup
			replacing.Go(func() {
				k.add("r2")
				storetest.Admit(k.t, k.store, "email")
			})
			time.Sleep(time.Duration(random.IntN(1000)) * time.Microsecond)
			testkit.Equal(k.t, "found", k.withdraw(), true)
			replacing.Wait()
		}
	})
}

func TestHeldTasksAreNotDueAndTheirWaitDoesNotCount(t *testing.T) {
	onEveryPool(t, func(k *keyed) {
		k.add("a0 a1 a2")
		k.expect("at first", "a0")
		time.Sleep(300 * time.Millisecond)
		k.end("a0", succeed)
		admitted := time.Now()
		storetest.Admit(k.t, k.store, "email")
		backlogs, err := k.store.Backlogs(k.t.Context(), nil, time.Minute, time.Minute)
		testkit.NoError(k.t, err)
		if got := backlogs["email"]; got.Due != 1 || got.Held != 1 || got.OldestDue > time.Since(admitted)+5*time.Millisecond {
			k.t.Errorf("got %+v", got)
		}
	})
}

func TestDuplicatesAreMerged(t *testing.T) {
	onEveryPool(t, func(k *keyed) {
		k.MaxPerKey = 5
		for _, c := range [][2]string{{"u1 u2 u3", "u1"}, {"r1 r2 r3", "r3"}, {"u1 r2 u3", "r2"}, {"r1 u2", "r1"}} {
			k.add(c[0])
			k.expect(c[0]+" at once", c[1])
			k.add(c[0])
			k.expect(c[0]+" during a run", "")
			k.end(c[1], succeed)
			k.expect(c[0]+" after it", c[1])
			k.end(c[1], succeed)
			for label := range strings.FieldsSeq(c[0]) {
				k.add(label)
				storetest.Admit(k.t, k.store, "email")
			}
			k.expect(c[0]+" one by one", c[1])
			k.end(c[1], succeed)
			k.expect("at the end", "")
		}
	})
}

func TestATaskThatHasStartedIsNeitherReplacedNorWithdrawn(t *testing.T) {
	onEveryPool(t, func(k *keyed) {
		k.add("u1 u2")
		testkit.Equal(k.t, "before the merging, and again", fmt.Sprint(k.withdraw(), k.withdraw()), "true false")
		k.expect("after that", "")

		for _, how := range []func(storage.Claim) storage.Result{crash, storage.Claim.Interrupted, retryLater} {
			k.add("u1")
			k.expect("the first", "u1")
			testkit.Equal(k.t, "withdrawn while it runs", k.withdraw(), false)
			k.end("u1", how)
			k.add("r2")
			storetest.Admit(k.t, k.store, "email")
			testkit.Equal(k.t, "its successor, and again", fmt.Sprint(k.withdraw(), k.withdraw()), "true false")
			testkit.NoError(k.t, k.store.Rerun(k.t.Context(), k.task("u1")))
			k.expect("the first again", "u1")
			k.end("u1", fail)
		}
		k.add("u3")
		testkit.Mentions(k.t, k.store.Rerun(k.t.Context(), k.task("u1")), "has the same unique key")
	})
}

func TestReplicasThatRaceKeepEachKeysOrderAndLimit(t *testing.T) {
	onEveryEngine(t, func(t *testing.T, open func() storage.Engine) {
		const keys, perKey, limit = 4, 20, 2
		var mu sync.Mutex
		var unfinished [keys][]int
		var left atomic.Int32
		left.Store(keys * perKey)
		var replicas sync.WaitGroup
		for replica := range keys {
			store, random := open(), rand.New(rand.NewPCG(1, uint64(replica)))
			replicas.Go(func() {
				for n := 0; left.Load() > 0 && !t.Failed(); n++ {
					var stored error
					if n < perKey {
						mu.Lock()
						unfinished[replica] = append(unfinished[replica], n)
						mu.Unlock()
						stored = storetest.Insert(t.Context(), store, storage.Task{Pool: "email", Name: "mail", Args: fmt.Append(nil, replica, n), Key: new(fmt.Sprint(replica))})
					}
					_, admitted := store.Admit(t.Context(), storage.Admission{Pool: "email", MaxPerKey: limit, Lowered: n%7 == 0})
					tasks, err := store.Claim(t.Context(), storetest.Fetch(storage.Token(fmt.Sprint(replica), uint64(n)), []storage.Route{mailRoute}, 3))
					for _, task := range tasks {
						var key, number int
						_, _ = fmt.Sscan(string(task.Args), &key, &number)
						result := task.RetryIn(0, errors.New("no"))
						mu.Lock()
						if i := slices.Index(unfinished[key], number); i < 0 || i >= limit {
							t.Errorf("task %d of key %d started with %v unfinished", number, key, unfinished[key])
						} else if random.IntN(4) > 0 {
							result, unfinished[key] = task.Succeeded(), slices.Delete(unfinished[key], i, i+1)
							left.Add(-1)
						}
						mu.Unlock()
						for written := []storage.ClaimID(nil); len(written) == 0 && err == nil; { // another claim may have the row locked
							written, err = store.Settle(t.Context(), []storage.Result{result})
						}
					}
					if err = errors.Join(stored, admitted, err); err != nil || n > 5000 {
						t.Errorf("in round %d, with %d tasks left: %v", n, left.Load(), err)
					}
					time.Sleep(10 * time.Millisecond) // SQLite's writers do not queue
				}
			})
		}
		replicas.Wait()
	})
}

func TestAPausedPoolHasNoTaskToClaim(t *testing.T) {
	onEveryPool(t, func(k *keyed) {
		testkit.NoError(k.t, k.store.SetPaused(k.t.Context(), "email", true))
		k.add("a0 x0")
		testkit.Equal(k.t, "paused", k.poll(), storage.News{Unadmitted: true, Paused: true})
		k.expect("while paused", "")
		testkit.NoError(k.t, k.store.SetPaused(k.t.Context(), "email", false))
		testkit.Equal(k.t, "resumed", k.poll(), storage.News{})
		k.expect("after that", "a0 x0")
	})
}

func TestARateDealsItsBurstOnceForAllReplicas(t *testing.T) {
	onEveryEngine(t, func(t *testing.T, open func() storage.Engine) {
		stores, asked := []storage.Engine{open(), open()}, 0
		reserve := func(r storage.Reservation, turns int) storage.Turns {
			r.Turns, asked = turns, asked+1
			dealt, err := stores[asked%2].Reserve(t.Context(), r)
			testkit.NoError(t, err)
			return dealt
		}
		hourly := storage.Reservation{Pool: "email", Interval: time.Hour, Burst: 5}
		testkit.Equal(t, "at first", len(reserve(hourly, 3).Times), 3)
		rest := reserve(hourly, 3)
		testkit.Equal(t, "the rest, and the next", fmt.Sprint(len(rest.Times), time.Until(rest.Next).Round(10*time.Minute)), "2 1h0m0s")
		testkit.Equal(t, "then", len(reserve(hourly, 3).Times), 0)
		hourly.Turns = 2
		testkit.NoError(t, stores[0].Unreserve(t.Context(), hourly))
		testkit.Equal(t, "what was given back", len(reserve(hourly, 3).Times), 2)

		quick := reserve(storage.Reservation{Pool: "email", Interval: 100 * time.Millisecond, Burst: 1}, 9).Times
		testkit.Equal(t, "a higher rate holds at once", len(quick) > 0, true)
		other := reserve(storage.Reservation{Pool: "other", Interval: 100 * time.Millisecond, Burst: 1}, 9).Times
		testkit.Equal(t, "an idle pool's turns", fmt.Sprint(len(other), other[1].Sub(other[0])), "2 100ms")
		huge := storage.Reservation{Pool: "huge", Interval: 24 * time.Hour, Burst: 1_000_000}
		testkit.Equal(t, "a burst of centuries", len(reserve(huge, 500).Times), 500)
	})
}

package durable_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/poolhouse/poolhouse/durable"
	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/storage"
	"github.com/poolhouse/poolhouse/internal/storetest"
	"github.com/poolhouse/poolhouse/internal/testkit"
)

func (s *service) run(n int, options ...durable.Option) {
	s.t.Helper()
	testkit.NoError(s.t, mail.Run(s.ctx, n, options...))
}

// expectStarted waits for those tasks, and then long enough for any others.
func expectStarted(t *testing.T, started *seen[int], want ...int) {
	t.Helper()
	started.await(t, len(want))
	time.Sleep(aFewPolls)
	testkit.Equal(t, "started", fmt.Sprint(slices.Sorted(slices.Values(started.all()))), fmt.Sprint(want))
}

func TestKeysAreComparedExactlyWithinOnePool(t *testing.T) {
	inEveryMode(t, func(t *testing.T, yaml func(string) string) {
		g, fax, elsewhere := newGate(), durable.Define[int]("email", "fax"), durable.Define[int]("other", "mail")
		s := newService(t, yaml("pools: {email: {core: 20, max: 20}, other: {}}")).start(mail.Handle(g.handle), fax.Handle(g.handle), elsewhere.Handle(g.handle))
		long := strings.Repeat("k", 10_000)
		for n, key := range []string{"", "a", "A", "a ", "a\x00", "a\xff", "a\xfe", long, long + "!"} {
			s.run(n, durable.Key(key))
			testkit.NoError(t, fax.Run(s.ctx, 100+n, durable.Key(key)))
		}
		s.run(9, durable.Unique("a"))
		testkit.NoError(t, elsewhere.Run(s.ctx, 10, durable.Key("a")))
		expectStarted(t, &g.started, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10)
		g.open()
		g.started.await(t, 20)
		testkit.Mentions(t, mail.Run(s.ctx, 1, durable.Key("a"), durable.Replace("b")), "Key")
	})
}

func TestOneWorkerStartsKeysInThePoolsOrder(t *testing.T) {
	for settings, want := range map[string]string{
		"order: fifo":               "a0 a1 a2 a3 b0 b1 b2 x0",
		"order: fifo, maxPerKey: 2": "a0 a1 a2 a3 b0 b1 b2 x0",
		"order: fair":               "a0 b0 x0 a1 b1 a2 b2 a3",
		"order: fair, maxPerKey: 2": "a0 a1 b0 b1 x0 a2 a3 b2",
	} {
		t.Run(settings, func(t *testing.T) {
			inEveryMode(t, func(t *testing.T, yaml func(string) string) {
				var ran seen[string]
				note := durable.Define[string]("email", "note")
				s := newService(t, yaml("pools: {email: {max: 1, paused: true, "+settings+"}}")).start(note.Handle(func(ctx context.Context, label string) error {
					time.Sleep(5 * time.Millisecond) // SQLite's times are in milliseconds
					return ran.handle(ctx, label)
				}))
				for label := range strings.FieldsSeq("a0 a1 a2 a3 b0 b1 b2") {
					testkit.NoError(t, note.Run(s.ctx, label, durable.Key(label[:1])))
				}
				testkit.NoError(t, note.Run(s.ctx, "x0"))
				s.email().Resume()
				testkit.Equal(t, "starts", strings.Join(ran.await(t, 8), " "), want)
			})
		})
	}
}

func TestAKeyKeepsItsOrderOnThreeReplicasThroughDelaysAndRetries(t *testing.T) {
	storetest.OnEach(t, func(t *testing.T, db storetest.Database) {
		var ran seen[int]
		handler := mail.Handle(func(ctx context.Context, n int) error {
			if n%4 == 0 && executor.Attempt(ctx) == 1 {
				return errors.New("not yet")
			}
			return ran.handle(ctx, n)
		})
		var replicas []*service
		for range 3 {
			replicas = append(replicas, start(t, db, "max: 4, retry: {attempts: 2, backoff: 30ms}", handler))
		}
		for n := range 30 {
			replicas[n%3].run(n, durable.Key(fmt.Sprint(n%2)), durable.After(time.Duration(n%7)*30*time.Millisecond))
		}
		last := [2]int{-2, -1}
		for _, n := range ran.await(t, 30) {
			testkit.Equal(t, "the next of its key", n, last[n%2]+2)
			last[n%2] = n
		}
	})
}

func TestMaxPerKeyReloads(t *testing.T) {
	inEveryMode(t, func(t *testing.T, yaml func(string) string) {
		var started seen[int]
		finish := make(chan struct{})
		pool := func(settings string) string { return yaml("pools: {email: {core: 8, max: 8, " + settings + "}}") }
		s := newService(t, pool("maxPerKey: 4, paused: true")).start(mail.Handle(func(_ context.Context, n int) error {
			started.add(n)
			<-finish
			return nil
		}))
		defer close(finish)
		s.send(6, durable.Key("k"))
		time.Sleep(aFewPolls)

		testkit.NoError(t, s.pools.Apply(parse(t, pool("maxPerKey: 1"))))
		expectStarted(t, &started, 1)
		testkit.NoError(t, s.pools.Apply(parse(t, pool("maxPerKey: 3"))))
		finish <- struct{}{}
		expectStarted(t, &started, 1, 2, 3, 4)
	})
}

func TestUniqueTaskRunsOnceMoreIfItIsStoredDuringARun(t *testing.T) {
	inEveryMode(t, func(t *testing.T, yaml func(string) string) {
		g, fax := newGate(), durable.Define[int]("email", "fax")
		s := newService(t, yaml("pools: {email: {core: 8, max: 8, maxPerKey: 3}}")).start(mail.Handle(g.handle), fax.Handle(g.handle))
		s.run(1, durable.Unique("a\x00"))
		s.run(2, durable.Replace(""))
		testkit.NoError(t, fax.Run(s.ctx, 3, durable.Unique("")))
		g.started.await(t, 3)

		s.run(4, durable.Unique("a\x00"))
		s.run(99, durable.Unique("a\x00"))
		s.run(99, durable.Unique(""), durable.After(time.Hour))
		s.run(5, durable.Replace(""))
		testkit.NoError(t, fax.Run(s.ctx, 99, durable.Unique("")))
		for _, want := range []bool{true, false} {
			found, err := fax.Withdraw(s.ctx, "")
			testkit.NoError(t, err)
			testkit.Equal(t, "found", found, want)
		}
		expectStarted(t, &g.started, 1, 2, 3)
		g.open()
		expectStarted(t, &g.started, 1, 2, 3, 4, 5)
		s.expectNoLoss()
	})
}

func TestAHandlerStoresItsOwnSuccessor(t *testing.T) {
	inEveryMode(t, func(t *testing.T, yaml func(string) string) {
		var ran seen[int]
		s := newService(t, yaml("pools: {email: {}}")).start(mail.Handle(func(ctx context.Context, n int) error {
			if ran.add(n); n == 3 {
				return nil
			}
			return mail.Run(ctx, n+1, durable.Unique("k"))
		}))
		s.send(1, durable.Unique("k"))
		testkit.Equal(t, "ran", fmt.Sprint(ran.await(t, 3)), "[1 2 3]")
	})
}

func TestAReplicaWithoutAHandlerMergesAndAdmits(t *testing.T) {
	storetest.OnEach(t, func(t *testing.T, db storetest.Database) {
		store, web := db.Open(t), start(t, db, "max: 1")
		tx, err := db.SQL(t).BeginTx(t.Context(), nil)
		testkit.NoError(t, err)
		web.send(3, durable.Replace("k"), durable.After(time.Hour), durable.InTx(tx))
		web.send(3, durable.Key("k"), durable.InTx(tx))
		testkit.NoError(t, tx.Commit())
		testkit.Equal(t, "the one that is kept", string(awaitStored(t, store, 1, storage.Delayed)[0].Args), "3")
		await(t, "the counts", func() bool {
			b := web.snapshot().Pools[0].Backlog
			return b != nil && b.Due == 1 && b.Delayed == 1 && b.Held == 2
		})
	})
}

func TestOpenTransactionsHoldUpNoKeyAndNoCall(t *testing.T) {
	for name, level := range map[string]sql.IsolationLevel{"read committed": sql.LevelReadCommitted, "repeatable read": sql.LevelRepeatableRead} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var ran seen[int]
			db := storetest.Postgres(t)
			s, app := start(t, db, "max: 1", mail.Handle(ran.handle)), db.SQL(t)
			begin := func() *sql.Tx {
				tx, err := app.BeginTx(t.Context(), &sql.TxOptions{Isolation: level})
				testkit.NoError(t, err)
				return tx
			}
			first, second := begin(), begin()
			s.run(1, durable.Key("k"), durable.InTx(first))
			s.run(9, durable.Replace("a"), durable.InTx(second))
			s.run(2, durable.Unique("b"), durable.InTx(first))
			s.run(3, durable.Unique("a"), durable.After(time.Second))
			s.run(9, durable.Unique("b"), durable.InTx(second))
			s.run(4, durable.Unique("a"), durable.InTx(first))
			s.run(5, durable.Key("k"))
			found, err := mail.Withdraw(s.ctx, "b")
			testkit.Equal(t, "withdrawn", fmt.Sprint(found, err), "false <nil>")
			ran.await(t, 2)

			testkit.NoError(t, errors.Join(second.Rollback(), first.Commit()))
			testkit.Equal(t, "ran", fmt.Sprint(slices.Sorted(slices.Values(ran.await(t, 5)))), "[1 2 3 4 5]")
			awaitStored(t, db.Open(t), 5, storage.Finished)
			await(t, "the lines to be empty", func() bool { return db.Count(t, "poolhouse_line")+db.Count(t, "poolhouse_look") == 0 })
		})
	}
}

func TestAKeyGoesOnWhenItsTaskIsDeletedByHand(t *testing.T) {
	storetest.OnEach(t, func(t *testing.T, db storetest.Database) {
		var ran seen[int]
		s := start(t, db, "max: 1", mail.Handle(ran.handle))
		s.run(1, durable.Key("k"), durable.After(time.Hour))
		s.run(2, durable.Key("k"))
		awaitStored(t, db.Open(t), 1, storage.Delayed)
		db.Exec(t, "DELETE FROM {schema}river_job WHERE id = 1")
		testkit.Equal(t, "ran", fmt.Sprint(ran.await(t, 1)), "[2]")
	})
}

func TestAReplacementWaitsOnlyAsLongAsTheOlderTaskIsLocked(t *testing.T) {
	t.Parallel()
	db, ran := storetest.Postgres(t), new(seen[int])
	s := start(t, db, "max: 1", mail.Handle(ran.handle))
	s.run(1, durable.Replace("k"), durable.After(time.Hour))
	awaitStored(t, db.Open(t), 1, storage.Delayed)
	tx, err := db.SQL(t).BeginTx(t.Context(), nil)
	testkit.NoError(t, err)
	_, err = tx.ExecContext(t.Context(), "SELECT FROM "+db.Schema+".river_job WHERE id = 1 FOR UPDATE")
	testkit.NoError(t, err)
	s.run(2, durable.Replace("k"))
	expectStarted(t, ran)
	testkit.NoError(t, tx.Rollback())
	expectStarted(t, ran, 2)
}

func TestALowerMaxPerKeyHoldsOnceTheReplicaWithTheHigherHasGone(t *testing.T) {
	storetest.OnEach(t, func(t *testing.T, db storetest.Database) {
		store, s := db.Open(t), start(t, db, "maxPerKey: 1", mail.Handle(new(seen[int]).handle))
		s.send(3, durable.Key("k"), durable.After(time.Hour))
		awaitStored(t, store, 2, storage.Held)
		await(t, "another replica to let them in", func() bool {
			db.Exec(t, `INSERT INTO {schema}poolhouse_look (queue, key, mode) SELECT queue, key, mode FROM {schema}poolhouse_line`)
			_, err := store.Admit(t.Context(), storage.Admission{Pool: "email", MaxPerKey: 3})
			testkit.NoError(t, err)
			return len(stored(t, store, storage.Held)) == 0
		})
		awaitStored(t, store, 2, storage.Held)
	})
}

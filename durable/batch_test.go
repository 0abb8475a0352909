package durable_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/poolhouse/poolhouse/durable"
	"github.com/poolhouse/poolhouse/durable/postgres"
	"github.com/poolhouse/poolhouse/internal/storetest"
	"github.com/poolhouse/poolhouse/internal/testkit"
)

var notify = durable.Define[string]("notices", "notify")

func TestABatchRunsOnSeveralReplicasAndItsFollowUpOnce(t *testing.T) {
	storetest.OnEach(t, func(t *testing.T, db storetest.Database) {
		var notices seen[string]
		var fixed atomic.Bool
		yaml := db.YAML("pools: {email: {durable: true, max: 8}, notices: {durable: true}}")
		for range 2 {
			newService(t, yaml, carryTenant).start(
				mail.Handle(func(ctx context.Context, n int) error {
					if n%50 == 0 && !fixed.Load() || tenantOf(ctx) != "acme" || durable.Current(ctx).BatchID == 0 {
						return errors.New("bounced")
					}
					return nil
				}),
				notify.Handle(func(ctx context.Context, upload string) error {
					return notices.handle(ctx, fmt.Sprintln(upload, tenantOf(ctx), durable.Current(ctx).BatchID, durable.Current(ctx).Batch))
				}))
		}
		web, rows := newService(t, yaml, carryTenant).start(), make([]int, 200)
		for n := range rows {
			rows[n] = n
		}
		batch, err := mail.SubmitAll(withTenant(web.ctx, "acme"), durable.Each(rows), notify.Afterwards("a.csv"))
		testkit.NoError(t, err)
		info := web.await(batch)
		testkit.Equal(t, "the batch", fmt.Sprint(info.Name, " ", info.State, info.Batch), "mail failed{200 196 4 0}")
		web.await(web.list(durable.Filter{Name: "notify"})[0])

		var failed []string
		for _, id := range []durable.ID{0, batch, batch + 1} {
			for member, err := range durable.Members(web.ctx, id, durable.Filter{State: durable.Failed}) {
				testkit.NoError(t, err)
				failed = append(failed, string(member.Args))
			}
		}
		testkit.Equal(t, "failed members", fmt.Sprint(failed), "[150 100 50 0]")

		fixed.Store(true)
		testkit.NoError(t, durable.Rerun(web.ctx, batch))
		info = web.await(batch)
		testkit.Equal(t, "after Rerun", fmt.Sprint(info.State, info.Batch), "finished{200 200 0 0}")
		testkit.Equal(t, "follow-ups", strings.Join(notices.all(), ""), fmt.Sprintln("a.csv acme", batch, "{200 196 4 0}"))
	})
}

func TestABatchInATransactionIsAllOrNoneEvenIfThatCommits(t *testing.T) {
	storetest.OnEach(t, func(t *testing.T, db storetest.Database) {
		s, text, broken := start(t, db, "max: 1"), durable.Define[string]("email", "text"), errors.New("line 1501")
		refuse := `CREATE TRIGGER refuse AFTER INSERT ON river_job WHEN new.args ->> 'args' = '"bad"' BEGIN SELECT raise(ABORT, 'refused'); END`
		if db.IsPostgres() {
			refuse = `ALTER TABLE {schema}river_job ADD CONSTRAINT refused CHECK (args ->> 'args' <> '"bad"')`
		}
		db.Exec(t, refuse)
		endingIn := func(last string, err error) func(func(string, error) bool) {
			return func(yield func(string, error) bool) {
				for range 1500 {
					yield("good", nil)
				}
				yield(last, err)
			}
		}
		own, err := durable.OpenDB(parse(t, emailPool(db, "max: 1")), storetest.Drivers()...)
		testkit.NoError(t, err)
		defer own.Close()
		tx, err := own.BeginTx(t.Context(), nil)
		testkit.NoError(t, err)
		inTx := durable.InTx(tx)
		_, err = text.SubmitAll(s.ctx, endingIn("", broken), inTx)
		testkit.Equal(t, "the source's error", errors.Is(err, broken), true)
		testkit.Equal(t, "it is logged", strings.Contains(s.logText(), broken.Error()), false)
		_, err = text.SubmitAll(s.ctx, endingIn(strings.Repeat("x", 1<<20), nil), inTx)
		testkit.Mentions(t, err, "member 1501", "1 MiB")
		_, err = text.SubmitAll(s.ctx, endingIn("bad", nil), inTx, mail.Afterwards(1))
		testkit.Mentions(t, err, "refused")
		_, err = text.SubmitAll(s.ctx, endingIn("", nil), inTx, durable.Replace("k"))
		testkit.Mentions(t, err, "Replace")
		_, err = text.SubmitAll(s.ctx, endingIn("", nil), inTx, text.Afterwards(strings.Repeat("x", 1<<20)))
		testkit.Mentions(t, err, `follow-up "text"`, "1 MiB")

		batch, err := text.SubmitAll(s.ctx, durable.Each([]string{"a", "b"}), inTx, mail.Afterwards(1))
		testkit.NoError(t, err)
		single := s.submit(1, inTx, durable.Key("k"))
		_, err = durable.Lookup(s.ctx, batch)
		testkit.Equal(t, "before the commit", errors.Is(err, durable.ErrNotFound), true)
		testkit.NoError(t, tx.Commit())
		testkit.Equal(t, "after it", fmt.Sprint(len(s.list(durable.Filter{})), s.lookUp(batch).Batch, s.lookUp(single).Key), "4 {2 0 0 0}k")
	})
}

func TestABatchsSourceMayBeAQueryInItsOwnTransaction(t *testing.T) {
	t.Parallel()
	db, text := storetest.Postgres(t), durable.Define[string]("email", "text")
	s := start(t, db, "max: 1")
	conn, err := pgx.Connect(t.Context(), db.URL)
	testkit.NoError(t, err)
	defer conn.Close(t.Context())
	tx, err := conn.Begin(t.Context())
	testkit.NoError(t, err)
	rows, err := tx.Query(t.Context(), `SELECT repeat(n || E'\n', 20000) FROM generate_series(1000, 1099) AS n`) // more than stays in memory
	testkit.NoError(t, err)
	_, err = text.SubmitAll(s.ctx, func(yield func(string, error) bool) {
		for row := ""; rows.Next(); {
			if err := rows.Scan(&row); !yield(row, err) {
				return
			}
		}
	}, postgres.InTx(tx))
	testkit.NoError(t, errors.Join(err, tx.Commit(t.Context())))
	n := 1099
	for info, err := range durable.List(s.ctx, durable.Filter{}) {
		testkit.Equal(t, fmt.Sprint("row ", n), err == nil && string(info.Args) == `"`+strings.Repeat(fmt.Sprint(n, `\n`), 20000)+`"`, true)
		n--
	}
	testkit.Equal(t, "the last", n, 999)
}

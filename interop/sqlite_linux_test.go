package interop

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"regexp"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	_ "github.com/mattn/go-sqlite3" // registers the driver "sqlite3"

	"github.com/poolhouse/poolhouse/durable"
	"github.com/poolhouse/poolhouse/internal/storetest"
	"github.com/poolhouse/poolhouse/internal/testkit"
)

func openWithMattn(t *testing.T, db storetest.Database) *sql.DB {
	own, err := sql.Open("sqlite3", db.File()+"?_busy_timeout=60000&_txlock=immediate")
	testkit.NoError(t, err)
	t.Cleanup(func() { testkit.NoError(t, own.Close()) })
	_, err = own.ExecContext(t.Context(), "CREATE TABLE orders (number integer)")
	testkit.NoError(t, err)
	return own
}

func TestMattnsSQLiteSharesTheStoresFileWhicheverOpensItFirst(t *testing.T) {
	for _, mattnFirst := range []bool{true, false} {
		t.Run(fmt.Sprint("mattn first: ", mattnFirst), func(t *testing.T) {
			const writers, each = 3, 60
			db, own := storetest.SQLite(t), (*sql.DB)(nil)
			if mattnFirst {
				own = openWithMattn(t, db)
			}
			mail, mailed := durable.Define[int]("email", "mail"), make(chan int, 2*writers*each)
			pools, ctx := newPools(t, db.YAML("pools: {email: {durable: true, max: 4}}"))
			_, err := durable.Start(ctx, pools, storetest.Drivers(), mail.Handle(func(_ context.Context, order int) error {
				mailed <- order
				return nil
			}))
			testkit.NoError(t, err)
			if !mattnFirst {
				own = openWithMattn(t, db)
			}
			own.SetMaxIdleConns(0) // so that it also keeps opening and closing the file

			placeOrder := func(order int) error {
				tx, err := own.BeginTx(ctx, nil)
				if err != nil {
					return err
				}
				_, err = tx.ExecContext(ctx, "INSERT INTO orders VALUES (?)", order)
				if order%10 == 0 {
					_, batchErr := mail.SubmitAll(ctx, durable.Each([]int{order}), mail.Afterwards(-order), durable.Key("k"), durable.InTx(tx))
					return errors.Join(err, batchErr, tx.Commit())
				}
				return errors.Join(err, mail.Run(ctx, order, durable.InTx(tx)), tx.Commit(), mail.Run(ctx, -order))
			}
			var last atomic.Int64
			var placing sync.WaitGroup
			for range writers {
				placing.Go(func() {
					for range each {
						if err := placeOrder(int(last.Add(1))); err != nil {
							t.Error(err)
						}
					}
				})
			}
			placing.Wait()
			distinct := map[int]bool{}
			for range 2 * writers * each {
				distinct[receive(t, mailed)] = true
			}
			testkit.NoError(t, pools.Shutdown(ctx))

			var health string
			testkit.NoError(t, own.QueryRowContext(ctx, "PRAGMA integrity_check").Scan(&health))
			testkit.Equal(t, "the file, orders and mails", fmt.Sprint(health, " ", db.Count(t, "orders"), len(distinct)), fmt.Sprint("ok ", writers*each, 2*writers*each))
		})
	}
}

// Without its lock, another process would take the file for unused, and delete its log.
func TestClosingTheStoreLeavesMattnsSQLiteItsLocks(t *testing.T) {
	db := storetest.SQLite(t)
	store := db.Open(t)
	openWithMattn(t, db)
	testkit.NoError(t, store.Close())

	file, err := os.Stat(db.File())
	testkit.NoError(t, err)
	locks, err := os.ReadFile("/proc/locks")
	testkit.NoError(t, err)
	held := regexp.MustCompile(fmt.Sprintf(`POSIX .*:%d `, file.Sys().(*syscall.Stat_t).Ino))
	testkit.Equal(t, "a POSIX lock on the file", held.Match(locks), true)
}

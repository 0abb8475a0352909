package interop

import (
	"context"
	"database/sql"
	"path/filepath"
	"testing"

	_ "github.com/mattn/go-sqlite3" // registers the driver "sqlite3"

	"github.com/poolhouse/poolhouse/durable"
	"github.com/poolhouse/poolhouse/internal/storetest"
	"github.com/poolhouse/poolhouse/internal/testkit"
)

func TestHandlersUseMattnsSQLiteOnAFileBesideTheStore(t *testing.T) {
	db := storetest.SQLite(t)
	own, err := sql.Open("sqlite3", filepath.Join(filepath.Dir(db.File()), "shop.db"))
	testkit.NoError(t, err)
	defer own.Close()
	_, err = own.ExecContext(t.Context(), "CREATE TABLE receipt (number integer)")
	testkit.NoError(t, err)

	const count = 20
	save, saved := durable.Define[int]("email", "save"), make(chan error, count)
	pools, ctx := newPools(t, db.YAML("pools: {email: {durable: true, max: 4}}"))
	_, err = durable.Start(ctx, pools, storetest.Drivers(), save.Handle(func(ctx context.Context, number int) error {
		_, err := own.ExecContext(ctx, "INSERT INTO receipt VALUES (?)", number)
		saved <- err
		return err
	}))
	testkit.NoError(t, err)
	for number := range count {
		testkit.NoError(t, save.Run(ctx, number))
	}
	for range count {
		testkit.NoError(t, receive(t, saved))
	}

	var receipts int
	testkit.NoError(t, own.QueryRowContext(ctx, "SELECT count(DISTINCT number) FROM receipt").Scan(&receipts))
	testkit.Equal(t, "receipts", receipts, count)
	var health string
	testkit.NoError(t, db.SQL(t).QueryRowContext(ctx, "PRAGMA integrity_check").Scan(&health))
	testkit.Equal(t, "the store's file", health, "ok")
}

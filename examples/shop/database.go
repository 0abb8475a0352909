package main

import (
	"context"
	"database/sql"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"go.uber.org/fx"
	_ "modernc.org/sqlite" // the driver "sqlite"
)

// shop_files stands in for a bucket that all replicas reach, and whose files expire.
const tables = `
CREATE TABLE IF NOT EXISTS shop_orders (cart TEXT PRIMARY KEY, email TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS shop_products (sku TEXT PRIMARY KEY, name TEXT NOT NULL, cents INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS shop_files (name TEXT, part INTEGER, content TEXT NOT NULL, PRIMARY KEY (name, part));`

// openDatabase connects to the store's database, as InTx needs.
func openDatabase(lc fx.Lifecycle, url string) (db *sql.DB, err error) {
	setUp := tables
	if path, ok := strings.CutPrefix(url, "sqlite:"); ok {
		if db, err = sql.Open("sqlite", path+"?_pragma=busy_timeout(5000)&_txlock=immediate"); err != nil {
			return nil, err
		}
		db.SetMaxOpenConns(1) // SQLite has one writer, and a queue here is fairer than its lock
	} else {
		cfg, err := pgxpool.ParseConfig(url)
		if err != nil {
			return nil, err
		}
		cfg.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeExec // works through PgBouncer
		db = stdlib.OpenDB(*cfg.ConnConfig)
		db.SetMaxOpenConns(8)
		setUp = "SELECT pg_advisory_xact_lock(hashtext('shop'));" + tables // replicas may start together
	}
	lc.Append(fx.StartStopHook(func(ctx context.Context) error {
		_, err := db.ExecContext(ctx, setUp)
		return err
	}, db.Close))
	return db, nil
}

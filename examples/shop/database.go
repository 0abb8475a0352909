package main

import (
	"context"
	"database/sql"

	"go.uber.org/fx"

	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/durable"
)

// shop_files stands in for a bucket that all replicas reach, and whose files expire.
const tables = `
CREATE TABLE IF NOT EXISTS shop_orders (cart TEXT PRIMARY KEY, email TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS shop_products (sku TEXT PRIMARY KEY, name TEXT NOT NULL, cents INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS shop_files (name TEXT, part INTEGER, content TEXT NOT NULL, PRIMARY KEY (name, part));`

// openDatabase connects to the store's database, as InTx needs.
func openDatabase(lc fx.Lifecycle, cfg *config.Config) (*sql.DB, error) {
	db, err := durable.OpenDB(cfg, drivers...)
	if err != nil {
		return nil, err
	}
	lc.Append(fx.StartStopHook(func(ctx context.Context) error {
		if _, err := db.ExecContext(ctx, tables); err == nil {
			return nil
		}
		_, err := db.ExecContext(ctx, tables) // of two replicas that create them together, one fails at first
		return err
	}, db.Close))
	return db, nil
}

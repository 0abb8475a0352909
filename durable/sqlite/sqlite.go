// Package sqlite keeps the tasks of durable pools in an SQLite file, for a service
// that runs on one machine. It needs no cgo.
//
//	durable.Module(sqlite.Driver())
//
// The store's URL is sqlite: and a path, as in sqlite:poolhouse.db or
// sqlite:/var/lib/shop/tasks.db.
package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riversqlite"
	"github.com/riverqueue/river/rivermigrate"
	_ "modernc.org/sqlite" // registers the driver "sqlite"

	"github.com/poolhouse/poolhouse/durable"
	"github.com/poolhouse/poolhouse/durable/internal/sqlengine"
	"github.com/poolhouse/poolhouse/internal/storage"
)

// Driver opens stores whose URL starts with sqlite:.
func Driver() durable.Driver { return durable.Driver(storage.NewDriver(connect, "sqlite")) }

func connect(storeURL, _ string) (storage.Engine, error) {
	path, err := pathOf(storeURL)
	if err != nil {
		return nil, err
	}
	// A write-ahead log lets readers go on beside the writer. Transactions take the
	// write lock at once, because SQLite cannot wait for it halfway through one.
	tasks, err := open(path, "_pragma=journal_mode(WAL)&_txlock=immediate")
	if err != nil {
		return nil, err
	}
	reports, err := open(path, "_pragma=query_only(true)")
	if err != nil {
		return nil, errors.Join(err, tasks.Close())
	}
	return sqlengine.New(sqlengine.Database{
		Location: "sqlite:" + path, File: path,
		Tasks: tasks, Leases: tasks, Reports: reports,
		NewMigrator: func(cfg *rivermigrate.Config) (*rivermigrate.Migrator[*sql.Tx], error) {
			return rivermigrate.New(riversqlite.New(tasks), cfg)
		},
		NewClient: func(cfg *river.Config) (*river.Client[*sql.Tx], error) {
			return river.NewClient(riversqlite.New(tasks), cfg)
		},
		Dialect: dialect,
		Exclusively: func(ctx context.Context, migrate func(context.Context) error) error {
			if _, err := os.Stat(filepath.Dir(path)); err != nil {
				return fmt.Errorf("its directory must exist: %w", err)
			}
			return migrateAmongOthers(ctx, migrate)
		},
	}), nil
}

func pathOf(storeURL string) (string, error) {
	_, path, _ := strings.Cut(storeURL, ":")
	path = strings.TrimPrefix(path, "//")
	switch {
	case path == "":
		return "", errors.New("sqlite: needs a path, as in sqlite:poolhouse.db")
	case path == ":memory:":
		return "", errors.New("a database in memory would not survive a crash: give a path, or leave out durable: true")
	case strings.Contains(path, "://"): // the path is logged, and this one may hold a password
		return "", errors.New("sqlite: takes a path, not another URL")
	case strings.Contains(path, "?"):
		return "", errors.New("sqlite: takes a path without options after it, since poolhouse sets the ones that it needs")
	}
	return filepath.Abs(path)
}

// open returns a single connection. SQLite has one writer at a time, and goroutines
// take turns more fairly in Go than by retrying for its lock.
func open(path, options string) (*sql.DB, error) {
	file := url.URL{
		Scheme:   "file",
		Path:     "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"),
		RawQuery: "_pragma=busy_timeout(5000)&" + options,
	}
	db, err := sql.Open("sqlite", file.String())
	if err == nil {
		db.SetMaxOpenConns(1)
	}
	return db, err
}

// migrateAmongOthers tries again after a failure. Each migration is a
// transaction, so the process that loses a race for one fails cleanly, and finds it
// done the next time.
func migrateAmongOthers(ctx context.Context, migrate func(context.Context) error) error {
	const tries, pause = 20, 50 * time.Millisecond
	for try := 1; ; try++ {
		err := migrate(ctx)
		if err == nil || try == tries {
			return err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return err
		}
	}
}

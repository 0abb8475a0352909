// Package sqlite keeps the tasks of durable pools in an SQLite file, for a service
// that runs on one machine. It needs no cgo.
//
//	durable.Module(sqlite.Driver())
//
// The store's URL is sqlite: and a path, as in sqlite:poolhouse.db or
// sqlite:/var/lib/shop/tasks.db.
//
// On Linux, importing this package makes modernc.org/sqlite use open file description
// locks, so that another driver in the process can share a file with it.
package sqlite

import (
	"database/sql"
	"errors"
	"net/url"
	"path/filepath"
	"strings"

	"github.com/riverqueue/river/riverdriver/riversqlite"
	"github.com/riverqueue/river/rivermigrate"

	"github.com/poolhouse/poolhouse/durable"
	"github.com/poolhouse/poolhouse/durable/internal/sqlengine"
	"github.com/poolhouse/poolhouse/internal/storage"
)

// Driver opens stores whose URL starts with sqlite:, sqlite3: or file:.
func Driver() durable.Driver {
	return durable.Driver(storage.NewDriver(dialect.Name, connect, openForApplication))
}

// forWriting has a write-ahead log, which lets readers go on beside the writer. Transactions take the
// write lock at once, because SQLite cannot wait for it halfway through one.
const forWriting = "_pragma=journal_mode(WAL)&_txlock=immediate"

func connect(storeURL, _ string) (storage.Engine, error) {
	path, warnings, err := pathOf(storeURL)
	if err != nil {
		return nil, err
	}
	tasks, tasksErr := open(path, forWriting)
	lookups, lookupsErr := open(path, "_pragma=query_only(true)")
	reports, reportsErr := open(path, "_pragma=query_only(true)")
	anchor, anchorErr := open(path, "_pragma=query_only(true)")
	if err := errors.Join(tasksErr, lookupsErr, reportsErr, anchorErr); err != nil {
		return nil, err // they differ only in constants, so all have failed
	}
	lookups.SetMaxOpenConns(4) // so that one slow list holds up no other
	return anchored{path: path, anchor: anchor, Engine: sqlengine.New(sqlengine.Database{
		Location: "sqlite:" + path, Warnings: warnings, File: path, Dialect: dialect,
		Tasks: tasks, Leases: tasks, Lookups: lookups, Reports: reports, Run: new(runner).run, Classify: classify, CheckTx: checkTx,
		NewMigrator: func(cfg *rivermigrate.Config) (*rivermigrate.Migrator[*sql.Tx], error) {
			return rivermigrate.New(riversqlite.New(tasks), cfg)
		},
	})}, nil
}

// openForApplication lifts the limit of one connection, with which a query inside a loop over another's rows would hang.
func openForApplication(storeURL string) (*sql.DB, error) {
	path, _, err := pathOf(storeURL)
	if err != nil {
		return nil, err
	}
	db, err := open(path, forWriting)
	if err == nil {
		db.SetMaxOpenConns(0)
	}
	return db, err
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

// Package sqlengine is the [storage.Engine] for SQL databases, and the only package that
// knows the stored format. A driver's package gives it connections and a [Dialect].
//
// Tasks are rows of River's table, which River's migrator creates. The rest is our own
// SQL, because River's client fixes what a pool may change at any moment, and its
// maintenance takes every row of the table for its own.
package sqlengine

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/riverqueue/river/rivermigrate"

	"github.com/poolhouse/poolhouse/internal/storage"
)

// Database is what a driver knows about one database.
type Database struct {
	// Location is the database's URL, with a full path and without a password.
	Location string
	// Warnings are about that URL.
	Warnings []string
	// Schema holds the tables. It is empty for a database without schemas.
	Schema string
	// File is the database's file. It is empty for a server.
	File    string
	Dialect Dialect

	// Tasks is for reading and writing tasks. Leases is for heartbeats, which must get through under any
	// load. Lookups is for reads that must not wait for a writer, and Reports for slow ones. They may be the same.
	Tasks, Leases, Lookups, Reports *sql.DB
	// Run runs the statements as one transaction, on one of those. If it fails, any rows
	// that it has scanned mean nothing.
	Run func(ctx context.Context, db *sql.DB, statements []Statement) error
	// Classify tells what kind of error the database has returned.
	Classify func(error) Failure

	// NewMigrator calls River's constructor with its driver for this database.
	NewMigrator func(*rivermigrate.Config) (*rivermigrate.Migrator[*sql.Tx], error)

	// The rest may be nil.

	// BeginMigration makes the transaction the only one that migrates the store.
	BeginMigration func(context.Context, *sql.Tx) error
	// Reindex is [storage.Engine.Reindex], with the SQL of each index by its name. Without
	// it, Migrate builds the indexes.
	Reindex func(ctx context.Context, indexes map[string]string) error
	// Hazard returns one that only this kind of database can have, or "".
	Hazard func(context.Context) (string, error)
	// CheckTx fails if an application's transaction would harm the store.
	CheckTx func(context.Context, storage.Query) error
}

// Statement is one SQL statement.
type Statement struct {
	SQL  string
	Args []any
	// Scan, if not nil, is called for each row.
	Scan func(Row) error
	// Bare means that the statement only reads, and needs none of a transaction's settings.
	Bare bool
	// Frequent means that it is worth preparing, and that one plan serves all its calls.
	Frequent bool
	// Unsynced means that the commit need not wait for the disk, since its loss would do no harm.
	Unsynced bool
}

// Read scans the statement's result to its end, which is when one outside a transaction commits.
func (s Statement) Read(rows storage.Rows) (err error) {
	for rows.Next() {
		if s.Scan != nil && err == nil {
			err = s.Scan(rows)
		}
	}
	return cmp.Or(err, rows.Err())
}

// Row is a row of a statement's result.
type Row interface{ Scan(into ...any) error }

// Failure is a kind of error that the engine acts on. Any other is 0.
type Failure int

const (
	// Busy means that another transaction was in the way.
	Busy Failure = iota + 1
	// Refused means that the database does not accept the data.
	Refused
	// Denied means that the user lacks a right.
	Denied
)

// engine implements [storage.Engine], where its methods are documented.
type engine struct {
	db     Database
	expand *strings.Replacer
}

// New returns the engine for db.
func New(db Database) storage.Engine { return &engine{db, db.Dialect.Expander(db.Schema)} }

func (e *engine) Location() string { return e.db.Location }

func (e *engine) Remote() bool { return e.db.File == "" }

func (e *engine) Warnings() []string { return e.db.Warnings }

func (e *engine) Close() error {
	return errors.Join(e.db.Reports.Close(), e.db.Lookups.Close(), e.db.Leases.Close(), e.db.Tasks.Close())
}

func (e *engine) run(ctx context.Context, db *sql.DB, statements ...Statement) error {
	for i := range statements {
		statements[i].SQL = e.expand.Replace(statements[i].SQL)
	}
	return e.withCure(e.db.Run(ctx, db, statements))
}

// longestStep limits a transaction of a call that may have any number, and so has no limit of its own.
const longestStep = time.Minute

// step is run for such a transaction.
func (e *engine) step(ctx context.Context, db *sql.DB, statements ...Statement) error {
	ctx, cancel := context.WithTimeout(ctx, longestStep)
	defer cancel()
	return e.run(ctx, db, statements...)
}

func (e *engine) withCure(err error) error {
	if err != nil && e.db.Classify(err) == Denied {
		return fmt.Errorf("%w; run poolhouse migrate with the service's YAML as a user who owns the tables or may create them, "+
			"and grant the service's user the use of the schema, its tables and its sequences", err)
	}
	return err
}

func statement(query string, args ...any) Statement { return Statement{SQL: query, Args: args} }

// inOrder returns a statement for each of the queries, which all take the same arguments.
func inOrder(queries []string, args ...any) (statements []Statement) {
	for _, query := range queries {
		statements = append(statements, statement(query, args...))
	}
	return statements
}

func (s Statement) each(scan func(Row) error) Statement {
	s.Scan = scan
	return s
}

// scan is each for a statement whose last row is all that matters.
func (s Statement) scan(into ...any) Statement {
	return s.each(func(row Row) error { return row.Scan(into...) })
}

func (s Statement) frequent() Statement {
	s.Frequent = true
	return s
}

func (s Statement) unsynced() Statement {
	s.Unsynced = true
	return s
}

func (s Statement) bare() Statement {
	s.Bare = true
	return s
}

// gather is each for a statement with a single column.
func gather[T any](s Statement, all *[]T) Statement {
	return s.each(func(row Row) error {
		*all = append(*all, *new(T))
		return row.Scan(&(*all)[len(*all)-1])
	})
}

// collect runs a statement, and has scan read each row.
func collect[T any](ctx context.Context, e *engine, db *sql.DB, s Statement, scan func(Row, *T) error) ([]T, error) {
	all := []T{}
	err := e.run(ctx, db, s.each(func(row Row) error {
		all = append(all, *new(T))
		return scan(row, &all[len(all)-1])
	}))
	if err != nil {
		return nil, err
	}
	return all, nil
}

// oneColumn is the scan argument of collect for a query with a single column.
func oneColumn[T any](row Row, value *T) error { return row.Scan(value) }

// eachID is a query for the ids in the JSON array $1.
const eachID = `SELECT cast(value AS bigint) FROM {each}`

// jsonList is an argument for {each}. Its elements have only text and numbers, so they encode.
func jsonList[T any](list []T) string {
	text, _ := storage.Marshal(list)
	return string(text)
}

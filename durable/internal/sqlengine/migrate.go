package sqlengine

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"os"

	"github.com/riverqueue/river/rivermigrate"
)

// Migration is one change to our own tables and indexes. Its number is its place in the
// dialect's list, from 1, and poolhouse_migration has those that are done. That is apart
// from the format's number: replicas refuse a higher format, but not a later migration,
// so a migration must leave the store fit for the release before it.
type Migration struct {
	// SQL is run in one transaction.
	SQL string
	// Index is set if SQL only creates that index on one of River's tables. It is then run
	// whenever the index is missing, since a migration of River's may rebuild the table. And
	// it is never run otherwise, since on PostgreSQL even IF NOT EXISTS would wait for every
	// open transaction that has stored a task.
	Index string
}

// CreateTables is the first migration of every dialect. It is done if the store has a
// format, since the first stores kept no record of their migrations. Those may have
// some of the tables, if their first start was cut short.
var CreateTables = Migration{SQL: `
	CREATE TABLE IF NOT EXISTS {schema}poolhouse_replica (id text PRIMARY KEY, seen_ms bigint NOT NULL, handles text NOT NULL);
	CREATE TABLE IF NOT EXISTS {schema}poolhouse_schedule (name text PRIMARY KEY, first_seen_ns bigint NOT NULL, last_success_ns bigint);
	CREATE TABLE IF NOT EXISTS {schema}poolhouse_firing (
		schedule text NOT NULL, due_ns bigint NOT NULL, skipped boolean NOT NULL, PRIMARY KEY (schedule, due_ns));
	CREATE TABLE IF NOT EXISTS {schema}poolhouse_format (version integer PRIMARY KEY);
	INSERT INTO {schema}poolhouse_format VALUES (1) ON CONFLICT DO NOTHING`}

// CreateDueIndex finds a queue's due tasks by their kind, which River's indexes cannot.
// Every available task has no finalized_at. That condition only keeps River's own
// queries, such as an older replica's fetch, from choosing this index and sorting the backlog.
var CreateDueIndex = Migration{Index: "poolhouse_due", SQL: `
	CREATE INDEX poolhouse_due ON {schema}river_job (queue, kind, scheduled_at, id) WHERE state = 'available' AND finalized_at IS NULL`}

func (e *engine) Migrate(ctx context.Context) error {
	return e.db.Exclusively(ctx, func(ctx context.Context) error {
		if _, err := e.format(ctx, e.db.Tasks); err != nil {
			return err
		}
		migrator, err := e.db.NewMigrator(&rivermigrate.Config{Schema: e.db.Schema, Logger: slog.New(slog.DiscardHandler)})
		if err != nil {
			return err
		}
		if _, err := migrator.Migrate(ctx, rivermigrate.DirectionUp, nil); err != nil {
			return err
		}
		for i, migration := range e.db.Dialect.Migrations {
			if err := e.apply(ctx, i+1, migration); err != nil {
				return fmt.Errorf("migration %d: %w", i+1, err)
			}
		}
		return nil
	})
}

// apply looks before it starts a transaction. So a start that finds nothing to do needs
// no right to create anything, and on SQLite waits for no writer.
func (e *engine) apply(ctx context.Context, number int, migration Migration) error {
	if done, err := e.isDone(ctx, e.db.Tasks, number, migration); err != nil || done {
		return err
	}
	return e.inTransaction(ctx, func(tx *sql.Tx) error {
		if done, err := e.isDone(ctx, tx, number, migration); err != nil || done {
			return err
		}
		return e.exec(ctx, tx, migration.SQL+fmt.Sprintf(`;
			CREATE TABLE IF NOT EXISTS {schema}poolhouse_migration (number integer PRIMARY KEY);
			INSERT INTO {schema}poolhouse_migration VALUES (%d) ON CONFLICT DO NOTHING`, number))
	})
}

func (e *engine) isDone(ctx context.Context, db querier, number int, migration Migration) (done bool, err error) {
	if migration.Index != "" {
		return e.exists(ctx, db, migration.Index)
	}
	if migration == CreateTables {
		version, err := e.format(ctx, db)
		return version > 0, err
	}
	if recorded, err := e.exists(ctx, db, "poolhouse_migration"); err != nil || !recorded {
		return false, err
	}
	err = e.row(ctx, db, `SELECT EXISTS (SELECT 1 FROM {schema}poolhouse_migration WHERE number = $1)`, number).Scan(&done)
	return done, err
}

func (e *engine) exists(ctx context.Context, db querier, name string) (exists bool, err error) {
	err = e.row(ctx, db, e.db.Dialect.Exists, name).Scan(&exists)
	return exists, err
}

func (e *engine) ownIndexes() (names []string) {
	for _, migration := range e.db.Dialect.Migrations {
		if migration.Index != "" {
			names = append(names, migration.Index)
		}
	}
	return names
}

func (e *engine) Check(ctx context.Context) error {
	if e.db.File != "" {
		if _, err := os.Stat(e.db.File); err != nil {
			return err // connecting would create the file
		}
	}
	version, err := e.format(ctx, e.db.Tasks)
	if err == nil && version == 0 {
		return errors.New("it has no tables of poolhouse; a service with a durable pool creates them when it starts")
	}
	return err
}

// format returns that of the tables, or 0 if there are none. One that is too new is an error.
func (e *engine) format(ctx context.Context, db querier) (version int, err error) {
	if exists, err := e.exists(ctx, db, "poolhouse_format"); err != nil || !exists {
		return 0, err
	}
	err = e.row(ctx, db, `SELECT coalesce(max(version), 0) FROM {schema}poolhouse_format`).Scan(&version)
	if version > formatVersion {
		err = fmt.Errorf("its tables are in format %d, and this release reads up to %d: upgrade poolhouse", version, formatVersion)
	}
	return version, err
}

// Package taskstore keeps tasks in River's tables, for package durable and the
// poolhouse command. It is the only package that knows the stored format.
//
// River inserts, fetches, cancels, reruns, schedules and deletes the tasks, and
// keeps them unique. This package adds what River lacks: heartbeats of replicas,
// a check of who reports a result, and a record of the schedules' firings.
//
// It calls River's driver where River's client would fix what a pool may change
// at any moment: how many tasks to fetch, and of which kinds. River does not keep
// that interface or its tables stable, so go.mod pins its version.
package taskstore

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/rivermigrate"

	"github.com/poolhouse/poolhouse/config"
)

const (
	defaultURL    = "sqlite:poolhouse.db"
	defaultSchema = "poolhouse"
)

// Store is an open database. Its methods may be called concurrently.
type Store struct {
	db     *Database
	river  riverdriver.Executor
	expand *strings.Replacer
}

// Connect chooses the driver for cfg.Store. It does not touch the database yet.
func Connect(cfg *config.Config, drivers []Driver) (*Store, error) {
	url := cmp.Or(cfg.Store, defaultURL)
	driver, err := driverFor(url, drivers)
	if err != nil {
		return nil, err
	}
	db, err := driver.connect(url, cmp.Or(cfg.StoreSchema, defaultSchema))
	if err != nil {
		return nil, fmt.Errorf("executors.store: %w", err)
	}
	var prefix string
	if db.Schema != "" {
		prefix = `"` + db.Schema + `".`
	}
	expand := strings.NewReplacer(
		"{schema}", prefix,
		"{token}", db.Dialect.Token,
		"{now}", db.Dialect.Now,
		"{now_ms}", fmt.Sprintf(db.Dialect.Millis, db.Dialect.Now),
		"{oldest_ms}", fmt.Sprintf(db.Dialect.Millis, "min(scheduled_at)"),
	)
	return &Store{db: db, river: db.River.GetExecutor(), expand: expand}, nil
}

// Location is the store's URL, with a full path and without a password.
func (s *Store) Location() string { return s.db.Location }

// Remote reports whether one replica can lose the database while others still reach it.
func (s *Store) Remote() bool { return s.db.File == "" }

// Close closes the connections. It waits for the queries that are under way.
func (s *Store) Close() error {
	return errors.Join(s.db.Reports.Close(), s.db.Leases.Close(), s.db.Tasks.Close())
}

// ownTables are the tables beside River's.
var ownTables = []string{
	`CREATE TABLE IF NOT EXISTS {schema}poolhouse_format (version integer PRIMARY KEY)`,
	`CREATE TABLE IF NOT EXISTS {schema}poolhouse_replica (
		id text PRIMARY KEY, seen_ms bigint NOT NULL, handles text NOT NULL)`,
	`CREATE TABLE IF NOT EXISTS {schema}poolhouse_schedule (
		name text PRIMARY KEY, first_seen_ns bigint NOT NULL, last_success_ns bigint)`,
	`CREATE TABLE IF NOT EXISTS {schema}poolhouse_firing (
		schedule text NOT NULL, due_ns bigint NOT NULL, skipped boolean NOT NULL, PRIMARY KEY (schedule, due_ns))`,
}

// Migrate creates the tables, or brings them up to date.
func (s *Store) Migrate(ctx context.Context) error {
	return s.db.Migrate(ctx, func(ctx context.Context) error {
		version, err := s.version(ctx)
		if err != nil {
			return err
		}
		migrator, err := rivermigrate.New(s.db.River, &rivermigrate.Config{Schema: s.db.Schema, Logger: slog.New(slog.DiscardHandler)})
		if err != nil {
			return err
		}
		if _, err := migrator.Migrate(ctx, rivermigrate.DirectionUp, nil); err != nil || version == formatVersion {
			return err
		}
		for _, create := range ownTables {
			if err := s.exec(ctx, s.db.Tasks, create); err != nil {
				return err
			}
		}
		return s.exec(ctx, s.db.Tasks, `INSERT INTO {schema}poolhouse_format VALUES ($1) ON CONFLICT DO NOTHING`, formatVersion)
	})
}

// Check fails unless the tables exist in a format that this release reads. It changes nothing.
func (s *Store) Check(ctx context.Context) error {
	if s.db.File != "" {
		if _, err := os.Stat(s.db.File); err != nil {
			return err // connecting would create the file
		}
	}
	version, err := s.version(ctx)
	if err == nil && version == 0 {
		return errors.New("it has no tables of poolhouse; a service with a durable pool creates them when it starts")
	}
	return err
}

// version returns the format of the tables, or 0 if there are none. A format
// that is too new is an error.
func (s *Store) version(ctx context.Context) (version int, err error) {
	exists, err := s.river.TableExists(ctx, &riverdriver.TableExistsParams{Schema: s.db.Schema, Table: "poolhouse_format"})
	if err != nil || !exists {
		return 0, err
	}
	err = s.db.Tasks.QueryRowContext(ctx, s.expand.Replace(`SELECT coalesce(max(version), 0) FROM {schema}poolhouse_format`)).Scan(&version)
	if version > formatVersion {
		err = fmt.Errorf("its tables are in format %d, and this release reads up to %d: upgrade poolhouse", version, formatVersion)
	}
	return version, err
}

// querier is a *sql.DB or a *sql.Tx.
type querier interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

func (s *Store) exec(ctx context.Context, db querier, query string, args ...any) error {
	_, err := db.ExecContext(ctx, s.expand.Replace(query), args...)
	return err
}

// collect runs a query, and scans each row into the fields of a T that columns lists.
func collect[T any](ctx context.Context, s *Store, db querier, columns func(*T) []any, query string, args ...any) ([]T, error) {
	rows, err := db.QueryContext(ctx, s.expand.Replace(query), args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var all []T
	for rows.Next() {
		var row T
		if err := rows.Scan(columns(&row)...); err != nil {
			return nil, err
		}
		all = append(all, row)
	}
	return all, rows.Err()
}

// oneColumn is the columns argument of collect for a query with a single column.
func oneColumn[T any](value *T) []any { return []any{value} }

// inTransaction commits if do returns nil.
func (s *Store) inTransaction(ctx context.Context, do func(*sql.Tx) error) error {
	tx, err := s.river.Begin(ctx)
	if err != nil {
		return err
	}
	if err := do(s.db.River.UnwrapTx(tx)); err != nil {
		_ = tx.Rollback(ctx) // the first error says more
		return err
	}
	return tx.Commit(ctx)
}

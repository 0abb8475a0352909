package taskstore

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"

	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/rivermigrate"
)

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
		if _, err := migrator.Migrate(ctx, rivermigrate.DirectionUp, nil); err != nil {
			return err
		}
		if err := s.ensureDueIndex(ctx); err != nil || version == formatVersion {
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

// dueIndex finds a queue's due tasks by their kind, which River's indexes cannot.
// Every available task has no finalized_at. That condition only keeps River's own
// queries from choosing this index, which would make them sort the whole backlog.
const dueIndex = "poolhouse_due"

// ensureDueIndex runs at every start, because a migration of River's may rebuild the
// table. It looks first, since on PostgreSQL even IF NOT EXISTS waits for every open
// transaction that has stored a task.
func (s *Store) ensureDueIndex(ctx context.Context) error {
	exists, err := s.river.IndexExists(ctx, &riverdriver.IndexExistsParams{Schema: s.db.Schema, Index: dueIndex})
	if err != nil || exists {
		return err
	}
	return s.exec(ctx, s.db.Tasks, `CREATE INDEX IF NOT EXISTS `+dueIndex+` ON {schema}river_job (queue, kind, scheduled_at, id)
		WHERE state = 'available' AND finalized_at IS NULL`)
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

package sqlengine

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"time"
)

// This file looks at a database that may have no store yet, and changes nothing.

func (e *engine) Check(ctx context.Context) error {
	if e.db.File != "" {
		if _, err := os.Stat(e.db.File); err != nil {
			return err // connecting would create the file
		}
	}
	version, err := e.format(ctx, e.db.Tasks)
	if err == nil && version == 0 {
		return errors.New("it has no tables of poolhouse; poolhouse migrate creates them, and so does a service with a durable pool when it starts")
	}
	return e.withCure(err)
}

// River's client would fetch, rescue and delete our tasks as its own.
const sharedWithRiver = "the application uses River's tables there itself, and River would take the stored tasks for jobs of its own; " +
	"give the store another file, or on PostgreSQL another executors.storeSchema"

// inspect returns what makes the database unfit for a store, and the format.
func (e *engine) inspect(ctx context.Context) (hazards []string, version int, err error) {
	hasJobs, err := e.hasRows(ctx, "river_job", "true")
	if err != nil {
		return nil, 0, err
	}
	// A client renews the rows of its queues. That of 747164e has only the one.
	hasClient, err := e.hasRows(ctx, "river_queue",
		fmt.Sprintf(`name <> 'poolhouse_upkeep' AND %s > {now_ms} - %d`, e.db.Dialect.millis("updated_at"), (24*time.Hour).Milliseconds()))
	if err != nil {
		return nil, 0, err
	}
	// This comes last, or the first tasks of a replica that has just made the store would look foreign.
	if version, err = e.format(ctx, e.db.Tasks); err != nil {
		return nil, 0, err
	}
	if hasClient || hasJobs && version == 0 {
		hazards = append(hazards, sharedWithRiver)
	}
	if e.db.Hazard != nil {
		var hazard string
		if hazard, err = e.db.Hazard(ctx); hazard != "" {
			hazards = append(hazards, hazard)
		}
	}
	return hazards, version, err
}

func (e *engine) hasRows(ctx context.Context, table, condition string) (found bool, err error) {
	if exists, err := e.exists(ctx, e.db.Tasks, table, ""); err != nil || !exists {
		return false, err
	}
	err = e.row(ctx, e.db.Tasks, `SELECT EXISTS (SELECT 1 FROM {schema}`+table+` WHERE `+condition+`)`).Scan(&found)
	return found, err
}

// format returns that of the tables, or 0 if there are none. One that is too new is an error.
func (e *engine) format(ctx context.Context, db querier) (version int, err error) {
	if exists, err := e.exists(ctx, db, "poolhouse_format", ""); err != nil || !exists {
		return 0, err
	}
	err = e.row(ctx, db, `SELECT coalesce(max(version), 0) FROM {schema}poolhouse_format`).Scan(&version)
	if version > formatVersion {
		err = fmt.Errorf("its tables are in format %d, and this release reads up to %d: upgrade poolhouse", version, formatVersion)
	}
	return version, err
}

func (e *engine) exists(ctx context.Context, db querier, name, column string) (exists bool, err error) {
	err = e.row(ctx, db, e.db.Dialect.Exists, name, column).Scan(&exists)
	return exists, err
}

// querier is a *sql.DB or a *sql.Tx.
type querier interface {
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

func (e *engine) row(ctx context.Context, db querier, query string, args ...any) *sql.Row {
	return db.QueryRowContext(ctx, e.expand.Replace(query), args...)
}

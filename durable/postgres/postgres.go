// Package postgres keeps the tasks of durable pools in PostgreSQL, where any number
// of replicas share them.
//
//	durable.Module(postgres.Driver())
//
// The store's URL is one that pgx and libpq read, as in
// postgres://user:password@host/database?sslmode=require. It may be that of a pooler
// such as PgBouncer.
package postgres

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"regexp"

	"github.com/jackc/pgx/v5"
	"github.com/riverqueue/river/riverdriver/riverdatabasesql"
	"github.com/riverqueue/river/rivermigrate"

	"github.com/poolhouse/poolhouse/durable"
	"github.com/poolhouse/poolhouse/durable/internal/sqlengine"
	"github.com/poolhouse/poolhouse/internal/storage"
)

// Driver opens stores whose URL starts with postgres:// or postgresql://, or is a list
// of libpq's settings.
func Driver() durable.Driver {
	return durable.Driver(storage.NewDriver(name, connect, openForApplication))
}

// InTx is [durable.InTx] for a transaction of pgx.
func InTx(tx pgx.Tx) durable.Option {
	unwrap := func(database string) (storage.Query, error) {
		if tx == nil {
			return nil, errors.New("postgres.InTx was given a nil transaction")
		}
		if database != name {
			return nil, errors.New("postgres.InTx needs a store on PostgreSQL")
		}
		return func(ctx context.Context, statement string, args ...any) (storage.Rows, error) {
			return tx.Query(ctx, statement, args...)
		}, nil
	}
	return durable.Option(storage.NewOption(func(task *storage.Task) { task.Tx = unwrap }))
}

// reportConnections are for counts and upkeep. Heartbeats have one more connection.
const reportConnections = 2

// schemaName is what River accepts.
var schemaName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]{0,45}$`)

func connect(storeURL, schema string) (storage.Engine, error) {
	if !schemaName.MatchString(schema) {
		return nil, fmt.Errorf("storeSchema %q must have up to 46 letters, digits and underscores, and not start with a digit", schema)
	}
	settings, warnings, err := parse(storeURL, schema)
	if err != nil {
		return nil, err
	}
	s := newServer(settings.ConnConfig)
	tasks, leases, reports := s.open(int(settings.MaxConns)), s.open(1), s.open(reportConnections)
	return sqlengine.New(sqlengine.Database{
		Location: locationOf(settings.ConnConfig), Warnings: warnings, Schema: schema, Dialect: newDialect(schema),
		Tasks: tasks, Leases: leases, Lookups: tasks, Reports: reports, Run: s.run, Classify: classify,
		NewMigrator: func(cfg *rivermigrate.Config) (*rivermigrate.Migrator[*sql.Tx], error) {
			return rivermigrate.New(riverdatabasesql.New(tasks), cfg)
		},
		BeginMigration: func(ctx context.Context, tx *sql.Tx) error { return beginMigration(ctx, tx, schema) },
		Reindex: func(ctx context.Context, indexes map[string]string) error {
			return reindex(ctx, reports, schema, indexes)
		},
		Hazard: func(ctx context.Context) (string, error) { return encodingHazard(ctx, tasks) },
	}), nil
}

func openForApplication(storeURL string) (*sql.DB, error) {
	settings, _, err := parse(storeURL, "") // the store logs the warnings
	if err != nil {
		return nil, err
	}
	return newServer(settings.ConnConfig).open(int(settings.MaxConns)), nil
}

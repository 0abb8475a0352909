// Package sqlengine is the [storage.Engine] for SQL databases, and the only package that
// knows the stored format. A driver's package gives it connections and a [Dialect].
//
// Tasks are rows of River's table. River's migrator creates that, and River's client
// maintains it. The rest is our own SQL, because the client fixes what a pool may change
// at any moment, and River's driver interface is not stable.
package sqlengine

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/rivermigrate"

	"github.com/poolhouse/poolhouse/internal/storage"
)

// Database is what a driver knows about one database.
type Database struct {
	// Location is the database's URL, with a full path and without a password.
	Location string
	// Schema holds the tables. It is empty for a database without schemas.
	Schema string
	// File is the database's file. It is empty for a server.
	File string

	// Tasks is for reading and writing tasks. Leases is for heartbeats, which must
	// get through under any load, and Reports for slow reads. They may be the same.
	Tasks, Leases, Reports *sql.DB
	// NewMigrator and NewClient call River's constructors with its driver for this database.
	NewMigrator func(*rivermigrate.Config) (*rivermigrate.Migrator[*sql.Tx], error)
	NewClient   func(*river.Config) (*river.Client[*sql.Tx], error)
	// Exclusively calls migrate in such a way that replicas may do so at the same time.
	Exclusively func(ctx context.Context, migrate func(context.Context) error) error
	Dialect     Dialect
}

// Dialect holds the SQL that differs between databases. Any statement may use the
// placeholders that [New] lists.
type Dialect struct {
	// Name is the kind of database, as a [storage.Tx] is told.
	Name string
	// Migrations make our own tables and indexes. Only ever append to the list.
	Migrations []Migration

	// Now is the database's time, in the form of River's columns. Millis is a format
	// that turns such a time into milliseconds since 1970.
	Now, Millis string
	// Token, LastError and Args read a row of river_job: the last entry of attempted_by,
	// the text of the last entry of errors, and args as text.
	Token, LastError, Args string
	// AskToCancel is a row's metadata with cancel_attempted_at set.
	AskToCancel string
	// UseDueIndex follows the name river_job in a query that must read the index
	// poolhouse_due. It is empty if the connections' settings see to that.
	UseDueIndex string

	// Exists asks whether the store has a table or an index of that name.
	Exists string
	// Insert adds a row to river_job, and ends with the ON CONFLICT target of River's
	// unique index. Its arguments are text: the queue, kind, args, state, due time in UTC
	// and unique key in hexadecimal. The last two may be empty.
	Insert string
	// Claim takes the token, the queue, a JSON array of kinds and the limit. It returns
	// each task's id, kind, attempt, {crashes}, {due_ms} and {args}.
	Claim string
	// Settle takes a JSON array of [settlement], and returns the id and token of each that it wrote.
	Settle string
}

// engine implements [storage.Engine], where its methods are documented.
type engine struct {
	db     Database
	expand *strings.Replacer
}

// New returns the engine for db.
func New(db Database) storage.Engine {
	var prefix string
	if db.Schema != "" {
		prefix = `"` + db.Schema + `".`
	}
	d := db.Dialect
	return &engine{db, strings.NewReplacer(
		"{schema}", prefix,
		"{now}", d.Now,
		"{now_ms}", fmt.Sprintf(d.Millis, d.Now),
		"{due_ms}", fmt.Sprintf(d.Millis, "scheduled_at"),
		"{oldest_ms}", fmt.Sprintf(d.Millis, "min(scheduled_at)"),
		"{token}", d.Token,
		"{args}", d.Args,
		"{crashes}", `metadata ->> 'crashes'`,
	)}
}

func (e *engine) Location() string { return e.db.Location }

func (e *engine) Remote() bool { return e.db.File == "" }

func (e *engine) Close() error {
	return errors.Join(e.db.Reports.Close(), e.db.Leases.Close(), e.db.Tasks.Close())
}

// Maintain runs River's maintenance, which the replicas elect one of their number to
// do. It deletes old tasks, makes delayed ones available and rebuilds indexes.
func (e *engine) Maintain(ctx context.Context, keep storage.Retention, failed func(error)) error {
	const never = 100 * 365 * 24 * time.Hour
	workers := river.NewWorkers()
	river.AddWorker(workers, river.WorkFunc(func(context.Context, *river.Job[noJob]) error { return nil }))
	client, err := e.db.NewClient(&river.Config{
		Schema: e.db.Schema,
		Logger: slog.New(slog.NewTextHandler(errorLog(failed), &slog.HandlerOptions{Level: slog.LevelError})),

		CompletedJobRetentionPeriod: keep.Finished,
		CancelledJobRetentionPeriod: keep.Finished,
		DiscardedJobRetentionPeriod: keep.Failed,
		RescueStuckJobsAfter:        never, // heartbeats tell a dead replica from a long task, and River cannot
		ReindexerIndexNames:         append(river.ReindexerIndexNamesDefault(), e.ownIndexes()...),

		Workers:             workers,
		Queues:              map[string]river.QueueConfig{noJob{}.Kind(): {MaxWorkers: 1}},
		FetchOnlyKnownKinds: true,
		FetchPollInterval:   never,
		PollOnly:            true,
	})
	if err != nil {
		return err
	}
	// With ctx, the client would stop without handing over to another replica.
	if err := client.Start(context.Background()); err != nil {
		return err
	}
	<-ctx.Done()
	// If it cannot hand over in this time, its term simply runs out.
	stop, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	return client.Stop(stop)
}

// noJob is the kind of job that the client waits for, and never gets. River starts a
// client only if it has a queue and a worker.
type noJob struct{}

func (noJob) Kind() string { return "poolhouse_upkeep" }

// errorLog turns each line that River logs into an error.
type errorLog func(error)

func (failed errorLog) Write(line []byte) (int, error) {
	failed(errors.New(strings.TrimSpace(string(line))))
	return len(line), nil
}

// querier is a *sql.DB or a *sql.Tx.
type querier interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

func (e *engine) exec(ctx context.Context, db querier, query string, args ...any) error {
	_, err := db.ExecContext(ctx, e.expand.Replace(query), args...)
	return err
}

func (e *engine) row(ctx context.Context, db querier, query string, args ...any) *sql.Row {
	return db.QueryRowContext(ctx, e.expand.Replace(query), args...)
}

// collect runs a query, and has scan read each row.
func collect[T any](ctx context.Context, e *engine, db querier, scan func(*sql.Rows, *T) error, query string, args ...any) ([]T, error) {
	rows, err := db.QueryContext(ctx, e.expand.Replace(query), args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	all := []T{}
	for rows.Next() {
		var value T
		if err := scan(rows, &value); err != nil {
			return nil, err
		}
		all = append(all, value)
	}
	return all, rows.Err()
}

// oneColumn is the scan argument of collect for a query with a single column.
func oneColumn[T any](rows *sql.Rows, value *T) error { return rows.Scan(value) }

// inTransaction commits if do returns nil.
func (e *engine) inTransaction(ctx context.Context, do func(*sql.Tx) error) error {
	tx, err := e.db.Tasks.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	if err := do(tx); err != nil {
		_ = tx.Rollback() // the first error says more
		return err
	}
	return tx.Commit()
}

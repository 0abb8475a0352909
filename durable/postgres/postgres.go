// Package postgres keeps the tasks of durable pools in PostgreSQL, where any number
// of replicas share them.
//
//	durable.Module(postgres.Driver())
//
// The store's URL is one that pgx and libpq read, as in
// postgres://user:password@host/database?sslmode=require.
package postgres

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverdatabasesql"
	"github.com/riverqueue/river/rivermigrate"

	"github.com/poolhouse/poolhouse/durable"
	"github.com/poolhouse/poolhouse/durable/internal/sqlengine"
	"github.com/poolhouse/poolhouse/internal/storage"
)

const (
	// taskConnections is the default for the URL's pool_max_conns. Heartbeats have
	// one more connection, and reports share a few with River's maintenance.
	taskConnections, reportConnections = 8, 2
	// connectTimeout is the default for the URL's connect_timeout.
	connectTimeout = 10 * time.Second
)

// Driver opens stores whose URL starts with postgres:// or postgresql://.
func Driver() durable.Driver {
	return durable.Driver(storage.NewDriver(connect, "postgres", "postgresql"))
}

// InTx is [durable.InTx] for a transaction of pgx.
func InTx(tx pgx.Tx) durable.Option {
	unwrap := func(database string) (storage.Exec, error) {
		if tx == nil {
			return nil, errors.New("postgres.InTx was given a nil transaction")
		}
		if database != dialect.Name {
			return nil, errors.New("postgres.InTx needs a store on PostgreSQL")
		}
		return func(ctx context.Context, statement string, args ...any) error {
			_, err := tx.Exec(ctx, statement, args...)
			return err
		}, nil
	}
	return durable.Option(storage.NewOption(func(task *storage.Task) { task.Tx = unwrap }))
}

// schemaName is what River accepts.
var schemaName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]{0,45}$`)

func connect(storeURL, schema string) (storage.Engine, error) {
	if !schemaName.MatchString(schema) {
		return nil, fmt.Errorf("storeSchema %q must have up to 46 letters, digits and underscores, and not start with a digit", schema)
	}
	settings, err := parse(storeURL)
	if err != nil {
		return nil, err
	}
	server := settings.ConnConfig
	location := url.URL{
		Scheme: "postgres", User: url.User(server.User),
		Host: net.JoinHostPort(server.Host, strconv.Itoa(int(server.Port))), Path: server.Database,
	}
	tasks, leases := open(server, int(settings.MaxConns), indexesOnly), open(server, 1, indexesOnly)
	reports := open(server, reportConnections, nil)
	return sqlengine.New(sqlengine.Database{
		Location: location.String(), Schema: schema,
		Tasks: tasks, Leases: leases, Reports: reports,
		NewMigrator: func(cfg *rivermigrate.Config) (*rivermigrate.Migrator[*sql.Tx], error) {
			return rivermigrate.New(riverdatabasesql.New(tasks), cfg)
		},
		NewClient: func(cfg *river.Config) (*river.Client[*sql.Tx], error) {
			return river.NewClient(riverdatabasesql.New(reports), cfg)
		},
		Dialect: dialect,
		Exclusively: func(ctx context.Context, migrate func(context.Context) error) error {
			return migrateUnderLock(ctx, leases, tasks, schema, migrate)
		},
	}), nil
}

// parse reads the URL. A password with an unescaped @, /, ? or # spills into the
// other parts of a URL, which errors and logs show, so such a URL is refused unseen.
func parse(storeURL string) (*pgxpool.Config, error) {
	scheme, rest, _ := strings.Cut(storeURL, "://")
	storeURL = strings.ToLower(scheme) + "://" + rest
	parts, err := url.Parse(storeURL)
	if err != nil || parts.Opaque != "" || passwordSpills(rest) {
		return nil, errors.New("the URL is not of the form postgres://user:password@host:port/database; " +
			"in a password, write @ as %40, / as %2F, ? as %3F, # as %23 and % as %25")
	}
	settings, err := pgxpool.ParseConfig(storeURL)
	if err != nil {
		// The error quotes the URL, and the one that it wraps does not.
		return nil, fmt.Errorf("the URL has a port or an option that pgx cannot use: %w", cause(err))
	}
	if !parts.Query().Has("pool_max_conns") {
		settings.MaxConns = taskConnections
	}
	if settings.ConnConfig.ConnectTimeout == 0 {
		settings.ConnConfig.ConnectTimeout = connectTimeout
	}
	return settings, nil
}

// passwordSpills reports whether a URL, given from after its //, has an @ that
// neither ends its user and password nor is in the value of an option.
func passwordSpills(rest string) bool {
	address, options, _ := strings.Cut(rest, "?")
	for option := range strings.SplitSeq(options, "&") {
		if name, _, _ := strings.Cut(option, "="); strings.Contains(name, "@") {
			return true
		}
	}
	at := strings.LastIndexByte(address, '@')
	return at >= 0 && strings.ContainsAny(address[:at], "@/#")
}

func cause(err error) error {
	if wrapped := errors.Unwrap(err); wrapped != nil {
		return wrapped
	}
	return errors.New("check each against libpq's connection parameters")
}

// Settings of the store's own connections. They are sent when a connection opens,
// and not with SET, which a pooler could pass on to the application's connections.
var (
	everyConnection = map[string]string{
		// A replica that freezes inside a transaction must not keep its locks from the others.
		"idle_in_transaction_session_timeout": "10s",
		// Nor must one that freezes while it receives a large reply, or whose machine vanishes.
		"tcp_user_timeout": "10s", "tcp_keepalives_idle": "10s", "tcp_keepalives_interval": "5s",

		"default_transaction_isolation": "read committed",
		"jit":                           "off",
	}
	// A backlog can grow far faster than its statistics are refreshed. The planner
	// would then read and sort all of it for every fetch, instead of using the index.
	indexesOnly = map[string]string{
		"enable_sort": "off", "enable_incremental_sort": "off", "enable_seqscan": "off", "enable_bitmapscan": "off",
	}
)

func open(server *pgx.ConnConfig, connections int, settings map[string]string) *sql.DB {
	server = server.Copy()
	maps.Copy(server.RuntimeParams, everyConnection)
	maps.Copy(server.RuntimeParams, settings)
	db := stdlib.OpenDB(*server)
	db.SetMaxOpenConns(connections)
	db.SetMaxIdleConns(connections)
	db.SetConnMaxIdleTime(time.Minute)
	return db
}

// migrateUnderLock lets one replica at a time migrate the schema. The lock belongs
// to a transaction on another connection, so it ends if the replica dies.
func migrateUnderLock(ctx context.Context, locks, tasks *sql.DB, schema string, migrate func(context.Context) error) error {
	lock, err := locks.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = lock.Rollback() }() // releases the lock, as a lost connection also does
	_, err = lock.ExecContext(ctx, `SELECT set_config('idle_in_transaction_session_timeout', '0', true), pg_advisory_xact_lock(hashtext($1))`, "poolhouse "+schema)
	if err != nil {
		return err
	}
	// CREATE SCHEMA IF NOT EXISTS would need the right to create one, even if it exists.
	var exists bool
	if err := tasks.QueryRowContext(ctx, `SELECT EXISTS (SELECT FROM pg_namespace WHERE nspname = $1)`, schema).Scan(&exists); err != nil {
		return err
	}
	if !exists {
		if _, err := tasks.ExecContext(ctx, `CREATE SCHEMA `+pgx.Identifier{schema}.Sanitize()); err != nil {
			return err
		}
	}
	return migrate(ctx)
}

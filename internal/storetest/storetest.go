// Package storetest runs one test on each of the store's databases.
package storetest

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/durable"
	"github.com/poolhouse/poolhouse/durable/postgres"
	"github.com/poolhouse/poolhouse/durable/sqlite"
	"github.com/poolhouse/poolhouse/internal/pgtest"
	"github.com/poolhouse/poolhouse/internal/storage"
	"github.com/poolhouse/poolhouse/internal/testkit"
)

// server is the PostgreSQL that a package's tests share. The first to need it starts it.
var server struct {
	once sync.Once
	*pgtest.Server
	err error

	poolerOnce sync.Once
	pooler     string // its address
	poolerErr  error
}

// Main is for TestMain. It runs the tests, and then stops the shared server.
func Main(m *testing.M) {
	m.Run()
	if server.Server != nil {
		if err := server.Close(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
	}
}

// Database is a store that one test has to itself.
type Database struct {
	// URL is for executors.store. Schema is for executors.storeSchema, and is empty on SQLite.
	URL, Schema string
}

// SQLite returns a store in a temporary file.
func SQLite(t *testing.T) Database {
	return Database{URL: "sqlite:" + filepath.Join(t.TempDir(), "tasks.db")}
}

// Postgres returns a store in a schema of the shared server, which the test must not stop.
func Postgres(t *testing.T) Database {
	t.Helper()
	server.once.Do(func() { server.Server, server.err = pgtest.Start("fsync=off") })
	pgtest.Require(t, server.err)
	return Database{URL: server.URL(), Schema: "test_" + strings.ToLower(rand.Text())}
}

// Pooled is Postgres through PgBouncer in transaction mode.
func Pooled(t *testing.T) Database {
	t.Helper()
	db := Postgres(t)
	server.poolerOnce.Do(func() { server.pooler, server.poolerErr = server.StartPooler(20) })
	pgtest.Require(t, server.poolerErr)
	return db.Via(server.pooler)
}

// OwnDatabase returns a store on the same server, in a new database that has the schema's name.
func (d Database) OwnDatabase(t *testing.T, options string) Database {
	t.Helper()
	d.Exec(t, "CREATE DATABASE "+d.Schema+" TEMPLATE template0 "+options)
	return Database{strings.Replace(d.URL, "/postgres?", "/"+d.Schema+"?", 1), d.Schema}
}

// Via returns the same store on PostgreSQL, at another address.
func (d Database) Via(address string) Database { return Database{pgtest.Via(d.URL, address), d.Schema} }

// OnEach runs the test on SQLite, on PostgreSQL and through PgBouncer, in parallel with other such tests.
// The SQLite file has its tables already, because under the race detector creating
// them takes longer than most tests do.
func OnEach(t *testing.T, test func(*testing.T, Database)) { onEach(t, migratedSQLite, test) }

// OnEachEmpty is OnEach for a test that needs a store without tables.
func OnEachEmpty(t *testing.T, test func(*testing.T, Database)) { onEach(t, SQLite, test) }

func onEach(t *testing.T, newSQLite func(*testing.T) Database, test func(*testing.T, Database)) {
	t.Parallel()
	t.Run("sqlite", func(t *testing.T) { t.Parallel(); test(t, newSQLite(t)) })
	t.Run("postgres", func(t *testing.T) { t.Parallel(); test(t, Postgres(t)) })
	t.Run("pgbouncer", func(t *testing.T) { t.Parallel(); test(t, Pooled(t)) })
}

// template is the content of an SQLite file with empty tables.
var template struct {
	once    sync.Once
	content []byte
}

func migratedSQLite(t *testing.T) Database {
	template.once.Do(func() {
		first := SQLite(t)
		testkit.NoError(t, first.Open(t).Close())
		var err error
		template.content, err = os.ReadFile(first.File())
		testkit.NoError(t, err)
	})
	db := SQLite(t)
	testkit.NoError(t, os.WriteFile(db.File(), template.content, 0o600))
	return db
}

// File returns the path of a store on SQLite.
func (d Database) File() string { return strings.TrimPrefix(d.URL, "sqlite:") }

// Drivers returns both drivers.
func Drivers() []durable.Driver { return []durable.Driver{sqlite.Driver(), postgres.Driver()} }

// IsPostgres tells the two databases apart.
func (d Database) IsPostgres() bool { return d.Schema != "" }

// YAML returns a configuration for this store. rest has the other keys of executors, in flow style.
func (d Database) YAML(rest string) string {
	if d.IsPostgres() {
		rest = fmt.Sprintf("storeSchema: %s, %s", d.Schema, rest)
	}
	return fmt.Sprintf("executors: {store: %q, %s}\n", d.URL, rest)
}

// Connect returns the store, which is closed when the test ends.
func (d Database) Connect(t *testing.T) storage.Engine {
	t.Helper()
	drivers := []storage.Driver{storage.Driver(sqlite.Driver()), storage.Driver(postgres.Driver())}
	store, err := storage.Connect(&config.Config{Store: d.URL, StoreSchema: d.Schema}, drivers)
	testkit.NoError(t, err)
	t.Cleanup(func() { testkit.NoError(t, store.Close()) })
	return store
}

// Open is Connect, and creates the tables.
func (d Database) Open(t *testing.T) storage.Engine {
	t.Helper()
	store := d.Connect(t)
	testkit.NoError(t, Migrate(t.Context(), store))
	return store
}

// Migrate is the store's, for a test that looks only at the error.
func Migrate(ctx context.Context, store storage.Engine) error {
	_, err := store.Migrate(ctx)
	return err
}

// Insert is the store's, for a test that looks only at the error.
func Insert(ctx context.Context, store storage.Engine, task storage.Task) error {
	_, err := store.Insert(ctx, task)
	return err
}

// SQL returns connections such as an application has to the same database.
func (d Database) SQL(t *testing.T) *sql.DB {
	t.Helper()
	driver, source := "pgx", d.URL+"&default_query_exec_mode=exec"
	if !d.IsPostgres() {
		driver, source = "sqlite", d.File()+"?_pragma=busy_timeout(60000)&_txlock=immediate"
	}
	db, err := sql.Open(driver, source)
	testkit.NoError(t, err)
	t.Cleanup(func() { testkit.NoError(t, db.Close()) })
	return db
}

// Exec runs statements, in which {schema} stands for the prefix of the store's tables.
func (d Database) Exec(t *testing.T, statements string) {
	t.Helper()
	db := d.SQL(t)
	_, err := db.ExecContext(t.Context(), strings.ReplaceAll(statements, "{schema}", d.prefix()))
	testkit.NoError(t, errors.Join(err, db.Close()))
}

// Count returns how many rows one of the store's tables has.
func (d Database) Count(t *testing.T, table string) (rows int) {
	t.Helper()
	db := d.SQL(t)
	err := db.QueryRowContext(t.Context(), "SELECT count(*) FROM "+d.prefix()+table).Scan(&rows)
	testkit.NoError(t, errors.Join(err, db.Close()))
	return rows
}

func (d Database) prefix() string {
	if d.IsPostgres() {
		return d.Schema + "."
	}
	return ""
}

// Admit lets in the pool's tasks, one for each key.
func Admit(t *testing.T, store storage.Engine, pool string) {
	t.Helper()
	_, err := store.Admit(t.Context(), storage.Admission{Pool: pool, MaxPerKey: 1})
	testkit.NoError(t, err)
}

// Fetch is that of a replica without suspects.
func Fetch(token string, routes []storage.Route, limit int) storage.Fetch {
	return storage.Fetch{Token: token, Routes: routes, Limit: limit, MostCrashes: math.MaxInt32}
}

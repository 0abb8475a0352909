package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	_ "github.com/jackc/pgx/v5/stdlib" // registers the driver "pgx"
	_ "modernc.org/sqlite"             // registers the driver "sqlite"

	"github.com/poolhouse/poolhouse/internal/pgtest"
)

// engine makes empty databases of one kind, with their default settings for durability.
type engine struct {
	name   string
	newURL func() (string, error)
	// pooled returns a database's URL through PgBouncer. It is nil for SQLite.
	pooled func(url string) string
	close  func() error
}

func startEngine(name string) (*engine, error) {
	switch name {
	case "sqlite":
		dir, err := os.MkdirTemp("", "poolhouse-bench-")
		files := 0
		newURL := func() (string, error) {
			files++
			return "sqlite:" + filepath.Join(dir, fmt.Sprint(files, ".db")), nil
		}
		return &engine{"SQLite", newURL, nil, func() error { return os.RemoveAll(dir) }}, err
	case "postgres":
		// Filling a backlog would otherwise start a checkpoint that runs on into the measurements.
		server, err := pgtest.Start("max_wal_size=4GB", "checkpoint_timeout=1h")
		if err != nil {
			return nil, err
		}
		pooler, err := server.StartPooler(20)
		if err != nil {
			return nil, errors.Join(err, server.Close())
		}
		return &engine{"PostgreSQL", server.NewDatabase, func(url string) string { return pgtest.Via(url, pooler) }, server.Close}, nil
	}
	return nil, fmt.Errorf("%q is neither sqlite nor postgres", name)
}

// way is a way to reach an engine's databases.
type way struct {
	name string
	url  func(direct string) string
}

func (e *engine) ways() []way {
	ways := []way{{e.name, func(url string) string { return url }}}
	if e.pooled != nil {
		ways = append(ways, way{"PgBouncer", e.pooled})
	}
	return ways
}

// database is the benchmark's own connection to a contender's tables. Every
// contender keeps its tasks in River's table river_job, in the default schema.
type database struct {
	*sql.DB
	url    string
	sqlite bool
}

func openDatabase(url string) (*database, error) {
	driver, source := "pgx", url
	path, sqlite := strings.CutPrefix(url, "sqlite:")
	if sqlite {
		// These are the settings that poolhouse uses, and bare River gets them too.
		driver, source = "sqlite", path+"?_pragma=busy_timeout(5000)&_pragma=journal_mode(WAL)&_txlock=immediate"
	}
	db, err := sql.Open(driver, source)
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(1)
	return &database{db, url, sqlite}, nil
}

// newBacklog returns a database with that many due tasks. The contender stores the
// first, and the rest are copies, because storing a million would take minutes.
func (e *engine) newBacklog(ctx context.Context, c contender, tasks int) (*database, error) {
	url, err := e.newURL()
	if err != nil {
		return nil, err
	}
	producer, err := c.start(ctx, url, 1, nil)
	if err != nil {
		return nil, err
	}
	if err := producer.stopAfter(func() error { return producer.store(ctx) }); err != nil {
		return nil, err
	}
	db, err := openDatabase(url)
	if err != nil {
		return nil, err
	}
	const columns = "args, kind, max_attempts, metadata, priority, queue, state, scheduled_at, tags"
	_, err = db.ExecContext(ctx, fmt.Sprintf(`
		WITH RECURSIVE copies(n) AS (SELECT 2 UNION ALL SELECT n + 1 FROM copies WHERE n < %d)
		INSERT INTO river_job (%s) SELECT %[2]s FROM (SELECT * FROM river_job LIMIT 1) AS original CROSS JOIN copies`, tasks, columns))
	if err == nil && !db.sqlite {
		// Autovacuum would tidy up after the copies in the middle of someone's round.
		_, err = db.ExecContext(ctx, `ALTER TABLE river_job SET (autovacuum_enabled = false)`)
	}
	return db, err
}

// refill makes every task due again, and tidies the database as it would itself in time.
func (db *database) refill(ctx context.Context) error {
	_, err := db.ExecContext(ctx, `UPDATE river_job SET state = 'available', attempt = 0, attempted_by = NULL, finalized_at = NULL
		WHERE state IN ('completed', 'running')`)
	if err != nil {
		return err
	}
	tidy := `VACUUM ANALYZE river_job`
	if db.sqlite {
		tidy = `PRAGMA wal_checkpoint(TRUNCATE)`
	}
	_, err = db.ExecContext(ctx, tidy)
	return err
}

// finished counts the tasks whose results are written. The second condition lets
// PostgreSQL use an index that holds no others.
func (db *database) finished(ctx context.Context) (count int, err error) {
	err = db.QueryRowContext(ctx, `SELECT count(*) FROM river_job WHERE state = 'completed' AND finalized_at IS NOT NULL`).Scan(&count)
	return count, err
}

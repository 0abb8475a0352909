// Package taskstore keeps tasks in River's tables, for package durable and the
// poolhouse command. It is the only package that knows the stored format.
//
// River inserts, fetches, cancels, reruns, schedules and deletes the tasks, and
// keeps them unique. This package adds what River lacks: heartbeats of replicas,
// a check of who reports a result, a record of the schedules' firings, and a way to
// fetch past a large backlog that the replica has no handler for.
//
// It calls River's driver where River's client would fix what a pool may change
// at any moment: how many tasks to fetch, and of which kinds. River does not keep
// that interface or its tables stable, so go.mod pins its version.
package taskstore

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/riverqueue/river/riverdriver"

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
	// These placeholders let one query serve both databases.
	expand := strings.NewReplacer(
		"{schema}", prefix,
		"{token}", db.Dialect.Token,
		"{now}", db.Dialect.Now,
		"{now_ms}", fmt.Sprintf(db.Dialect.Millis, db.Dialect.Now),
		"{due_ms}", fmt.Sprintf(db.Dialect.Millis, "scheduled_at"),
		"{use_due_index}", db.Dialect.UseDueIndex,
		"{crashes}", `coalesce(cast(metadata ->> 'crashes' AS integer), 0)`,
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

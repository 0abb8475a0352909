// Package storage declares what a store of tasks must do, as database/sql/driver does
// for a database. Package durable and the poolhouse command both use an [Engine]. The
// code that implements and runs one is all under durable/.
package storage

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/internal/observe"
	"github.com/poolhouse/poolhouse/internal/yaml/poolkey"
)

// Engine keeps tasks for any number of replicas. Its methods may be called
// concurrently. Every engine must pass the suite in engine_test.go.
type Engine interface {
	// Location is the store's URL, with a full path and without a password.
	Location() string
	// Remote reports whether one replica can lose the store while others still reach it.
	Remote() bool
	// Migrate creates the store, or brings it up to date. Replicas may do so together.
	Migrate(ctx context.Context) error
	// Check fails unless the store exists in a format that this release reads. It changes nothing.
	Check(ctx context.Context) error
	// Maintain deletes old tasks, and does whatever else the engine needs, until ctx
	// ends. It passes the errors that it gets over to failed.
	Maintain(ctx context.Context, keep Retention, failed func(error)) error
	// Close waits for the calls that are under way, and releases the engine.
	Close() error

	// Store.

	// Insert stores a task, unless its unique key is taken.
	Insert(ctx context.Context, task Task) error
	// InsertFiring stores a run of the schedule, whose arguments are the time that it is
	// for, unless the last run is unfinished. Of all replicas that offer that time, the
	// first decides, and the others get its answer. Firings that are older than this
	// one by more than keep are forgotten.
	InsertFiring(ctx context.Context, pool, schedule string, due time.Time, keep time.Duration) (skipped bool, err error)

	// Claim and settle.

	// Claim takes up to limit due tasks, oldest first, under that token. The routes
	// are those of one pool.
	Claim(ctx context.Context, token string, routes []Route, limit int) ([]Fetched, error)
	// Settle writes the results whose claims are still valid, and returns those claims.
	// It may leave out a task that someone has locked. A task that an operator has
	// cancelled ends as cancelled instead of going back in line.
	Settle(ctx context.Context, results []Result) (written []ClaimID, err error)
	// RecordSuccess notes when a run of the schedule succeeded.
	RecordSuccess(ctx context.Context, schedule string, at time.Time) error

	// Heartbeat.

	// Heartbeat records, by the store's clock, that the replica lives and what it handles.
	Heartbeat(ctx context.Context, replica string, handles []Route) error
	// Leave forgets the replica, and those that died more than a day ago.
	Leave(ctx context.Context, replica string) error
	// LiveReplicas returns the replicas whose last heartbeat is younger than the lease.
	LiveReplicas(ctx context.Context, lease time.Duration) ([]string, error)

	// Look up.

	// Claims returns the claims of all replicas.
	Claims(ctx context.Context) ([]Claimed, error)
	// List returns up to limit of the tasks that the filter selects, newest first.
	List(ctx context.Context, filter Filter, limit int) ([]Record, error)
	// Backlogs counts the tasks of every pool that has any. A very long name may come back
	// shortened unless it is among pools. A task is unhandled if it has been due for
	// patience, and no replica heard from within the lease handles it. The cost grows
	// with the counts.
	Backlogs(ctx context.Context, pools []string, lease, patience time.Duration) (map[string]observe.Backlog, error)
	// LastFiring returns the latest time that was offered for the schedule or, if none
	// was, the time of the first call for it. That first call returns the zero time.
	LastFiring(ctx context.Context, schedule string) (time.Time, error)
	// LastSuccesses returns what RecordSuccess was last given for each schedule. As in
	// Backlogs, a name may be shortened unless it is among schedules.
	LastSuccesses(ctx context.Context, schedules []string) (map[string]time.Time, error)

	// Change.

	// Rerun makes a task due now, and refuses one that is running. One that had ended
	// starts again from its first attempt, with no crashes on record.
	Rerun(ctx context.Context, id int64) error
	// Cancel ends a task that waits, and asks the replica of one that runs to stop it.
	// A failed task stops counting as failed. Cancel returns the task's state after that.
	Cancel(ctx context.Context, id int64) (State, error)
}

// ErrNotFound means that the store has no task with the id.
var ErrNotFound = errors.New("not found")

// Retention is how long ended tasks are kept. A cancelled task counts as finished.
type Retention struct{ Failed, Finished time.Duration }

// RetentionOf returns the configuration's retention, with the defaults filled in.
func RetentionOf(cfg *config.Config) Retention {
	keep := poolkey.Service{KeepFailed: cfg.KeepFailed, KeepFinished: cfg.KeepFinished}.WithDefaults()
	return Retention{Failed: keep.KeepFailed, Finished: keep.KeepFinished}
}

// Driver opens one kind of database. It has no exported fields, so that
// durable.Driver can be defined as this type and stay opaque.
type Driver struct {
	schemes []string
	connect Connector
}

// Connector returns the engine for the database at url, and does not touch that yet.
// The schema means nothing to a database that has none. No error may contain the
// URL's password.
type Connector func(url, schema string) (Engine, error)

// NewDriver returns the driver for URLs with those schemes.
func NewDriver(connect Connector, schemes ...string) Driver { return Driver{schemes, connect} }

// packageFor names the package whose driver opens each scheme.
var packageFor = map[string]string{"sqlite": "sqlite", "postgres": "postgres", "postgresql": "postgres"}

var schemeOfURL = regexp.MustCompile(`^([A-Za-z0-9]+):`)

// Connect returns the engine for cfg.Store, from the driver for its scheme.
func Connect(cfg *config.Config, drivers []Driver) (Engine, error) {
	given, scheme := poolkey.Service{Store: cfg.Store, StoreSchema: cfg.StoreSchema}.WithDefaults(), ""
	if match := schemeOfURL.FindStringSubmatch(given.Store); match != nil {
		scheme = strings.ToLower(match[1])
	}
	for _, driver := range drivers {
		if slices.Contains(driver.schemes, scheme) {
			engine, err := driver.connect(given.Store, given.StoreSchema)
			if err != nil {
				return nil, fmt.Errorf("executors.store: %w", err)
			}
			return engine, nil
		}
	}
	if name, known := packageFor[scheme]; known {
		return nil, fmt.Errorf("executors.store is a %s: URL, and its driver is missing: "+
			"pass %s.Driver(), from package durable/%[2]s, to durable.Module or durable.Start", scheme, name)
	}
	// The value is not quoted, because it may hold a password anywhere.
	return nil, errors.New("executors.store must be sqlite:PATH or a postgres:// URL")
}

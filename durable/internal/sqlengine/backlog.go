package sqlengine

import (
	"context"
	"database/sql"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/poolhouse/poolhouse/internal/observe"
)

// Backlogs reads an index from end to end.
func (e *engine) Backlogs(ctx context.Context, pools []string, lease, patience time.Duration) (map[string]observe.Backlog, error) {
	backlogs := map[string]observe.Backlog{}
	for _, state := range []string{"available", "retryable", "scheduled", "discarded"} {
		if err := e.count(ctx, state, backlogs); err != nil {
			return nil, err
		}
	}

	handledRoutes := sync.OnceValues(func() (map[columns]bool, error) { return e.handled(ctx, lease) })
	for queue, backlog := range backlogs {
		if backlog.Due == 0 {
			continue
		}
		waited, err := e.dueKinds(ctx, queue)
		if err != nil {
			return nil, err
		}
		for _, kind := range slices.Sorted(maps.Keys(waited)) {
			if waited[kind] < patience {
				continue
			}
			handled, err := handledRoutes()
			if err != nil {
				return nil, err
			}
			if c := (columns{queue, kind}); !handled[c] {
				backlog.Unhandled = append(backlog.Unhandled, c.route().Name)
			}
		}
		backlogs[queue] = backlog
	}
	return withFullNames(backlogs, pools), nil
}

// count adds the tasks in one of River's states to the backlogs. It steps from
// queue to queue through the index, which is several times faster than GROUP BY.
func (e *engine) count(ctx context.Context, state string, backlogs map[string]observe.Backlog) error {
	// If the state were an argument, SQLite would plan the query twice.
	inState := `FROM {schema}river_job WHERE state = '` + state + `'`
	tasks := inState + ` AND queue = next.queue AND priority = 1`
	query := e.expand.Replace(`
		SELECT next.queue,
			(SELECT count(*) ` + tasks + ` AND scheduled_at <= {now}),
			(SELECT count(*) ` + tasks + ` AND scheduled_at > {now}),
			(SELECT coalesce({now_ms} - {oldest_ms}, 0) ` + tasks + `)
		FROM (SELECT queue ` + inState + ` AND queue > $1 ORDER BY queue LIMIT 1) AS next`)
	for queue := ""; ; {
		var due, later int
		var oldestMillis int64
		err := e.db.Reports.QueryRowContext(ctx, query, queue).Scan(&queue, &due, &later, &oldestMillis)
		if errors.Is(err, sql.ErrNoRows) {
			return nil
		} else if err != nil {
			return err
		}
		backlog := backlogs[queue]
		if state == "discarded" {
			backlog.Failed = due + later
		} else {
			backlog.Due += due
			backlog.Delayed += later
			if due > 0 {
				backlog.OldestDue = max(backlog.OldestDue, time.Duration(oldestMillis)*time.Millisecond)
			}
		}
		backlogs[queue] = backlog
	}
}

// dueKinds returns how long the oldest task of each kind has been due. It steps from
// kind to kind through poolhouse_due, and so reads one row for each.
func (e *engine) dueKinds(ctx context.Context, queue string) (map[string]time.Duration, error) {
	query := e.expand.Replace(`
		SELECT kind, {now_ms} - {due_ms} FROM {schema}river_job ` + e.db.Dialect.UseDueIndex + `
		WHERE state = 'available' AND finalized_at IS NULL AND queue = $1 AND kind > $2
		ORDER BY kind, scheduled_at LIMIT 1`)
	waited := map[string]time.Duration{}
	for kind := ""; ; {
		var millis int64
		// The connections for tasks have the settings that keep PostgreSQL to the index.
		err := e.db.Tasks.QueryRowContext(ctx, query, queue, kind).Scan(&kind, &millis)
		if errors.Is(err, sql.ErrNoRows) {
			return waited, nil
		} else if err != nil {
			return nil, err
		}
		if millis >= 0 {
			waited[kind] = time.Duration(millis) * time.Millisecond
		}
	}
}

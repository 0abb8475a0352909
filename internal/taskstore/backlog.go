package taskstore

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/poolhouse/poolhouse/internal/seam"
)

// Backlog is what one queue holds.
type Backlog struct {
	seam.Backlog
	// DueKinds are the kinds that have a due task.
	DueKinds []string
}

// Backlogs counts the tasks of every queue that has any. A task is unhandled if it
// has been due for patience, and no replica heard from within the lease handles it.
// The counts read an index from end to end, so call this less often as they grow.
func (s *Store) Backlogs(ctx context.Context, lease, patience time.Duration) (map[string]Backlog, error) {
	backlogs := map[string]Backlog{}
	for _, state := range []string{"available", "retryable", "scheduled", "discarded"} {
		if err := s.count(ctx, state, backlogs); err != nil {
			return nil, err
		}
	}

	handledRoutes := sync.OnceValues(func() (map[Route]bool, error) { return s.handledRoutes(ctx, lease) })
	for queue, backlog := range backlogs {
		if backlog.Due == 0 {
			continue
		}
		waited, err := s.dueKinds(ctx, queue)
		if err != nil {
			return nil, err
		}
		backlog.DueKinds = slices.Sorted(maps.Keys(waited))
		for _, kind := range backlog.DueKinds {
			if waited[kind] < patience {
				continue
			}
			handled, err := handledRoutes()
			if err != nil {
				return nil, err
			}
			if route := (Route{queue, kind}); !handled[route] {
				backlog.Unhandled = append(backlog.Unhandled, route.Name())
			}
		}
		backlogs[queue] = backlog
	}
	return backlogs, nil
}

// count adds the tasks in one of River's states to the backlogs. It steps from
// queue to queue through the index, which is several times faster than GROUP BY.
func (s *Store) count(ctx context.Context, state string, backlogs map[string]Backlog) error {
	const tasks = `FROM {schema}river_job WHERE state = $1 AND queue = next.queue AND priority = 1`
	query := s.expand.Replace(`
		SELECT next.queue,
			(SELECT count(*) ` + tasks + ` AND scheduled_at <= {now}),
			(SELECT count(*) ` + tasks + ` AND scheduled_at > {now}),
			(SELECT coalesce({now_ms} - {oldest_ms}, 0) ` + tasks + `)
		FROM (SELECT queue FROM {schema}river_job WHERE state = $1 AND queue > $2 ORDER BY queue LIMIT 1) AS next`)
	for queue := ""; ; {
		var due, later int
		var oldestMillis int64
		err := s.db.Reports.QueryRowContext(ctx, query, state, queue).Scan(&queue, &due, &later, &oldestMillis)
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

func (s *Store) handledRoutes(ctx context.Context, lease time.Duration) (map[Route]bool, error) {
	lists, err := collect(ctx, s, s.db.Reports, oneColumn[[]byte],
		`SELECT DISTINCT handles FROM {schema}poolhouse_replica WHERE seen_ms > {now_ms} - $1`, lease.Milliseconds())
	if err != nil {
		return nil, err
	}
	handled := map[Route]bool{}
	for _, list := range lists {
		var routes []Route
		if err := json.Unmarshal(list, &routes); err != nil {
			return nil, err
		}
		for _, route := range routes {
			handled[route] = true
		}
	}
	return handled, nil
}

// dueKinds returns how long the oldest task of each kind has been due. It steps from
// kind to kind through dueIndex, and so reads one row for each.
func (s *Store) dueKinds(ctx context.Context, queue string) (map[string]time.Duration, error) {
	query := s.expand.Replace(`
		SELECT kind, {now_ms} - {due_ms} FROM {schema}river_job {use_due_index}
		WHERE state = 'available' AND finalized_at IS NULL AND queue = $1 AND kind > $2
		ORDER BY kind, scheduled_at LIMIT 1`)
	waited := map[string]time.Duration{}
	for kind := ""; ; {
		var millis int64
		// The connections for tasks have the settings that keep PostgreSQL to the index.
		err := s.db.Tasks.QueryRowContext(ctx, query, queue, kind).Scan(&kind, &millis)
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

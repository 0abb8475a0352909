package taskstore

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/poolhouse/poolhouse/internal/seam"
)

// headOfLine is how many of a queue's oldest due tasks are checked for a handler.
// Tasks without one end up there, since the others are taken from between them.
const headOfLine = 1000

// Backlogs counts the tasks of every queue that has any. A task is unhandled if it
// has been due for patience, and no replica heard from within the lease handles it.
// The counts read an index from end to end, so the caller rations them.
func (s *Store) Backlogs(ctx context.Context, lease, patience time.Duration) (map[string]seam.Backlog, error) {
	backlogs := map[string]seam.Backlog{}
	for _, state := range []string{"available", "retryable", "scheduled", "discarded"} {
		if err := s.count(ctx, state, backlogs); err != nil {
			return nil, err
		}
	}

	var err error
	var handled map[Route]bool
	for queue, backlog := range backlogs {
		if backlog.Due == 0 || backlog.OldestDue < patience {
			continue
		}
		if handled == nil {
			if handled, err = s.handledRoutes(ctx, lease); err != nil {
				return nil, err
			}
		}
		if backlog.Unhandled, err = s.unhandled(ctx, queue, handled, patience); err != nil {
			return nil, err
		}
		backlogs[queue] = backlog
	}
	return backlogs, nil
}

// count adds the tasks in one of River's states to the backlogs. It steps from
// queue to queue through the index, which is several times faster than GROUP BY.
func (s *Store) count(ctx context.Context, state string, backlogs map[string]seam.Backlog) error {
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

func (s *Store) unhandled(ctx context.Context, queue string, handled map[Route]bool, patience time.Duration) (names []string, err error) {
	// This reads as a fetch does, so it needs the same connections to keep to the index.
	kinds, err := collect(ctx, s, s.db.Tasks, oneColumn[string], `
		SELECT kind FROM (
			SELECT kind, scheduled_at FROM {schema}river_job WHERE state = 'available' AND queue = $1
			ORDER BY priority, scheduled_at LIMIT $2
		) AS head GROUP BY kind HAVING {oldest_ms} <= {now_ms} - $3`, queue, headOfLine, patience.Milliseconds())
	for _, kind := range kinds {
		if route := (Route{queue, kind}); !handled[route] {
			names = append(names, route.Name())
		}
	}
	slices.Sort(names)
	return names, err
}

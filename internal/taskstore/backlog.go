package taskstore

import (
	"context"
	"encoding/json"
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
	type group struct {
		queue, state      string
		all, due, ageInMS int
	}
	groups, err := collect(ctx, s, s.db.Reports, func(g *group) []any { return []any{&g.queue, &g.state, &g.all, &g.due, &g.ageInMS} }, `
		SELECT queue, state, count(*), count(*) FILTER (WHERE scheduled_at <= (SELECT {now})), {now_ms} - {oldest_ms}
		FROM {schema}river_job WHERE state IN ('available', 'discarded', 'retryable', 'scheduled')
		GROUP BY state, queue`)
	if err != nil {
		return nil, err
	}
	backlogs := map[string]seam.Backlog{}
	for _, g := range groups {
		backlog := backlogs[g.queue]
		if g.state == "discarded" {
			backlog.Failed = g.all
		} else {
			backlog.Due += g.due
			backlog.Delayed += g.all - g.due
			if g.due > 0 {
				backlog.OldestDue = max(backlog.OldestDue, time.Duration(g.ageInMS)*time.Millisecond)
			}
		}
		backlogs[g.queue] = backlog
	}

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
	kinds, err := collect(ctx, s, s.db.Reports, oneColumn[string], `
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

package sqlengine

import (
	"context"
	"database/sql"
	"encoding/json"
	"time"

	"github.com/poolhouse/poolhouse/internal/storage"
)

func (e *engine) Heartbeat(ctx context.Context, replica string, handles []storage.Route) error {
	var stored []columns
	for _, route := range handles {
		stored = append(stored, columnsOf(route))
	}
	text, err := json.Marshal(stored)
	if err != nil {
		return err
	}
	return e.exec(ctx, e.db.Leases, `
		INSERT INTO {schema}poolhouse_replica (id, seen_ms, handles) VALUES ($1, {now_ms}, $2)
		ON CONFLICT (id) DO UPDATE SET seen_ms = excluded.seen_ms, handles = excluded.handles`, replica, string(text))
}

func (e *engine) Leave(ctx context.Context, replica string) error {
	return e.exec(ctx, e.db.Leases, `DELETE FROM {schema}poolhouse_replica WHERE id = $1 OR seen_ms < {now_ms} - $2`,
		replica, (24 * time.Hour).Milliseconds())
}

func (e *engine) LiveReplicas(ctx context.Context, lease time.Duration) ([]string, error) {
	return collect(ctx, e, e.db.Leases, oneColumn[string],
		`SELECT id FROM {schema}poolhouse_replica WHERE seen_ms > {now_ms} - $1`, lease.Milliseconds())
}

// handled returns what the live replicas have handlers for.
func (e *engine) handled(ctx context.Context, lease time.Duration) (map[columns]bool, error) {
	lists, err := collect(ctx, e, e.db.Reports, oneColumn[[]byte],
		`SELECT DISTINCT handles FROM {schema}poolhouse_replica WHERE seen_ms > {now_ms} - $1`, lease.Milliseconds())
	if err != nil {
		return nil, err
	}
	handled := map[columns]bool{}
	for _, list := range lists {
		var routes []columns
		if err := json.Unmarshal(list, &routes); err != nil {
			return nil, err
		}
		for _, route := range routes {
			handled[route] = true
		}
	}
	return handled, nil
}

func (e *engine) Claims(ctx context.Context) ([]storage.Claimed, error) {
	scan := func(rows *sql.Rows, task *storage.Claimed) error {
		var c columns
		err := rows.Scan(&task.ID, &task.Token, &c.Queue, &c.Kind, &task.Attempt, (*crashCount)(&task.Crashes), &task.StartedAlone, &task.Cancelled)
		task.Route = c.route()
		return err
	}
	return collect(ctx, e, e.db.Leases, scan, `
		SELECT id, coalesce({token}, ''), queue, kind, attempt, {crashes},
			coalesce(metadata ->> 'alone' = {token}, false),
			metadata ->> 'cancel_attempted_at' IS NOT NULL
		FROM {schema}river_job WHERE state = 'running'`)
}

package sqlengine

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/poolhouse/poolhouse/internal/storage"
)

func (e *engine) List(ctx context.Context, filter storage.Filter, limit int) ([]storage.Record, error) {
	conditions, args := []string{"true"}, []any{}
	bind := func(value any) string {
		args = append(args, value)
		return fmt.Sprint("$", len(args))
	}
	if filter.Pool != "" {
		conditions = append(conditions, "queue = "+bind(shorten(filter.Pool)))
	}
	if name := shorten(filter.Name); name != "" {
		conditions = append(conditions, fmt.Sprintf("kind IN (%s, %s)", bind(taskPrefix+name), bind(schedulePrefix+name)))
	}
	if filter.ID != 0 {
		conditions = append(conditions, "id = "+bind(filter.ID))
	}
	if filter.Before != 0 {
		conditions = append(conditions, "id < "+bind(filter.Before))
	}
	var states []string
	for _, state := range filter.States {
		states = append(states, conditionFor(state))
	}
	if len(states) > 0 {
		conditions = append(conditions, "("+strings.Join(states, " OR ")+")")
	}
	query := fmt.Sprintf(`
		SELECT id, queue, kind, %s, attempt, {crashes}, coalesce(%s, ''), coalesce({token}, ''), created_at, scheduled_at, finalized_at, {args}
		FROM {schema}river_job WHERE %s ORDER BY id DESC LIMIT %d`, stateOfRow, e.db.Dialect.LastError, strings.Join(conditions, " AND "), limit)
	return collect(ctx, e, e.db.Tasks, scanRecord, query, args...)
}

func scanRecord(rows *sql.Rows, r *storage.Record) error {
	var c columns
	var claim storage.ClaimID
	var ended sql.NullTime
	var stored sql.RawBytes
	err := rows.Scan(&r.ID, &c.Queue, &c.Kind, &r.State, &r.Attempts, (*crashCount)(&r.Crashes), &r.LastError, &claim.Token, &r.Created, &r.Due, &ended, &stored)
	route := c.route()
	r.Pool, r.Name, r.Schedule, r.Replica = route.Pool, route.Name, route.Schedule, claim.Replica()
	r.Created, r.Due, r.Ended = r.Created.UTC(), r.Due.UTC(), ended.Time.UTC()
	if opened, err := openEnvelope(stored); err == nil && json.Valid([]byte(opened.Args)) {
		r.Name, r.Args = opened.Name, json.RawMessage(opened.Args)
		if shorten(opened.Pool) == c.Queue { // a schedule's run may have moved to another pool
			r.Pool = opened.Pool
		}
	}
	return err
}

func (e *engine) Rerun(ctx context.Context, id int64) error {
	// A task that is due already keeps its place in line.
	_, changed, err := e.change(ctx, id, `state <> 'running'`, `
		attempt = CASE WHEN finalized_at IS NULL THEN attempt ELSE 0 END,
		metadata = CASE WHEN finalized_at IS NULL THEN metadata ELSE '{}' END,
		scheduled_at = CASE WHEN state = 'available' AND scheduled_at < {now} THEN scheduled_at ELSE {now} END,
		state = 'available', finalized_at = NULL`)
	switch {
	case changed:
		return nil
	case err == nil:
		return errors.New("it is running")
	}
	// The likely cause is River's unique index, whose own error would not say which task is in the way.
	var twin int64
	if e.row(ctx, e.db.Reports, `SELECT id FROM {schema}river_job WHERE id <> $1 AND (state = 'running' OR `+waiting+`)
		AND unique_key = (SELECT unique_key FROM {schema}river_job WHERE id = $1)`, id).Scan(&twin) == nil {
		return fmt.Errorf("task %d has the same unique key or schedule, and is unfinished", twin)
	}
	return err
}

func (e *engine) Cancel(ctx context.Context, id int64) (storage.State, error) {
	state, _, err := e.change(ctx, id, `state NOT IN ('completed', 'cancelled')`, `
		state = CASE WHEN state = 'running' THEN state ELSE 'cancelled' END,
		finalized_at = CASE WHEN state <> 'running' THEN {now} END,
		metadata = `+e.db.Dialect.AskToCancel)
	return state, err
}

// change sets a task's columns if it meets the condition, and returns its state after that.
func (e *engine) change(ctx context.Context, id int64, condition, set string) (state storage.State, changed bool, err error) {
	err = e.row(ctx, e.db.Tasks, `UPDATE {schema}river_job SET `+set+` WHERE id = $1 AND `+condition+` RETURNING `+stateOfRow, id).Scan(&state)
	if !errors.Is(err, sql.ErrNoRows) {
		return state, err == nil, err
	}
	err = e.row(ctx, e.db.Tasks, `SELECT `+stateOfRow+` FROM {schema}river_job WHERE id = $1`, id).Scan(&state)
	if errors.Is(err, sql.ErrNoRows) {
		err = storage.ErrNotFound
	}
	return state, false, err
}

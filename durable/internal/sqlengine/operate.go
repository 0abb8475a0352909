package sqlengine

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/poolhouse/poolhouse/internal/storage"
)

// selection returns the condition for the filter's tasks, and its arguments.
func (e *engine) selection(filter storage.Filter) (condition string, args []any) {
	conditions := []string{ours}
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
	if filter.EndedAgo != 0 {
		conditions = append(conditions, "(finalized_at IS NULL OR finalized_at <= "+e.db.Dialect.ago(bind(filter.EndedAgo.Milliseconds()))+")")
	}
	var states []string
	for _, state := range filter.States {
		states = append(states, conditionFor(state))
	}
	if len(states) > 0 {
		conditions = append(conditions, "("+strings.Join(states, " OR ")+")")
	}
	return strings.Join(conditions, " AND "), args
}

// List reads times as numbers, because their text depends on the database's settings.
func (e *engine) List(ctx context.Context, filter storage.Filter, limit int) ([]storage.Record, error) {
	selected, args := e.selection(filter)
	d := e.db.Dialect
	query := fmt.Sprintf(`
		SELECT id, queue, kind, %s, attempt, {notes}, coalesce(%s, ''), coalesce({token}, ''), %s, {due_ms}, %s, {args}
		FROM {schema}river_job WHERE %s ORDER BY id DESC LIMIT %d`,
		stateOfRow, d.LastError, d.millis("created_at"), d.millis("finalized_at"), selected, limit)
	return collect(ctx, e, e.db.Tasks, statement(query, args...).bare(), scanRecord)
}

func scanRecord(row Row, r *storage.Record) error {
	var c columns
	var claim storage.ClaimID
	var created, due int64
	var ended sql.NullInt64
	var metadata, stored []byte
	err := row.Scan(&r.ID, &c.Queue, &c.Kind, &r.State, &r.Attempts, &metadata, &r.LastError, &claim.Token, &created, &due, &ended, &stored)
	route := c.route()
	r.Pool, r.Name, r.Schedule, r.Replica, r.Crashes = route.Pool, route.Name, route.Schedule, claim.Replica(), notesOf(metadata).Crashes
	r.Created, r.Due = time.UnixMilli(created).UTC(), time.UnixMilli(due).UTC()
	if ended.Valid {
		r.Ended = time.UnixMilli(ended.Int64).UTC()
	}
	if opened, err := openEnvelope(stored); err == nil && json.Valid([]byte(opened.Args)) {
		r.Name, r.Args = opened.Name, json.RawMessage(opened.Args)
		if shorten(opened.Pool) == c.Queue { // a schedule's run may have moved to another pool
			r.Pool = opened.Pool
		}
	}
	return err
}

func (e *engine) Rerun(ctx context.Context, task storage.Filter) error {
	// A task that is due already keeps its place in line.
	_, changed, err := e.change(ctx, task, `state <> 'running'`, `
		attempt = CASE WHEN finalized_at IS NULL THEN attempt ELSE 0 END,
		metadata = CASE WHEN finalized_at IS NULL THEN metadata ELSE '{}' END,
		scheduled_at = CASE WHEN state = 'available' AND scheduled_at < {now} THEN scheduled_at ELSE {now} END,
		state = 'available', finalized_at = NULL`)
	switch {
	case changed:
		return nil
	case err == nil:
		return errors.New("it is running")
	case e.db.Classify(err) != Refused:
		return err
	}
	// The likely cause is River's unique index, whose own error would not say which task is in the way.
	twin := statement(`SELECT id FROM {schema}river_job WHERE id <> $1 AND (state = 'running' OR `+waiting+`)
		AND unique_key = (SELECT unique_key FROM {schema}river_job WHERE id = $1)`, task.ID)
	if twins, _ := collect(ctx, e, e.db.Reports, twin, oneColumn[int64]); len(twins) > 0 {
		return fmt.Errorf("task %d has the same unique key or schedule, and is unfinished", twins[0])
	}
	return err
}

func (e *engine) Cancel(ctx context.Context, task storage.Filter) (storage.State, error) {
	state, _, err := e.change(ctx, task, `state NOT IN ('completed', 'cancelled')`, `
		state = CASE WHEN state = 'running' THEN state ELSE 'cancelled' END,
		finalized_at = CASE WHEN state <> 'running' THEN {now} END,
		metadata = `+e.db.Dialect.AskToCancel)
	return state, err
}

// change sets a task's columns if it meets the condition, and returns its state after that.
// The filter is part of the change, so of two callers with the same one, only one makes it.
func (e *engine) change(ctx context.Context, task storage.Filter, condition, set string) (_ storage.State, changed bool, _ error) {
	selected, args := e.selection(task)
	update := statement(`UPDATE {schema}river_job SET `+set+` WHERE `+selected+` AND `+condition+` RETURNING `+stateOfRow, args...)
	states, err := collect(ctx, e, e.db.Tasks, update, oneColumn[storage.State])
	if changed = len(states) > 0; err == nil && !changed {
		states, err = collect(ctx, e, e.db.Tasks, statement(`SELECT `+stateOfRow+` FROM {schema}river_job WHERE `+selected, args...), oneColumn[storage.State])
	}
	if len(states) == 0 {
		return "", false, cmp.Or(err, storage.ErrNotFound)
	}
	return states[0], changed, nil
}

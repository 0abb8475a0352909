package sqlengine

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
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
	if filter.Key != nil {
		conditions = append(conditions, "unique_key IS NOT NULL AND args ->> 'key' = "+bind(strconv.QuoteToASCII(*filter.Key)))
	}
	if filter.Past != 0 && filter.OldestFirst {
		conditions = append(conditions, "id > "+bind(filter.Past))
	} else if filter.Past != 0 {
		conditions = append(conditions, "id < "+bind(filter.Past))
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
	d, order := e.db.Dialect, "DESC"
	if filter.OldestFirst {
		order = "ASC"
	}
	query := fmt.Sprintf(`
		SELECT id, queue, kind, %s, attempt, {notes}, coalesce(%s, ''), coalesce({token}, ''), %s, {due_ms}, %s, {args}
		FROM {schema}river_job WHERE %s ORDER BY id %s LIMIT %d`,
		stateOfRow, d.LastError, d.millis("created_at"), d.millis("finalized_at"), selected, order, limit)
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
		r.Name, r.Key, r.Args = opened.Name, opened.key(), json.RawMessage(opened.Args)
		if shorten(opened.Pool) == c.Queue { // a schedule's run may have moved to another pool
			r.Pool = opened.Pool
		}
	}
	return err
}

func (e *engine) Rerun(ctx context.Context, task storage.Filter) error {
	ended, inLine, err := e.checkRerun(ctx, task)
	if err != nil {
		return err
	}
	// A task that is due already keeps its place in line.
	condition, set, then := waiting, `state = 'available', scheduled_at = {least}(scheduled_at, {now})`, []Statement(nil)
	if ended {
		state := `'available'`
		if inLine {
			state, then = `'pending'`, e.lineUpAgain(task.ID)
		}
		condition, set = `finalized_at IS NOT NULL`, `state = `+state+`, scheduled_at = {now}, attempt = 0, metadata = '{}', finalized_at = NULL`
	}
	switch state, changed, err := e.change(ctx, task, condition, set, then...); {
	case changed || err != nil || state == storage.Due:
		return err
	case state == storage.Held:
		return errors.New("it is held until older tasks with its key have ended")
	default:
		return fmt.Errorf("it is %s", state)
	}
}

// checkRerun refuses a task that has ended if another has taken its unique key. The two would be merged.
func (e *engine) checkRerun(ctx context.Context, task storage.Filter) (ended, inLine bool, err error) {
	type row struct {
		ended       bool
		queue, mode string
		key         []byte
	}
	selected, args := e.selection(task)
	rows, err := collect(ctx, e, e.db.Tasks, statement(`SELECT finalized_at IS NOT NULL, queue, unique_key,
		CASE WHEN unique_key IS NULL THEN '' ELSE coalesce(args ->> 'mode', '') END FROM {schema}river_job WHERE `+selected, args...).bare(),
		func(r Row, found *row) error { return r.Scan(&found.ended, &found.queue, &found.key, &found.mode) })
	if len(rows) == 0 {
		return false, false, cmp.Or(err, storage.ErrNotFound)
	}
	found := rows[0]
	if d := e.db.Dialect; found.ended && found.key != nil && found.mode != "ordered" {
		var twins []int64
		twins, err = collect(ctx, e, e.db.Tasks, statement(`SELECT id FROM {schema}river_job WHERE id`+d.in(d.withKey())+` AND finalized_at IS NULL AND id <> $3`,
			found.queue, found.key, task.ID), oneColumn[int64])
		if len(twins) > 0 {
			err = fmt.Errorf("task %d has the same unique key or schedule, and is unfinished", twins[0])
		}
	}
	return found.ended, found.mode != "", err
}

func (e *engine) Cancel(ctx context.Context, task storage.Filter) (storage.State, error) {
	state, _, err := e.change(ctx, task, `state NOT IN ('completed', 'cancelled')`, `
		state = CASE WHEN state = 'running' THEN state ELSE 'cancelled' END,
		finalized_at = CASE WHEN state <> 'running' THEN {now} END,
		metadata = `+e.db.Dialect.AskToCancel, e.look(task.ID))
	return state, err
}

// change sets a task's columns if it meets the condition, and returns its state after that.
// The filter is part of the change, so of two callers with the same one, only one makes it.
// The other statements follow in the same transaction, in either case.
func (e *engine) change(ctx context.Context, task storage.Filter, condition, set string, then ...Statement) (state storage.State, changed bool, _ error) {
	selected, args := e.selection(task)
	update := statement(`UPDATE {schema}river_job SET `+set+` WHERE `+selected+` AND `+condition+` RETURNING `+stateOfRow, args...).scan(&state)
	if err := e.run(ctx, e.db.Tasks, append([]Statement{update}, then...)...); err != nil || state != "" {
		return state, err == nil, err
	}
	states, err := collect(ctx, e, e.db.Tasks, statement(`SELECT `+stateOfRow+` FROM {schema}river_job WHERE `+selected, args...), oneColumn[storage.State])
	if len(states) == 0 {
		return "", false, cmp.Or(err, storage.ErrNotFound)
	}
	return states[0], false, nil
}

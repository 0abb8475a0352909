package sqlengine

import (
	"cmp"
	"context"
	"slices"

	"github.com/poolhouse/poolhouse/internal/storage"
)

// This file reruns and cancels tasks.

// restart sets the columns of a task that has ended, and is to start again. It is held if it
// has a key, or follows a batch that has not ended. The first case only gives the others their type.
func (d Dialect) restart() string {
	return `state = CASE WHEN false THEN state WHEN args ->> 'mode' IS NOT NULL OR ` + awaitsItsBatch + ` THEN 'pending' ELSE 'available' END,
		scheduled_at = {now}, attempt = 0, attempted_at = NULL, finalized_at = NULL, metadata = ` + d.FreshNotes
}

// stop sets the columns of a task that is cancelled.
func (d Dialect) stop() string {
	return `state = CASE WHEN state = 'running' THEN state ELSE 'cancelled' END,
		finalized_at = CASE WHEN state <> 'running' THEN {now} END, metadata = ` + d.AskToCancel
}

// afterChange tells the tasks' keys and batches of a change, in its transaction.
func (e *engine) afterChange(ids ...int64) []Statement {
	return append([]Statement{e.look(ids...)}, e.count(ids...)...)
}

func (e *engine) afterRestart(ids ...int64) []Statement {
	return slices.Concat(e.lineUpAgain(ids), e.afterChange(ids...))
}

func (e *engine) Rerun(ctx context.Context, task storage.Filter) error {
	ctx, cancel := context.WithTimeout(ctx, longestStep)
	defer cancel()
	ended, err := e.checkRerun(ctx, task)
	if err != nil {
		return err
	}
	// A task that is due already keeps its place in line.
	condition, set, then := waiting, `state = 'available', scheduled_at = {least}(scheduled_at, {now})`, []Statement(nil)
	if ended {
		condition, set, then = `finalized_at IS NOT NULL`, e.db.Dialect.restart(), e.afterRestart(task.ID)
	}
	state, changed, err := e.change(ctx, task, condition, set, then...)
	if changed || err != nil || state == storage.Due {
		return err
	}
	return storage.RefusalIn(state)
}

// checkRerun refuses a task that has ended if another has taken its unique key. The two would be merged.
func (e *engine) checkRerun(ctx context.Context, task storage.Filter) (ended bool, err error) {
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
		return false, cmp.Or(err, storage.ErrNotFound)
	}
	found := rows[0]
	if d := e.db.Dialect; found.ended && found.key != nil && found.mode != "ordered" {
		var twins []int64
		twins, err = collect(ctx, e, e.db.Tasks, statement(`SELECT id FROM {schema}river_job WHERE id`+d.in(d.withKey())+` AND finalized_at IS NULL AND id <> $3`,
			found.queue, found.key, task.ID), oneColumn[int64])
		if len(twins) > 0 {
			err = storage.RefusalFor(twins[0])
		}
	}
	return found.ended, err
}

func (e *engine) Cancel(ctx context.Context, task storage.Filter) (storage.State, error) {
	ctx, cancel := context.WithTimeout(ctx, longestStep)
	defer cancel()
	state, _, err := e.change(ctx, task, `state NOT IN ('completed', 'cancelled')`, e.db.Dialect.stop(), e.afterChange(task.ID)...)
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

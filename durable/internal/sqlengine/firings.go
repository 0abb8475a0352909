package sqlengine

import (
	"context"
	"database/sql"
	"time"

	"github.com/poolhouse/poolhouse/internal/storage"
)

func (e *engine) InsertFiring(ctx context.Context, pool, schedule string, due time.Time, keep time.Duration) (skipped bool, err error) {
	name, at := shorten(schedule), due.UnixNano()
	err = e.inTransaction(ctx, func(tx *sql.Tx) error {
		first, err := collect(ctx, e, tx, oneColumn[bool],
			`INSERT INTO {schema}poolhouse_firing VALUES ($1, $2, false) ON CONFLICT DO NOTHING RETURNING true`, name, at)
		if err != nil {
			return err
		}
		if len(first) == 0 {
			return e.row(ctx, tx, `SELECT skipped FROM {schema}poolhouse_firing WHERE schedule = $1 AND due_ns = $2`, name, at).Scan(&skipped)
		}

		skipped, err = e.insertRun(ctx, tx, pool, schedule, due)
		if err == nil && skipped {
			err = e.exec(ctx, tx, `UPDATE {schema}poolhouse_firing SET skipped = true WHERE schedule = $1 AND due_ns = $2`, name, at)
		}
		if err != nil {
			return err
		}
		return e.exec(ctx, tx, `DELETE FROM {schema}poolhouse_firing WHERE schedule = $1 AND due_ns < $2`, name, at-keep.Nanoseconds())
	})
	return skipped, err
}

// insertRun stores a run of a schedule, unless another is unfinished. All its runs
// share a unique key, so the row that comes back is then the other's.
func (e *engine) insertRun(ctx context.Context, tx *sql.Tx, pool, schedule string, due time.Time) (skipped bool, err error) {
	run := storage.Task{Pool: pool, Name: schedule}
	if run.Args, err = storage.Marshal(due.UTC()); err != nil {
		return false, err
	}
	statement, args, err := e.insertion(run, storage.Route{Pool: pool, Name: schedule, Schedule: true}, uniqueKey(schedulePrefix, schedule))
	if err != nil {
		return false, err
	}
	var stored sql.NullString
	err = e.row(ctx, tx, statement+` RETURNING args ->> 'args'`, args...).Scan(&stored)
	return stored.String != string(run.Args), err
}

func (e *engine) LastFiring(ctx context.Context, schedule string) (time.Time, error) {
	name := shorten(schedule)
	var firing, firstSeen sql.NullInt64
	err := e.row(ctx, e.db.Tasks, `SELECT
		(SELECT max(due_ns) FROM {schema}poolhouse_firing WHERE schedule = $1),
		(SELECT first_seen_ns FROM {schema}poolhouse_schedule WHERE name = $1)`, name).Scan(&firing, &firstSeen)
	switch {
	case err != nil:
		return time.Time{}, err
	case firing.Valid:
		return time.Unix(0, firing.Int64), nil
	case firstSeen.Valid:
		return time.Unix(0, firstSeen.Int64), nil
	}
	return time.Time{}, e.exec(ctx, e.db.Tasks,
		`INSERT INTO {schema}poolhouse_schedule (name, first_seen_ns) VALUES ($1, $2) ON CONFLICT DO NOTHING`, name, time.Now().UnixNano())
}

func (e *engine) RecordSuccess(ctx context.Context, schedule string, at time.Time) error {
	return e.exec(ctx, e.db.Tasks, `
		INSERT INTO {schema}poolhouse_schedule (name, first_seen_ns, last_success_ns) VALUES ($1, $2, $2)
		ON CONFLICT (name) DO UPDATE SET last_success_ns = excluded.last_success_ns`, shorten(schedule), at.UnixNano())
}

func (e *engine) LastSuccesses(ctx context.Context, schedules []string) (map[string]time.Time, error) {
	type success struct {
		name string
		at   int64
	}
	all, err := collect(ctx, e, e.db.Reports, func(rows *sql.Rows, s *success) error { return rows.Scan(&s.name, &s.at) },
		`SELECT name, last_success_ns FROM {schema}poolhouse_schedule WHERE last_success_ns IS NOT NULL`)
	byName := map[string]time.Time{}
	for _, s := range all {
		byName[s.name] = time.Unix(0, s.at)
	}
	return withFullNames(byName, schedules), err
}

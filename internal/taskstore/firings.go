package taskstore

import (
	"context"
	"database/sql"
	"time"

	"github.com/poolhouse/poolhouse/internal/seam"
)

// StoreFiring stores a run of the schedule, whose arguments are the time that it is
// for. Of all replicas that offer that time, the first decides, and the others get
// its answer. Firings that are older than this one by more than keep are forgotten.
func (s *Store) StoreFiring(ctx context.Context, pool, schedule string, due time.Time, keep time.Duration) (seam.FiringResult, error) {
	args, err := Marshal(due.UTC())
	if err != nil {
		return 0, err
	}
	name, at := shorten(schedule), due.UnixNano()
	var skipped bool
	err = s.inTransaction(ctx, func(tx *sql.Tx) error {
		first, err := collect(ctx, s, tx, oneColumn[bool],
			`INSERT INTO {schema}poolhouse_firing VALUES ($1, $2, false) ON CONFLICT DO NOTHING RETURNING true`, name, at)
		if err != nil {
			return err
		}
		if len(first) == 0 {
			const answer = `SELECT skipped FROM {schema}poolhouse_firing WHERE schedule = $1 AND due_ns = $2`
			return tx.QueryRowContext(ctx, s.expand.Replace(answer), name, at).Scan(&skipped)
		}

		skipped, err = s.insertRun(ctx, tx, Task{Pool: pool, Name: schedule, Args: args})
		if err == nil && skipped {
			err = s.exec(ctx, tx, `UPDATE {schema}poolhouse_firing SET skipped = true WHERE schedule = $1 AND due_ns = $2`, name, at)
		}
		if err != nil {
			return err
		}
		return s.exec(ctx, tx, `DELETE FROM {schema}poolhouse_firing WHERE schedule = $1 AND due_ns < $2`, name, at-keep.Nanoseconds())
	})
	if skipped {
		return seam.FiringSkipped, err
	}
	return seam.FiringStored, err
}

// insertRun stores a run of a schedule, unless another is unfinished. All its runs
// share a unique key, so River makes that decision.
func (s *Store) insertRun(ctx context.Context, tx *sql.Tx, run Task) (skipped bool, err error) {
	route := FiringRoute(run.Pool, run.Name)
	result, err := s.insert(ctx, s.db.River.UnwrapExecutor(tx), route, run, uniqueKey(schedulePrefix, run.Name))
	if err != nil || !result.UniqueSkippedAsDuplicate {
		return false, err
	}
	if result.Job.Queue != route.Queue {
		// The schedule has moved to another pool, and its unfinished run must follow. No
		// replica would fetch it from the old one, and every firing would be skipped.
		err = s.exec(ctx, tx, `UPDATE {schema}river_job SET queue = $1 WHERE id = $2 AND state <> 'running'`, route.Queue, result.Job.ID)
	}
	return true, err
}

// LastFiring returns the latest time that was offered for the schedule or, if none
// was, the time of the first call for it. That first call returns the zero time.
func (s *Store) LastFiring(ctx context.Context, schedule string) (time.Time, error) {
	name := shorten(schedule)
	var firing, firstSeen sql.NullInt64
	err := s.db.Tasks.QueryRowContext(ctx, s.expand.Replace(`SELECT
		(SELECT max(due_ns) FROM {schema}poolhouse_firing WHERE schedule = $1),
		(SELECT first_seen_ns FROM {schema}poolhouse_schedule WHERE name = $1)`), name).Scan(&firing, &firstSeen)
	switch {
	case err != nil:
		return time.Time{}, err
	case firing.Valid:
		return time.Unix(0, firing.Int64), nil
	case firstSeen.Valid:
		return time.Unix(0, firstSeen.Int64), nil
	}
	return time.Time{}, s.exec(ctx, s.db.Tasks,
		`INSERT INTO {schema}poolhouse_schedule (name, first_seen_ns) VALUES ($1, $2) ON CONFLICT DO NOTHING`, name, time.Now().UnixNano())
}

// RecordSuccess notes when a run of the schedule succeeded.
func (s *Store) RecordSuccess(ctx context.Context, schedule string, at time.Time) error {
	return s.exec(ctx, s.db.Tasks, `
		INSERT INTO {schema}poolhouse_schedule (name, first_seen_ns, last_success_ns) VALUES ($1, $2, $2)
		ON CONFLICT (name) DO UPDATE SET last_success_ns = excluded.last_success_ns`, shorten(schedule), at.UnixNano())
}

// Successes holds the last success of each schedule that has had one.
type Successes struct{ byShortName map[string]time.Time }

// Of returns the schedule's last success, or the zero time.
func (s Successes) Of(schedule string) time.Time { return s.byShortName[shorten(schedule)] }

// Successes returns what RecordSuccess was last given for each schedule, by any replica.
func (s *Store) Successes(ctx context.Context) (Successes, error) {
	type success struct {
		name string
		at   int64
	}
	rows, err := collect(ctx, s, s.db.Reports, func(row *success) []any { return []any{&row.name, &row.at} },
		`SELECT name, last_success_ns FROM {schema}poolhouse_schedule WHERE last_success_ns IS NOT NULL`)
	successes := Successes{map[string]time.Time{}}
	for _, row := range rows {
		successes.byShortName[row.name] = time.Unix(0, row.at)
	}
	return successes, err
}

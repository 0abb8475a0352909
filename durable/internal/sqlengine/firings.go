package sqlengine

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/hex"
	"maps"
	"slices"
	"time"

	"github.com/poolhouse/poolhouse/internal/extension"
	"github.com/poolhouse/poolhouse/internal/storage"
)

// Each statement here takes its schedules in the order of their names. Replicas write the
// same rows at the same moment, and would otherwise deadlock.

// offer is a firing, and its run as a row of river_job.
type offer struct {
	Schedule string `json:"schedule"`
	DueNanos int64  `json:"due_ns"`
	columns
	// Envelope is the row's args, and Args are the run's own, which are in that.
	Envelope string `json:"envelope"`
	Args     string `json:"args"`
	// Key is the same for all runs of the schedule, so only one can be unfinished.
	Key string `json:"key"`
}

const (
	// OnDuplicate ends the insertion of a run. It makes a schedule's waiting run follow the schedule
	// to another pool. No replica would fetch it from the old one, and every firing would be skipped.
	OnDuplicate = ` DO UPDATE SET queue = CASE WHEN river_job.state = 'running' THEN river_job.queue ELSE excluded.queue END`
	// OfferedFiring selects the row of poolhouse_firing for an [offer] of {each}.
	OfferedFiring = `schedule = value ->> 'schedule' AND due_ns = cast(value ->> 'due_ns' AS bigint)`
	// ConfirmFirings records that a firing was not skipped if the run that waits is its own.
	ConfirmFirings = `UPDATE {schema}poolhouse_firing SET skipped = false FROM {each} WHERE ` + OfferedFiring + ` AND skipped
		AND value ->> 'args' = (SELECT args ->> 'args' FROM {schema}river_job {use_due_index}
			WHERE state = 'available' AND finalized_at IS NULL AND queue = value ->> 'queue' AND kind = value ->> 'kind'
			ORDER BY scheduled_at LIMIT 1)`
	// AnswerFirings returns the schedules whose firings were skipped.
	AnswerFirings = `SELECT value ->> 'schedule' FROM {each} WHERE (SELECT skipped FROM {schema}poolhouse_firing WHERE ` + OfferedFiring + `)`
)

func (e *engine) InsertFirings(ctx context.Context, firings []extension.Firing) ([]bool, error) {
	offers := make([]offer, len(firings))
	for i, firing := range firings {
		args, err := storage.Marshal(firing.Due.UTC())
		if err != nil {
			return nil, err
		}
		offers[i] = offer{
			Schedule: shorten(firing.Schedule), DueNanos: firing.Due.UnixNano(),
			columns:  columnsOf(storage.Route{Pool: firing.Pool, Name: firing.Schedule, Schedule: true}),
			Envelope: envelopeOf(storage.Task{Pool: firing.Pool, Name: firing.Schedule, Args: args}).seal(), Args: string(args),
			Key: hex.EncodeToString(hashOf(schedulePrefix, firing.Schedule)),
		}
	}
	slices.SortFunc(offers, func(a, b offer) int { return cmp.Compare(a.Schedule, b.Schedule) })
	list, answers := jsonList(offers), map[string]bool{}

	var statements []Statement
	for _, query := range e.db.Dialect.InsertFirings {
		statements = append(statements, statement(query, list).each(func(row Row) error {
			var schedule string
			err := row.Scan(&schedule)
			answers[schedule] = true
			return err
		}))
	}
	err := e.run(ctx, e.db.Tasks, statements...)

	skipped := make([]bool, len(firings))
	for i, firing := range firings {
		skipped[i] = answers[shorten(firing.Schedule)]
	}
	return skipped, err
}

// scheduleRow is part of a row of poolhouse_schedule.
type scheduleRow struct {
	Name string `json:"name"`
	Beat string `json:"beat"`
}

func scheduleRows(schedules []string, beats map[string]string) string {
	var rows []scheduleRow
	for _, name := range slices.Compact(slices.Sorted(slices.Values(schedules))) {
		rows = append(rows, scheduleRow{shorten(name), beats[name]})
	}
	return jsonList(rows)
}

func (e *engine) Announce(ctx context.Context, beats map[string]string) (map[string]extension.History, error) {
	schedules := slices.Collect(maps.Keys(beats))
	list, histories := scheduleRows(schedules, beats), map[string]extension.History{}
	err := e.run(ctx, e.db.Tasks,
		statement(`SELECT value ->> 'name', coalesce(beat, ''), first_seen_ns,
				(SELECT max(due_ns) FROM {schema}poolhouse_firing WHERE schedule = value ->> 'name')
			FROM {each} LEFT JOIN {schema}poolhouse_schedule ON name = value ->> 'name'`, list).each(func(row Row) error {
			var name, beat string
			var since, lastFiring sql.NullInt64
			err := row.Scan(&name, &beat, &since, &lastFiring)
			histories[name] = extension.History{Beat: beat, Since: timeOf(since), LastFiring: timeOf(lastFiring)}
			return err
		}),
		statement(`INSERT INTO {schema}poolhouse_schedule (name, first_seen_ns, beat)
			SELECT value ->> 'name', cast($2 AS bigint), value ->> 'beat' FROM {each} WHERE true
			ON CONFLICT (name) DO UPDATE SET first_seen_ns = excluded.first_seen_ns, beat = excluded.beat
			WHERE poolhouse_schedule.beat IS DISTINCT FROM excluded.beat`, list, time.Now().UnixNano()))
	return withFullNames(histories, schedules), err
}

func timeOf(nanos sql.NullInt64) time.Time {
	if !nanos.Valid {
		return time.Time{}
	}
	return time.Unix(0, nanos.Int64)
}

func (e *engine) RecordSuccesses(ctx context.Context, schedules []string, at time.Time) error {
	return e.run(ctx, e.db.Tasks, statement(`
		INSERT INTO {schema}poolhouse_schedule (name, first_seen_ns, last_success_ns)
		SELECT value ->> 'name', cast($2 AS bigint), cast($2 AS bigint) FROM {each} WHERE true
		ON CONFLICT (name) DO UPDATE SET last_success_ns = excluded.last_success_ns`, scheduleRows(schedules, nil), at.UnixNano()))
}

func (e *engine) LastSuccesses(ctx context.Context, schedules []string) (map[string]time.Time, error) {
	byName := map[string]time.Time{}
	err := e.run(ctx, e.db.Reports,
		statement(`SELECT name, last_success_ns FROM {schema}poolhouse_schedule WHERE last_success_ns IS NOT NULL`).bare().each(func(row Row) error {
			var name string
			var nanos int64
			err := row.Scan(&name, &nanos)
			byName[name] = time.Unix(0, nanos)
			return err
		}))
	return withFullNames(byName, schedules), err
}

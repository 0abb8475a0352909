package sqlengine

import (
	"context"
	"fmt"
	"time"

	"github.com/poolhouse/poolhouse/internal/storage"
)

// upkeepBatch is how many tasks one statement changes. Each may have 1 MiB, and SQLite
// has only one writer.
const upkeepBatch = 250

func (e *engine) Maintain(ctx context.Context, keep storage.Retention) (more bool, err error) {
	changes, err := e.releases(ctx)
	if err != nil {
		return false, err
	}
	if keep != (storage.Retention{}) {
		changes = append(changes, e.deletion(storage.Finished, keep.Finished), e.deletion(storage.Cancelled, keep.Finished),
			e.deletion(storage.Failed, keep.Failed), forgetFirings(keep.Finished))
	}
	if len(changes) == 0 {
		return false, nil
	}
	for i := range changes {
		rows := 0
		changes[i].Scan = func(Row) error {
			rows++
			more = more || rows >= upkeepBatch
			return nil
		}
	}
	err = e.run(ctx, e.db.Tasks, changes...)
	return more, err
}

// releases make available the tasks that 747164e left for River's scheduler. They keep
// their times, so none starts early. Each queue has a batch of its own, soonest first,
// so that one pool's backlog makes no other's task late.
func (e *engine) releases(ctx context.Context) (changes []Statement, err error) {
	var looks []Statement
	for _, state := range []string{"scheduled", "retryable"} {
		looks = append(looks, statement(withQueues(state)+`SELECT name FROM queues WHERE name <> ''`).each(func(row Row) error {
			var queue string
			err := row.Scan(&queue)
			changes = append(changes, statement(`UPDATE {schema}river_job SET state = 'available'`+
				batchOf(`state = '`+state+`' AND queue = $1 AND priority = 1`, "scheduled_at"), queue))
			return err
		}))
	}
	err = e.run(ctx, e.db.Reports, looks...)
	return changes, err
}

func (e *engine) deletion(state storage.State, after time.Duration) Statement {
	condition := conditionFor(state) + ` AND finalized_at < ` + e.db.Dialect.ago("$1")
	return statement(`DELETE FROM {schema}river_job`+batchOf(condition, "finalized_at"), after.Milliseconds())
}

// batchOf ends a statement that changes the first few of our tasks that meet the condition.
func batchOf(condition, order string) string {
	return fmt.Sprintf(` WHERE id IN (SELECT id FROM {schema}river_job WHERE %s AND %s ORDER BY %s LIMIT %d {skip_locked}) RETURNING 1`,
		condition, ours, order, upkeepBatch)
}

// forgetFirings keeps each schedule's last firing, and any that a replica might still offer.
func forgetFirings(after time.Duration) Statement {
	const batch = 20 * upkeepBatch // the rows are small
	return statement(fmt.Sprintf(`
		DELETE FROM {schema}poolhouse_firing WHERE (schedule, due_ns) IN (
			SELECT schedule, due_ns FROM {schema}poolhouse_firing AS firing
			WHERE schedule IN (SELECT name FROM {schema}poolhouse_schedule) AND due_ns < $1
				AND due_ns < (SELECT max(due_ns) FROM {schema}poolhouse_firing WHERE schedule = firing.schedule)
			LIMIT %d {skip_locked})
		RETURNING 1`, batch), time.Now().Add(-max(after, time.Hour)).UnixNano())
}

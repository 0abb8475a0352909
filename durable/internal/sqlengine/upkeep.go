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
	changes, packed, err := e.leftovers(ctx)
	if err != nil {
		return false, err
	}
	var deleted, others []int64
	for i := range changes {
		changes[i] = gather(changes[i], &others)
	}
	if keep != (storage.Retention{}) {
		changes = append(changes, gather(e.deletion(storage.Finished, keep.Finished), &deleted), gather(e.deletion(storage.Cancelled, keep.Finished), &deleted),
			gather(e.deletion(storage.Failed, keep.Failed), &deleted), gather(forgetFirings(keep.Finished), &others),
			gather(deleteBatches(keep.Batches()), &others), statement(forgetChunks))
	}
	if len(changes) > 0 {
		err = e.run(ctx, e.db.Tasks, changes...)
	}
	if err == nil && len(deleted) > 0 {
		err = e.run(ctx, e.db.Tasks, e.forget(deleted)...)
	}
	if err == nil && len(packed) > 0 { // last, since it may need the room that the deletions make
		err = e.run(ctx, e.db.Tasks, inOrder(e.db.Dialect.Unpack, packed[0])...)
	}
	return len(packed) > 0 || max(len(deleted), len(others)) >= upkeepBatch, err
}

// forgetChunks deletes a few of those whose batches were deleted before they were complete.
const forgetChunks = `DELETE FROM {schema}poolhouse_chunk WHERE (batch, number) IN (SELECT batch, number FROM {schema}poolhouse_chunk
	WHERE NOT EXISTS (SELECT 1 FROM {schema}poolhouse_batch WHERE id = batch) LIMIT 20 {skip_locked})`

// forget deletes what other tables have of deleted tasks. If that is missed, it does no harm, since no id is used twice.
func (e *engine) forget(tasks []int64) []Statement {
	d := e.db.Dialect
	mergedInto := `WITH RECURSIVE chain(link) AS (` + eachID + ` UNION ALL
		SELECT task FROM chain JOIN {schema}poolhouse_merged ON kept = link) SELECT link FROM chain`
	return inOrder([]string{
		`DELETE FROM {schema}poolhouse_member WHERE task` + d.in(eachID),
		`DELETE FROM {schema}poolhouse_merged WHERE task` + d.in(mergedInto),
	}, jsonList(tasks))
}

// deleteBatches also takes those that were never completed, once their submitters have been silent for a day.
func deleteBatches(after time.Duration) Statement {
	return statement(fmt.Sprintf(`DELETE FROM {schema}poolhouse_batch WHERE id IN (SELECT id FROM {schema}poolhouse_batch
		WHERE ended_ms < {now_ms} - $1 AND (total IS NOT NULL OR ended_ms < {now_ms} - $2) ORDER BY ended_ms LIMIT %d {skip_locked}) RETURNING id`, upkeepBatch),
		after.Milliseconds(), (24 * time.Hour).Milliseconds())
}

// leftovers returns a complete batch that still has chunks, if any does, and the changes that make available the
// tasks that 747164e left for River's scheduler. Those keep their times, so none starts early. Each
// queue has a change of its own, soonest first, so that one pool's backlog makes no other's task late.
func (e *engine) leftovers(ctx context.Context) (changes []Statement, packed []int64, err error) {
	looks := []Statement{gather(statement(`SELECT DISTINCT batch FROM {schema}poolhouse_chunk
		WHERE (SELECT total FROM {schema}poolhouse_batch WHERE id = batch) IS NOT NULL LIMIT 1`), &packed)}
	for _, state := range []string{"scheduled", "retryable"} {
		looks = append(looks, statement(withQueues(state)+`SELECT name FROM queues WHERE name <> ''`).each(func(row Row) error {
			var queue string
			err := row.Scan(&queue)
			changes = append(changes, statement(`UPDATE {schema}river_job SET state = 'available'`+
				someOf(`state = '`+state+`' AND queue = $1 AND priority = 1`, "scheduled_at"), queue))
			return err
		}))
	}
	err = e.run(ctx, e.db.Reports, looks...)
	return changes, packed, err
}

// deletion spares a member that its batch has not counted yet.
func (e *engine) deletion(state storage.State, after time.Duration) Statement {
	condition := conditionFor(state) + ` AND finalized_at < ` + e.db.Dialect.ago("$1") +
		` AND coalesce((SELECT ending FROM {schema}poolhouse_member WHERE task = id), 'none') <> ''`
	return statement(`DELETE FROM {schema}river_job`+someOf(condition, "finalized_at"), after.Milliseconds())
}

// someOf ends a statement that changes the first few of our tasks that meet the condition.
func someOf(condition, order string) string {
	return fmt.Sprintf(` WHERE id IN (SELECT id FROM {schema}river_job WHERE %s AND %s ORDER BY %s LIMIT %d {skip_locked}) RETURNING id`,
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

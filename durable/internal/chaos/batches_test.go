//go:build unix

package chaos

import (
	"context"
	"database/sql"

	"github.com/poolhouse/poolhouse/durable"
)

// Some tasks are stored as a member of a batch of four. The history knows nothing of the other
// three or of the follow-up, so the store is asked about them.

func init() {
	storeTask = func(ctx context.Context, task numbered, options ...durable.Option) error {
		if task.Number%30 != 0 {
			return numberedTask.Run(ctx, task, options...)
		}
		members := []numbered{task, {Stored: task.Stored.Add(1)}, {Stored: task.Stored.Add(2)}, {Stored: task.Stored.Add(3)}}
		_, err := numberedTask.SubmitAll(ctx, durable.Each(members), append(options, numberedTask.Afterwards(numbered{Stored: task.Stored}))...)
		return err
	}
}

// checkBatches is for when all tasks have finished.
func (c *cluster) checkBatches(db *sql.DB) {
	const complete = `SELECT batch.id FROM poolhouse.poolhouse_batch AS batch WHERE total IS NOT NULL`
	for what, condition := range map[string]string{
		"miscounted":     `(total, finished, failed, cancelled) <> (4, 4, 0, 0) OR ended_ms IS NULL`,
		"stored in part": `(SELECT count(*) FROM poolhouse.river_job WHERE metadata @> jsonb_build_object('batch', batch.id)) <> 4`,
		"not followed up after their last member": `NOT EXISTS (SELECT FROM poolhouse.river_job WHERE id = follow_up AND args ->> 'counts' = '4 4 0 0'
			AND state = 'completed' AND finalized_at > (SELECT max(finalized_at) FROM poolhouse.river_job WHERE metadata @> jsonb_build_object('batch', batch.id)))`,
	} {
		if ids := c.query(db, complete+` AND (`+condition+`)`); len(ids) > 0 {
			c.t.Errorf("%d batches were %s, such as %s", len(ids), what, ids[0])
		}
	}
	batches := len(c.query(db, complete))
	if c.t.Logf("%d batches", batches); batches == 0 {
		c.t.Error("no batch was stored")
	}
}

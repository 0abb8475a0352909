package sqlengine

import (
	"context"
	"fmt"
	"math"

	"github.com/poolhouse/poolhouse/internal/storage"
)

// A task with a key is stored as pending, which no fetch reads, and has a place in the table
// poolhouse_line until it ends. The first places of each key are admitted, and their tasks are
// available like any other. The rest are held. So a fetch never steps over a task that may not start.
//
// Whoever stores or ends such a task only adds a row to poolhouse_look, which says "look at this
// key". That waits for nobody. Admit does the rest, one transaction at a time for each pool. It
// goes by the places that it sees, and keeps no count, so another look never does harm.

// LooksAtOnce is how many looks one call of Admit takes.
const LooksAtOnce = 2000

const (
	addLooks = `INSERT INTO {schema}poolhouse_look (queue, key, mode, task) SELECT queue, key, mode, task FROM {schema}poolhouse_line WHERE `
	// unstarted is the condition for a task that waits for its first attempt.
	unstarted = `finalized_at IS NULL AND state <> 'running' AND attempt = 0
		AND metadata ->> 'crashes' IS NULL AND metadata ->> 'interruptions' IS NULL AND metadata ->> 'snoozed' IS NULL`
	ordered, unique = `mode = 'ordered'`, `mode <> 'ordered'`
	// pending is written so that no index matches it, and a task is found by its id.
	pending = `cast(state AS text) = 'pending'`
)

// LookAt takes a JSON array of ids, and adds a look for each task that is in line.
func (d Dialect) LookAt() string {
	return addLooks + `task` + d.in(eachID)
}

func (e *engine) look(ids ...int64) Statement {
	return statement(e.db.Dialect.Look, jsonList(ids)).frequent()
}

// itsTask is a condition on a place's task. It is null if the task has been deleted.
func itsTask(condition string) string {
	return `(SELECT ` + condition + ` FROM {schema}river_job WHERE id = task)`
}

// unlocked is a query for those of the ids whose tasks meet the condition. Unless it lowers maxPerKey,
// Admit waits for no task's lock, since it holds up a whole pool. What it passes over, a later look
// or the sweep finds.
func (d Dialect) unlocked(ids, condition string) string {
	return `SELECT id FROM {schema}river_job WHERE id` + d.in(ids) + ` AND ` + condition + ` {skip_locked}`
}

// Merge returns the statements that merge the duplicates of the unique keys in looks, which is a
// table like poolhouse_look. For each task that goes, poolhouse_merged has the one that was kept.
func (d Dialect) Merge(looks string) []string {
	uniqueKeys, uniqueTasks := d.in(`SELECT DISTINCT key FROM `+looks+` WHERE `+unique), d.inLine(looks, unique, "")
	return []string{
		// 747164e stores a unique task without a place.
		`INSERT INTO {schema}poolhouse_line (task, queue, key, mode, held) SELECT id, queue, unique_key, 'unique', false
		FROM {schema}river_job WHERE unique_key` + uniqueKeys + ` AND ` + d.InUniqueIndex + ` ON CONFLICT DO NOTHING`,
		// The one to keep is the last that replaces, or else the first.
		`WITH copies AS MATERIALIZED (
			SELECT task, first_value(task) OVER (PARTITION BY key ORDER BY
				mode <> 'replace', held <> (mode = 'replace'), CASE mode WHEN 'replace' THEN -place ELSE place END) AS kept
			FROM {schema}poolhouse_line WHERE task` + d.in(uniqueTasks) + ` AND ` + itsTask(unstarted) + `)
		INSERT INTO {schema}poolhouse_merged SELECT task, kept FROM copies
		WHERE task IN (` + d.unlocked(`SELECT task FROM copies WHERE task <> kept`, unstarted) + `) IS TRUE`,
		`DELETE FROM {schema}river_job WHERE id` + d.in(`SELECT task FROM {schema}poolhouse_merged WHERE task`+d.in(uniqueTasks)),
		d.free(uniqueTasks),
	}
}

// Free returns the statement that frees the places of the tasks that looks names, if they have ended.
func (d Dialect) Free(looks string) string {
	return d.free(`SELECT task FROM ` + looks + ` WHERE task IS NOT NULL`)
}

func (d Dialect) free(tasks string) string {
	return `DELETE FROM {schema}poolhouse_line WHERE task` + d.in(tasks) + ` AND ` + itsTask(`finalized_at IS NULL`) + ` IS NOT TRUE`
}

// inLine is a query for the tasks in line for each of the keys in looks that meet the condition.
// It takes one key at a time. Given several, PostgreSQL reads the whole index if most rows have one key.
func (d Dialect) inLine(looks, condition, limit string) string {
	return fmt.Sprintf(d.ForEachKey, `(SELECT DISTINCT key AS wanted FROM `+looks+` WHERE `+condition+`) AS keys`,
		`SELECT task FROM {schema}poolhouse_line WHERE queue = $1 AND key = wanted ORDER BY held, place `+limit)
}

// Front returns a query for the tasks that have a turn of the keys in looks. Admitted ones keep
// theirs, even if an older task has been committed since.
func (d Dialect) Front(looks string) string {
	return d.inLine(looks, ordered, `LIMIT +$2`) + ` UNION ALL ` + d.inLine(looks, unique, `LIMIT 1`)
}

// Promote returns the statements that admit the tasks of the query front. A look that names
// a task comes from its end, so the key's next has had to wait.
func (d Dialect) Promote(looks, front string) []string {
	return []string{
		`UPDATE {schema}river_job SET state = 'available', scheduled_at = CASE
			WHEN $3 AND unique_key IN (SELECT key FROM ` + looks + ` WHERE task IS NOT NULL) THEN {greatest}(scheduled_at, {now}) ELSE scheduled_at END
		WHERE id` + d.in(d.unlocked(front, pending)),
		`UPDATE {schema}poolhouse_line SET held = false, admitted_ms = {now_ms} WHERE task` + d.in(front) + ` AND held IS NOT FALSE`,
	}
}

func (e *engine) Admit(ctx context.Context, admission storage.Admission) (more bool, err error) {
	d, queue, most := e.db.Dialect, shorten(admission.Pool), min(admission.MaxPerKey, math.MaxInt32)
	var statements []Statement
	if d.LockKeys != "" {
		statements = append(statements, statement(d.LockKeys, queue).frequent())
	}
	if admission.Lowered {
		statements = append(statements, e.holdSurplus(queue, most)...)
	}
	if most > 1 {
		// An upsert would lock the row each time, and so hold up the rate.
		statements = append(statements, addPool(queue),
			statement(`UPDATE {schema}poolhouse_pool SET max_per_key = $2 WHERE name = $1 AND max_per_key < $2`, queue, most).frequent())
	}
	var looks int
	for _, query := range d.Admit {
		// If this is lost, so is the deletion of the looks. A claim that builds on it syncs both.
		statements = append(statements, statement(query, queue, most, admission.Fair).frequent().unsynced().scan(&looks))
	}
	err = e.run(ctx, e.db.Tasks, statements...)
	return looks == LooksAtOnce, err
}

// IsHeld is true for a row of river_job whose place has been held again while it ran. Such a task
// goes back to pending, and not to available.
const IsHeld = `(SELECT held FROM {schema}poolhouse_line WHERE task = job.id)`

// holdSurplus takes back the turns beyond the most. It reads the pool's places only if a higher limit has been used.
func (e *engine) holdSurplus(queue string, most int) []Statement {
	d := e.db.Dialect
	surplus := `SELECT task FROM (SELECT task, row_number() OVER (PARTITION BY key ORDER BY place) AS rank FROM {schema}poolhouse_line
		WHERE queue = $1 AND NOT held) AS admitted WHERE rank > cast($2 AS integer)`
	surplus = `SELECT task FROM (SELECT 1 FROM {schema}poolhouse_pool WHERE name = $1 AND max_per_key > cast($2 AS integer) LIMIT 1) AS higher
		CROSS JOIN (` + surplus + `) AS surplus`
	return []Statement{
		// This waits for a result that is being written, and keeps the others from being written meanwhile.
		statement(`UPDATE {schema}river_job SET state = CASE state WHEN 'available' THEN 'pending' ELSE state END WHERE id`+d.in(surplus), queue, most),
		statement(`UPDATE {schema}poolhouse_line SET held = true WHERE task`+d.in(surplus), queue, most),
		statement(`UPDATE {schema}poolhouse_pool SET max_per_key = $2 WHERE name = $1 AND max_per_key > $2`, queue, most),
	}
}

// Sweep also finds the duplicates that a lock has kept from being merged.
func (e *engine) Sweep(ctx context.Context, pools []string, thorough bool) error {
	queues := make([]polled, len(pools))
	for i, pool := range pools {
		queues[i].Queue = shorten(pool)
	}
	d := e.db.Dialect
	inPools := `queue IN (SELECT value ->> 'queue' FROM {each})`
	stale := itsTask(`state = 'running' OR held AND state = 'pending' OR `+waiting) + ` IS NOT TRUE`
	condition := inPools + ` AND ` + stale
	if !thorough {
		awaited := fmt.Sprintf(d.ForEachKey, `(SELECT DISTINCT queue AS pool, key AS wanted FROM {schema}poolhouse_line WHERE held AND `+inPools+`) AS keys`,
			`SELECT task FROM {schema}poolhouse_line WHERE queue = pool AND key = wanted AND held = false`)
		condition = `task` + d.in(awaited) + ` AND (` + stale + ` OR ` + unique + ` AND ` + itsTask(unstarted) + `)`
	}
	ids, err := collect(ctx, e, e.db.Reports,
		statement(fmt.Sprintf(`SELECT task FROM {schema}poolhouse_line WHERE %s LIMIT %d`, condition, 50*LooksAtOnce), jsonList(queues)), oneColumn[int64])
	if len(ids) > 0 {
		err = e.run(ctx, e.db.Tasks, e.look(ids...).unsynced())
	}
	if err == nil && thorough {
		err = e.sweepMembers(ctx, inPools, jsonList(queues))
	}
	return err
}

// withKey is a query for the tasks in line for the key $2 of the queue $1, and one of 747164e that has it.
func (d Dialect) withKey() string {
	return `SELECT task FROM {schema}poolhouse_line WHERE queue = $1 AND key = $2
		UNION ALL SELECT id FROM {schema}river_job WHERE unique_key = $2 AND ` + d.InUniqueIndex
}

// Withdraw tries again if the task that it saw has just been replaced by one that it did not see.
func (e *engine) Withdraw(ctx context.Context, route storage.Route, key string) (found bool, err error) {
	d, queue := e.db.Dialect, shorten(route.Pool)
	_, _, hash := keyOf(storage.Task{Pool: route.Pool, Name: route.Name, Unique: &key})
	waits := ` WHERE id` + d.in(d.withKey()) + ` AND ` + unstarted
	for left := true; left && !found && err == nil; {
		left = false
		err = e.run(ctx, e.db.Tasks,
			statement(`UPDATE {schema}river_job SET state = 'cancelled', finalized_at = {now}`+waits+` RETURNING true`, queue, hash).scan(&found),
			statement(addLooks+`queue = $1 AND key = $2`, queue, hash),
			statement(`SELECT true FROM {schema}river_job`+waits, queue, hash).scan(&left))
	}
	return found && err == nil, err
}

// lineUpAgain puts the tasks that have just been made pending at the back of their keys' lines. They replace
// no others, since their arguments are old.
func (e *engine) lineUpAgain(ids []int64) []Statement {
	in := e.db.Dialect.in(eachID)
	return inOrder([]string{
		`DELETE FROM {schema}poolhouse_line WHERE task` + in + ` AND ` + itsTask(pending),
		`INSERT INTO {schema}poolhouse_line (task, queue, key, mode)
		SELECT id, queue, unique_key, replace(args ->> 'mode', 'replace', 'unique') FROM {schema}river_job
		WHERE id` + in + ` AND ` + pending + ` AND unique_key IS NOT NULL ORDER BY id ON CONFLICT DO NOTHING`,
	}, jsonList(ids))
}

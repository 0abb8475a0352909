package sqlite

import "github.com/poolhouse/poolhouse/durable/internal/sqlengine"

var dialect = sqlengine.Dialect{
	Name:       "sqlite",
	Migrations: []sqlengine.Migration{sqlengine.CreateTables, sqlengine.CreateDueIndex},

	Now:       `datetime('now', 'subsec')`,
	Millis:    `cast(unixepoch(%s, 'subsec') * 1000 AS integer)`,
	Token:     `(attempted_by ->> '$[#-1]')`,
	LastError: `errors ->> '$[#-1].error'`,
	// The column takes anything, and one spoilt row must not fail the query. 6 means JSON as text or as a blob.
	Args:        `CASE WHEN json_valid(args, 6) THEN json(args) ELSE args END`,
	AskToCancel: `jsonb_set(metadata, '$.cancel_attempted_at', strftime('%FT%TZ'))`,
	UseDueIndex: `INDEXED BY poolhouse_due`,

	Exists: `SELECT EXISTS (SELECT 1 FROM sqlite_schema WHERE name = $1)`,
	// 241 has River's bits for the states in which a key is taken: all before the end.
	// max_attempts is the most there can be, since the pool's retry setting decides.
	Insert: `
		INSERT INTO river_job (queue, kind, args, state, scheduled_at, unique_key, unique_states, max_attempts, created_at)
		VALUES ($1, $2, jsonb($3), $4, coalesce(nullif($5, ''), {now}), unhex(nullif($6, '')), CASE WHEN $6 <> '' THEN 241 END, 32767, {now})
		ON CONFLICT (unique_key) WHERE unique_key IS NOT NULL AND unique_states IS NOT NULL AND CASE state
			WHEN 'available' THEN unique_states & (1 << 0) WHEN 'cancelled' THEN unique_states & (1 << 1)
			WHEN 'completed' THEN unique_states & (1 << 2) WHEN 'discarded' THEN unique_states & (1 << 3)
			WHEN 'pending' THEN unique_states & (1 << 4) WHEN 'retryable' THEN unique_states & (1 << 5)
			WHEN 'running' THEN unique_states & (1 << 6) WHEN 'scheduled' THEN unique_states & (1 << 7) ELSE 0 END >= 1`,
	// Each kind is looked up in poolhouse_due, so tasks without a handler cost nothing. Only
	// the kinds with the oldest heads can have one of the oldest tasks, so only theirs are
	// read. This keeps the latest five tokens. A bare LIMIT $4 would be planned twice.
	Claim: `
		WITH oldest AS (
			SELECT head.kind FROM json_each($3) AS wanted CROSS JOIN river_job AS head
			WHERE head.id = (` + dueOf("wanted.value") + ` LIMIT 1)
			ORDER BY head.scheduled_at, head.id LIMIT +$4
		)
		UPDATE river_job SET
			state = 'running', attempt = attempt + 1, attempted_at = {now},
			attempted_by = jsonb_insert(coalesce(jsonb_remove(attempted_by, '$[#-5]'), '[]'), '$[#]', $1)
		WHERE id IN (
			SELECT due.id FROM oldest CROSS JOIN river_job AS due WHERE due.id IN (` + dueOf("oldest.kind") + ` LIMIT +$4)
			ORDER BY due.scheduled_at, due.id LIMIT +$4)
		RETURNING id, kind, attempt, {crashes}, {due_ms}, {args}`,
	// CROSS JOIN fixes the order of the join, so that each task is found by its id.
	Settle: `
		WITH owned AS MATERIALIZED (
			SELECT job.id AS job_id, result.value AS result,
				CASE WHEN result.value ->> 'state' IN ('available', 'retryable') AND metadata ->> 'cancel_attempted_at' IS NOT NULL
					THEN 'cancelled' ELSE result.value ->> 'state' END AS next_state
			FROM json_each($1) AS result CROSS JOIN river_job AS job
			WHERE job.id = result.value ->> 'id' AND +job.state = 'running' AND {token} = result.value ->> 'token'
		)
		UPDATE river_job SET
			state = next_state,
			attempt = result ->> 'attempts',
			finalized_at = CASE WHEN next_state IN ('cancelled', 'completed', 'discarded') THEN {now} END,
			scheduled_at = coalesce(datetime('now', ((result ->> 'wait_ms') / 1000.0) || ' seconds', 'subsec'), scheduled_at),
			errors = CASE WHEN result -> 'error' IS NULL THEN errors ELSE jsonb_array(result -> 'error') END,
			metadata = jsonb_patch(metadata, result -> 'notes')
		FROM owned WHERE id = job_id
		RETURNING id, {token}`,
}

// dueOf selects the due tasks of that kind in the queue $2, oldest first.
func dueOf(kind string) string {
	return `SELECT id FROM river_job INDEXED BY poolhouse_due
		WHERE state = 'available' AND finalized_at IS NULL AND queue = $2 AND kind = ` + kind + ` AND scheduled_at <= {now}
		ORDER BY scheduled_at, id`
}

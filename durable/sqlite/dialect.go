package sqlite

import "github.com/poolhouse/poolhouse/internal/taskstore"

var dialect = taskstore.Dialect{
	Now:    `datetime('now', 'subsec')`,
	Millis: `cast(unixepoch(%s, 'subsec') * 1000 AS integer)`,
	Token:  `(attempted_by ->> '$[#-1]')`,

	UseDueIndex: `INDEXED BY poolhouse_due`,
	// Like River's fetch, this keeps the latest five tokens. SQLite has no lateral
	// join, so each kind's oldest tasks are found by a subquery.
	FetchByKind: `
		UPDATE river_job SET
			state = 'running', attempt = attempt + 1, attempted_at = {now},
			attempted_by = jsonb_insert(coalesce(jsonb_remove(attempted_by, '$[#-5]'), '[]'), '$[#]', $1)
		WHERE id IN (
			SELECT due.id FROM json_each($3) AS wanted CROSS JOIN river_job AS due
			WHERE due.id IN (
				SELECT id FROM river_job INDEXED BY poolhouse_due
				WHERE state = 'available' AND finalized_at IS NULL AND queue = $2 AND kind = wanted.value AND scheduled_at <= {now}
				ORDER BY scheduled_at, id LIMIT $4
			) ORDER BY due.scheduled_at, due.id LIMIT $4)
		RETURNING id, kind, attempt, {crashes}, {due_ms}, json(args)`,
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

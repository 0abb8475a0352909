package sqlite

import "github.com/poolhouse/poolhouse/internal/taskstore"

var dialect = taskstore.Dialect{
	Now:    `datetime('now', 'subsec')`,
	Millis: `cast(unixepoch(%s, 'subsec') * 1000 AS integer)`,
	Token:  `(attempted_by ->> '$[#-1]')`,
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

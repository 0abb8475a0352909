package postgres

import "github.com/poolhouse/poolhouse/durable/internal/sqlengine"

var dialect = sqlengine.Dialect{
	Name:       "postgres",
	Migrations: []sqlengine.Migration{sqlengine.CreateTables, sqlengine.CreateDueIndex},

	Now:         `now()`,
	Millis:      `(extract(epoch FROM %s) * 1000)::bigint`,
	Token:       `attempted_by[cardinality(attempted_by)]`,
	LastError:   `errors[cardinality(errors)] ->> 'error'`,
	Args:        `args`,
	AskToCancel: `metadata || jsonb_build_object('cancel_attempted_at', now())`,

	Exists: `SELECT to_regclass('{schema}' || $1::text) IS NOT NULL`,
	// The bits are River's for the states in which a key is taken: all before the end.
	// max_attempts is the most there can be, since the pool's retry setting decides.
	Insert: `
		INSERT INTO {schema}river_job (queue, kind, args, state, scheduled_at, unique_key, unique_states, max_attempts)
		VALUES ($1, $2, $3::text::jsonb, $4::text::{schema}river_job_state, coalesce(nullif($5::text, '')::timestamp AT TIME ZONE 'UTC', now()),
			decode(nullif($6::text, ''), 'hex'), CASE WHEN $6 <> '' THEN B'11110001' END, 32767)
		ON CONFLICT (unique_key)
			WHERE unique_key IS NOT NULL AND unique_states IS NOT NULL AND {schema}river_job_state_in_bitmask(unique_states, state)`,
	// Each kind is looked up in poolhouse_due, so tasks without a handler cost nothing. Only
	// the kinds with the oldest heads can have one of the oldest tasks, so only theirs are
	// read. This skips the rows that another replica or an application's transaction has
	// locked, and keeps the latest five tokens.
	Claim: `
		WITH oldest AS (
			SELECT wanted.kind FROM jsonb_array_elements_text($3::jsonb) AS wanted(kind),
				LATERAL (` + dueOf("wanted.kind") + ` LIMIT 1 FOR UPDATE SKIP LOCKED) AS head
			ORDER BY head.scheduled_at, head.id LIMIT $4
		)
		UPDATE {schema}river_job SET
			state = 'running', attempt = attempt + 1, attempted_at = now(),
			attempted_by = array_append(attempted_by[cardinality(attempted_by) - 3:], $1::text)
		WHERE id = ANY (ARRAY(
			SELECT due.id FROM oldest, LATERAL (` + dueOf("oldest.kind") + ` LIMIT $4 FOR UPDATE SKIP LOCKED) AS due
			ORDER BY due.scheduled_at, due.id LIMIT $4))
		RETURNING id, kind, attempt, {crashes}, {due_ms}, {args}`,
	// The lateral subquery finds each task by its id, whatever the table's statistics
	// say. It skips a locked row: an application's transaction can hold one for as
	// long as it likes, and must not hold up the other results.
	Settle: `
		WITH owned AS (
			SELECT result.*,
				CASE WHEN result.state IN ('available', 'retryable') AND job.metadata ->> 'cancel_attempted_at' IS NOT NULL
					THEN 'cancelled' ELSE result.state END AS next_state
			FROM jsonb_to_recordset($1::jsonb)
				AS result(id bigint, token text, state text, attempts integer, wait_ms bigint, error jsonb, notes jsonb),
			LATERAL (SELECT state, attempted_by, metadata FROM {schema}river_job WHERE id = result.id OFFSET 0 FOR UPDATE SKIP LOCKED) AS job
			WHERE job.state = 'running' AND {token} = result.token
		)
		UPDATE {schema}river_job AS job SET
			state = next_state::{schema}river_job_state,
			attempt = owned.attempts,
			finalized_at = CASE WHEN next_state IN ('cancelled', 'completed', 'discarded') THEN now() END,
			scheduled_at = coalesce(now() + wait_ms * interval '1 millisecond', scheduled_at),
			errors = CASE WHEN owned.error IS NULL THEN errors ELSE ARRAY[owned.error] END,
			metadata = metadata || notes
		FROM owned WHERE job.id = owned.id
		RETURNING job.id, owned.token`,
}

// dueOf selects the due tasks of that kind in the queue $2, oldest first.
func dueOf(kind string) string {
	return `SELECT id, scheduled_at FROM {schema}river_job
		WHERE state = 'available' AND finalized_at IS NULL AND queue = $2 AND kind = ` + kind + ` AND scheduled_at <= now()
		ORDER BY scheduled_at, id`
}

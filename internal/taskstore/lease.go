package taskstore

import (
	"context"
	"encoding/json"
	"time"
)

// Beat records, by the database's clock, that the replica lives and what it handles.
func (s *Store) Beat(ctx context.Context, replica string, handles []Route) error {
	text, err := json.Marshal(handles)
	if err != nil {
		return err
	}
	return s.exec(ctx, s.db.Leases, `
		INSERT INTO {schema}poolhouse_replica (id, seen_ms, handles) VALUES ($1, {now_ms}, $2)
		ON CONFLICT (id) DO UPDATE SET seen_ms = excluded.seen_ms, handles = excluded.handles`, replica, string(text))
}

// Leave forgets the replica, and those that died more than a day ago.
func (s *Store) Leave(ctx context.Context, replica string) error {
	return s.exec(ctx, s.db.Leases, `DELETE FROM {schema}poolhouse_replica WHERE id = $1 OR seen_ms < {now_ms} - $2`,
		replica, (24 * time.Hour).Milliseconds())
}

// LiveReplicas returns the replicas whose last heartbeat is younger than the lease.
func (s *Store) LiveReplicas(ctx context.Context, lease time.Duration) ([]string, error) {
	return collect(ctx, s, s.db.Leases, oneColumn[string],
		`SELECT id FROM {schema}poolhouse_replica WHERE seen_ms > {now_ms} - $1`, lease.Milliseconds())
}

// Running is a claim as the database has it.
type Running struct {
	Claim
	// StartedAlone is true if [Claim.StartingAlone] was written under this claim.
	StartedAlone bool
	// Cancelled is true if an operator has asked to cancel the task.
	Cancelled bool
}

// Running returns the claims of all replicas.
func (s *Store) Running(ctx context.Context) ([]Running, error) {
	columns := func(r *Running) []any {
		return []any{&r.ID, &r.Token, &r.Queue, &r.Kind, &r.Attempt, &r.Crashes, &r.StartedAlone, &r.Cancelled}
	}
	return collect(ctx, s, s.db.Leases, columns, `
		SELECT id, coalesce({token}, ''), queue, kind, attempt, {crashes},
			coalesce(metadata ->> 'alone' = {token}, false),
			metadata ->> 'cancel_attempted_at' IS NOT NULL
		FROM {schema}river_job WHERE state = 'running'`)
}

package taskstore

import (
	"context"
	"database/sql"
)

// querier is a *sql.DB or a *sql.Tx.
type querier interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

func (s *Store) exec(ctx context.Context, db querier, query string, args ...any) error {
	_, err := db.ExecContext(ctx, s.expand.Replace(query), args...)
	return err
}

// collect runs a query, and scans each row into the fields of a T that columns lists.
func collect[T any](ctx context.Context, s *Store, db querier, columns func(*T) []any, query string, args ...any) ([]T, error) {
	rows, err := db.QueryContext(ctx, s.expand.Replace(query), args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var all []T
	for rows.Next() {
		var row T
		if err := rows.Scan(columns(&row)...); err != nil {
			return nil, err
		}
		all = append(all, row)
	}
	return all, rows.Err()
}

// oneColumn is the columns argument of collect for a query with a single column.
func oneColumn[T any](value *T) []any { return []any{value} }

// inTransaction commits if do returns nil.
func (s *Store) inTransaction(ctx context.Context, do func(*sql.Tx) error) error {
	tx, err := s.river.Begin(ctx)
	if err != nil {
		return err
	}
	if err := do(s.db.River.UnwrapTx(tx)); err != nil {
		_ = tx.Rollback(ctx) // the first error says more
		return err
	}
	return tx.Commit(ctx)
}

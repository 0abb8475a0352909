package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"sync"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/poolhouse/poolhouse/durable/internal/sqlengine"
)

// runner keeps the frequent statements prepared, until their database closes.
type runner struct {
	prepared sync.Map // a *sql.Stmt for each preparedKey
}

type preparedKey struct {
	db  *sql.DB
	sql string
}

func (r *runner) prepare(ctx context.Context, key preparedKey) (*sql.Stmt, error) {
	known, found := r.prepared.Load(key)
	if !found {
		prepared, err := key.db.PrepareContext(ctx, key.sql)
		if err != nil {
			return nil, err
		}
		known, _ = r.prepared.LoadOrStore(key, prepared)
	}
	return known.(*sql.Stmt), nil
}

// run is [sqlengine.Database.Run].
func (r *runner) run(ctx context.Context, db *sql.DB, statements []sqlengine.Statement) error {
	if len(statements) == 1 {
		return r.runAlone(ctx, db, statements[0])
	}
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // the first error says more
	for _, statement := range statements {
		if err := scanWith(statement)(tx.QueryContext(ctx, statement.SQL, statement.Args...)); err != nil {
			return err
		}
	}
	return tx.Commit()
}

func (r *runner) runAlone(ctx context.Context, db *sql.DB, statement sqlengine.Statement) error {
	if !statement.Frequent {
		return scanWith(statement)(db.QueryContext(ctx, statement.SQL, statement.Args...))
	}
	prepared, err := r.prepare(ctx, preparedKey{db, statement.SQL})
	if err != nil {
		return err
	}
	return scanWith(statement)(prepared.QueryContext(ctx, statement.Args...))
}

// scanWith reads a result to its end, which is when a statement outside a transaction commits.
func scanWith(statement sqlengine.Statement) func(*sql.Rows, error) error {
	return func(rows *sql.Rows, err error) error {
		if err != nil {
			return err
		}
		defer rows.Close()
		for rows.Next() {
			if statement.Scan != nil {
				if err := statement.Scan(rows); err != nil {
					return err
				}
			}
		}
		return rows.Err()
	}
}

func classify(err error) sqlengine.Failure {
	if failure, fromSQLite := errors.AsType[*sqlite.Error](err); fromSQLite {
		switch primaryCode := failure.Code() & 0xff; primaryCode {
		case sqlite3.SQLITE_BUSY:
			return sqlengine.Busy
		case sqlite3.SQLITE_CONSTRAINT:
			return sqlengine.Refused
		}
	}
	return 0
}

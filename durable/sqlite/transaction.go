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
func (r *runner) run(ctx context.Context, db *sql.DB, statements []sqlengine.Statement) (err error) {
	prepared := make([]*sql.Stmt, len(statements))
	for i, statement := range statements { // before the transaction takes the only connection
		if statement.Frequent {
			if prepared[i], err = r.prepare(ctx, preparedKey{db, statement.SQL}); err != nil {
				return err
			}
		}
	}
	switch only := statements[0]; {
	case len(statements) > 1:
		return runTogether(ctx, db, statements, prepared)
	case only.Frequent:
		return scanWith(only)(prepared[0].QueryContext(ctx, only.Args...))
	default:
		return scanWith(only)(db.QueryContext(ctx, only.SQL, only.Args...))
	}
}

func runTogether(ctx context.Context, db *sql.DB, statements []sqlengine.Statement, prepared []*sql.Stmt) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // the first error says more
	for i, statement := range statements {
		if statement.Frequent {
			err = scanWith(statement)(tx.StmtContext(ctx, prepared[i]).QueryContext(ctx, statement.Args...))
		} else {
			err = scanWith(statement)(tx.QueryContext(ctx, statement.SQL, statement.Args...))
		}
		if err != nil {
			return err
		}
	}
	return tx.Commit()
}

// scanWith is [sqlengine.Statement.Read] for what a query returns.
func scanWith(statement sqlengine.Statement) func(*sql.Rows, error) error {
	return func(rows *sql.Rows, err error) error {
		if err != nil {
			return err
		}
		defer rows.Close()
		return statement.Read(rows)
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

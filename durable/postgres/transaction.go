package postgres

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/poolhouse/poolhouse/durable/internal/sqlengine"
)

// A pooler gives each transaction any of its connections, and then passes that on to another
// client. So no setting or lock outlasts a transaction, and only direct connections prepare.

// A backlog can grow far faster than its statistics are refreshed. The planner would then
// read and sort all of it, instead of using the index, or spend longer on compiling than on that.
var turnedOff = []string{"enable_sort", "enable_incremental_sort", "enable_seqscan", "enable_bitmapscan", "jit"}

// applySettings also makes the commit durable, and ends the transaction of a replica whose
// machine has vanished, so that its locks are freed.
var applySettings = `SELECT set_config('` + strings.Join(turnedOff, `', 'off', true), set_config('`) + `', 'off', true),
	CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END,
	set_config('tcp_user_timeout', '10s', true), set_config('tcp_keepalives_idle', '10s', true), set_config('tcp_keepalives_interval', '5s', true)`

var (
	begin  = []sqlengine.Statement{{SQL: `BEGIN ISOLATION LEVEL READ COMMITTED`}, {SQL: applySettings, Frequent: true}}
	unsync = []sqlengine.Statement{{SQL: `SET LOCAL synchronous_commit = off`}}
	commit = []sqlengine.Statement{{SQL: `COMMIT`}}
)

// run is [sqlengine.Database.Run].
func (s *server) run(ctx context.Context, db *sql.DB, statements []sqlengine.Statement) (err error) {
	// A connection from the time of a failover may still be read-only. It has written nothing.
	const tries, readOnly = 3, "25006"
	for range tries {
		if err = s.runOnce(ctx, db, statements); codeOf(err) != readOnly {
			break
		}
	}
	return err
}

func (s *server) runOnce(ctx context.Context, db *sql.DB, statements []sqlengine.Statement) error {
	lent, err := db.Conn(ctx)
	if err != nil {
		return err
	}
	defer lent.Close()
	return lent.Raw(func(driverConn any) error {
		conn := driverConn.(*stdlib.Conn).Conn()
		err := send(ctx, conn, statements)
		if err == nil {
			return nil
		}
		if classify(err) != 0 {
			if _, rollbackErr := conn.Exec(ctx, "ROLLBACK"); rollbackErr == nil {
				return err
			}
		}
		// The connection may be silent or lead to a former primary, and then so do the others.
		// A pooler closes its own too, if its client leaves in the middle of a transaction.
		_ = conn.Close(ctx)
		if !errors.Is(ctx.Err(), context.Canceled) {
			s.closeIdle()
		}
		return err
	})
}

// send sends a whole transaction at once. That takes one round trip, and the server
// never holds locks while it waits for a replica that may have frozen.
func send(ctx context.Context, conn *pgx.Conn, statements []sqlengine.Statement) error {
	if slices.ContainsFunc(statements, func(s sqlengine.Statement) bool { return s.Unsynced }) {
		statements = slices.Concat(unsync, statements)
	}
	if len(statements) > 1 || !statements[0].Bare {
		statements = slices.Concat(begin, statements, commit)
	}
	batch := &pgx.Batch{}
	for _, statement := range statements {
		if statement.Frequent && conn.PgConn().CustomData()[direct] == true {
			// pgx does this once for each connection, and then uses it for that text.
			if _, err := conn.Prepare(ctx, statement.SQL, statement.SQL); err != nil {
				return err
			}
		}
		batch.Queue(statement.SQL, statement.Args...).Query(func(rows pgx.Rows) error {
			for statement.Scan != nil && rows.Next() {
				if err := statement.Scan(rows); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return conn.SendBatch(ctx, batch).Close()
}

const lockTimeout, deadlock, noPrivilege = "55P03", "40P01", "42501"

func codeOf(err error) string {
	if refusal, fromServer := errors.AsType[*pgconn.PgError](err); fromServer {
		return refusal.Code
	}
	return ""
}

func classify(err error) sqlengine.Failure {
	const badData, brokenConstraint, raisedByTrigger = "22", "23", "P0"
	switch code := codeOf(err); {
	case code == lockTimeout, code == deadlock:
		return sqlengine.Busy
	case code == noPrivilege:
		return sqlengine.Denied
	case strings.HasPrefix(code, badData), strings.HasPrefix(code, brokenConstraint), strings.HasPrefix(code, raisedByTrigger):
		return sqlengine.Refused
	}
	return 0
}

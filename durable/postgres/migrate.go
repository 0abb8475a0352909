package postgres

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
)

// beginMigration lets one replica at a time migrate the schema, and creates that. While
// the transaction waits for a table, so does everyone behind it, and so it soon gives up.
// If its replica freezes, the server ends it. River's migrator reads times as text.
func beginMigration(ctx context.Context, tx *sql.Tx, schema string) error {
	_, err := tx.ExecContext(ctx, `SET TRANSACTION ISOLATION LEVEL READ COMMITTED; SET LOCAL DateStyle = ISO;
		SET LOCAL lock_timeout = '250ms'; SET LOCAL idle_in_transaction_session_timeout = '10s'; `+applySettings)
	if err != nil {
		return err
	}
	if _, err := tx.ExecContext(ctx, `SELECT pg_advisory_xact_lock(hashtext($1))`, "poolhouse "+schema); err != nil {
		return err
	}
	// CREATE SCHEMA IF NOT EXISTS would need the right to create one, even if it exists.
	var exists bool
	if err := tx.QueryRowContext(ctx, `SELECT EXISTS (SELECT FROM pg_namespace WHERE nspname = $1)`, schema).Scan(&exists); err != nil || exists {
		return err
	}
	_, err = tx.ExecContext(ctx, `CREATE SCHEMA `+pgx.Identifier{schema}.Sanitize())
	return err
}

// reindex drops the invalid indexes that a build or a rebuild leaves when it is cut short,
// and then builds the missing ones. CONCURRENTLY waits for open transactions, and holds up none.
func reindex(ctx context.Context, db *sql.DB, schema string, indexes map[string]string) error {
	for {
		// An index is also invalid while it is being built. Another user's build does not show its table.
		var building bool
		var found []byte
		err := db.QueryRowContext(ctx, `SELECT
			EXISTS (SELECT FROM pg_stat_progress_create_index WHERE datname = current_database() AND coalesce(relid = $1::regclass, true)),
			(SELECT json_object_agg(relname, indisvalid) FROM pg_index JOIN pg_class ON oid = indexrelid WHERE indrelid = $1::regclass)`,
			pgx.Identifier{schema, "river_job"}.Sanitize()).Scan(&building, &found)
		if err != nil {
			return err
		}
		var valid map[string]bool
		if err := json.Unmarshal(found, &valid); err != nil {
			return err
		}
		switch repair := nextRepair(schema, valid, indexes); {
		case repair == "":
			return nil
		case building:
			select {
			case <-time.After(time.Second):
			case <-ctx.Done(): // the next query fails
			}
		default:
			// Two that begin the same build at the same moment deadlock, and the loser then waits its turn.
			if _, err := db.ExecContext(ctx, repair); err != nil && codeOf(err) != deadlock {
				return err
			}
		}
	}
}

// leftover matches the copies that REINDEX CONCURRENTLY makes. River's client ran that each night.
var leftover = regexp.MustCompile(`_cc(new|old)\d*$`)

func nextRepair(schema string, valid map[string]bool, indexes map[string]string) (statement string) {
	for index, isValid := range valid {
		if !isValid && (indexes[index] != "" || leftover.MatchString(index)) {
			return `DROP INDEX CONCURRENTLY IF EXISTS ` + pgx.Identifier{schema, index}.Sanitize()
		}
	}
	for index, create := range indexes {
		if !valid[index] {
			return strings.Replace(create, "INDEX", "INDEX CONCURRENTLY IF NOT EXISTS", 1)
		}
	}
	return ""
}

// encodingHazard accepts UTF8, and SQL_ASCII, which passes bytes on as they are. Any
// other encoding refuses some text, or changes what a client with another one has stored.
func encodingHazard(ctx context.Context, db *sql.DB) (string, error) {
	var server, client string
	if err := db.QueryRowContext(ctx, `SELECT current_setting('server_encoding'), current_setting('client_encoding')`).Scan(&server, &client); err != nil {
		return "", err
	}
	switch intact := []string{"UTF8", "SQL_ASCII"}; {
	case !slices.Contains(intact, server):
		return fmt.Sprintf("the database's encoding is %s, which cannot hold all text; give the store a database that is created with ENCODING 'UTF8'", server), nil
	case !slices.Contains(intact, client):
		return fmt.Sprintf("the connection's encoding is %s, which would garble text; set client_encoding=UTF8 in the store's URL", client), nil
	}
	return "", nil
}

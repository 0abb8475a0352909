package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"strings"

	"modernc.org/sqlite"

	"github.com/poolhouse/poolhouse/internal/storage"
)

// An application may open the store's file with another copy of SQLite, such as that of
// mattn/go-sqlite3. SQLite's usual POSIX locks belong to the process, which has two effects.
// The copies do not see each other's locks, and so corrupt the file. And when one closes the
// file, the other loses its locks. locks_linux.go cures the first, and anchored the second.

// anchored keeps the file open while another copy of SQLite may have it. A copy closes
// no descriptor of a file while any of its connections has a lock on that.
type anchored struct {
	storage.Engine
	path   string
	anchor *sql.DB
}

// hold takes the shared lock that a connection keeps in WAL mode. A connection that is
// interrupted is closed, so no context ends this.
func (a anchored) hold() error {
	_, err := a.anchor.ExecContext(context.Background(), `SELECT count(*) FROM sqlite_schema`)
	return err
}

func (a anchored) Migrate(ctx context.Context) (warnings []string, err error) {
	if warnings, err = a.Engine.Migrate(ctx); err != nil {
		return nil, err
	}
	return warnings, a.hold()
}

// Close leaves the anchor open until the process ends, if another copy still has the file.
func (a anchored) Close() error {
	if openInAnotherCopy(a.path) {
		return errors.Join(a.hold(), a.Engine.Close())
	}
	return errors.Join(a.Engine.Close(), a.anchor.Close())
}

// checkTx refuses another driver's transaction, where the locks would not keep it apart
// from ours. A *sql.Tx does not tell its driver, but the type of an error does.
func checkTx(ctx context.Context, query storage.Query) error {
	if locksAreSeen() {
		return nil
	}
	const unknownFunction = "poolhouse_asks_which_driver"
	rows, err := query(ctx, "SELECT "+unknownFunction+"()")
	if err == nil && !rows.Next() { // a driver may wait until now to run it
		err = rows.Err()
	}
	if _, ours := errors.AsType[*sqlite.Error](err); ours || err == nil || !strings.Contains(err.Error(), unknownFunction) {
		return nil // any other trouble comes again with the insert
	}
	return errors.New(`on this system, two SQLite drivers in one process corrupt a file that they share; ` +
		`open the store's file only with modernc.org/sqlite, whose driver is named "sqlite"`)
}

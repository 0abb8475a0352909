package sqlengine

import (
	"context"
	"fmt"
	"regexp"

	"github.com/poolhouse/poolhouse/internal/storage"
)

// An application chooses the driver of its transaction. So the statements that run in one
// cast their arguments, and mention them first in the order of their numbers.

// writer runs statements in order.
type writer func(ctx context.Context, statements ...Statement) error

// writerFor returns the writer for an application's transaction. For nil, each call of
// the writer is a transaction of the store's own.
func (e *engine) writerFor(ctx context.Context, tx storage.Tx) (writer, error) {
	if tx == nil {
		return func(ctx context.Context, statements ...Statement) error { return e.run(ctx, e.db.Tasks, statements...) }, nil
	}
	query, err := tx(e.db.Dialect.Name)
	if err == nil && e.db.CheckTx != nil {
		err = e.db.CheckTx(ctx, query)
	}
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context, statements ...Statement) error {
		for _, s := range statements {
			rows, err := query(ctx, e.expand.Replace(s.SQL), s.Args...)
			if err == nil {
				err = s.Read(rows)
			}
			if err != nil && wrongTransaction.MatchString(err.Error()) {
				return fmt.Errorf("%w (InTx needs an open transaction on the store's own database)", err)
			} else if err != nil {
				return err
			}
		}
		return nil
	}, nil
}

// wrongTransaction matches the errors of a transaction that has ended, and of one that knows
// neither our tables nor our SQL. It goes by their text, since the driver is unknown.
var wrongTransaction = regexp.MustCompile(`already been committed or rolled back|tx is closed|no such (table|function)|` +
	`unrecognized token|syntax|(relation|schema|function) .* does not exist|SQLSTATE (42P01|3F000|42883)`)

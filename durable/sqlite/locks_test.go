package sqlite

import (
	"context"
	"errors"
	"path/filepath"
	"testing"

	"github.com/poolhouse/poolhouse/internal/testkit"
)

func TestWhereLocksAreNotSeenOnlyOurOwnDriversTransactionPasses(t *testing.T) {
	defer func(seen func() bool) { locksAreSeen = seen }(locksAreSeen)
	locksAreSeen = func() bool { return false }

	db, err := open(filepath.Join(t.TempDir(), "a.db"), "")
	testkit.NoError(t, err)
	defer db.Close()
	tx, err := db.BeginTx(t.Context(), nil)
	testkit.NoError(t, err)
	ours := func(ctx context.Context, statement string, _ ...any) error {
		_, err := tx.ExecContext(ctx, statement)
		return err
	}
	another := func(ctx context.Context, statement string, _ ...any) error {
		return errors.New(ours(ctx, statement).Error())
	}
	testkit.NoError(t, checkTx(t.Context(), ours))
	testkit.Mentions(t, checkTx(t.Context(), another), "modernc.org/sqlite")
	testkit.NoError(t, tx.Commit())
}

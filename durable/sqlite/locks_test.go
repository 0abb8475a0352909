package sqlite

import (
	"context"
	"errors"
	"path/filepath"
	"testing"

	"github.com/poolhouse/poolhouse/internal/storage"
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
	ours := func(ctx context.Context, statement string, _ ...any) (storage.Rows, error) {
		return tx.QueryContext(ctx, statement)
	}
	another := func(ctx context.Context, statement string, _ ...any) (storage.Rows, error) {
		_, err := ours(ctx, statement)
		return nil, errors.New(err.Error())
	}
	testkit.NoError(t, checkTx(t.Context(), ours))
	testkit.Mentions(t, checkTx(t.Context(), another), "modernc.org/sqlite")
	testkit.NoError(t, tx.Commit())
}

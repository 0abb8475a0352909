package durable

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/poolhouse/poolhouse/internal/storage"
)

// Option changes one call of [Task.Run], [Task.Submit] or [Task.SubmitAll]. Of two that
// set the same thing, the later wins.
type Option storage.Option

// After delays the task by that long, counted from the call of Run.
func After(delay time.Duration) Option {
	return option(func(task *storage.Task) { task.Due = time.Now().Add(delay) })
}

// At delays the task until then. A time in the past delays nothing.
func At(due time.Time) Option { return option(func(task *storage.Task) { task.Due = due }) }

// InTx stores the task in the application's transaction, so that it exists if and
// only if that commits. The transaction must be on the store's database: for
// SQLite, the same file. On a pool that is not durable, Run returns an error.
func InTx(tx *sql.Tx) Option {
	unwrap := func(string) (storage.Query, error) {
		if tx == nil {
			return nil, errors.New("InTx was given a nil transaction")
		}
		return func(ctx context.Context, statement string, args ...any) (storage.Rows, error) {
			return tx.QueryContext(ctx, statement, args...)
		}, nil
	}
	return option(func(task *storage.Task) { task.Tx = unwrap })
}

// Key makes the task run after those of its pool that were stored earlier with the same key
// have ended, whatever their names and on whichever replica. A task keeps its place through
// delays, retries and crashes. The pool's maxPerKey lets several run together.
//
// Any text is a key, and keys are compared exactly. Run refuses Key beside [Unique] or [Replace].
func Key(key string) Option { return option(func(task *storage.Task) { task.Key = &key }) }

// Unique merges the task into one of the same pool, name and key that waits for its first attempt,
// whose arguments and time stand. If that one has started or waits for a retry, this one runs
// after it has ended. So no two run at once, and some run always begins after the last Run.
func Unique(key string) Option {
	return option(func(task *storage.Task) { task.Unique, task.Replace = &key, false })
}

// Replace is [Unique], on the same keys, except that this task's arguments and time stand,
// whether that is sooner or later. With [After] it is a debounce, or a reminder that moves.
func Replace(key string) Option {
	return option(func(task *storage.Task) { task.Unique, task.Replace = &key, true })
}

func option(apply func(*storage.Task)) Option { return Option(storage.NewOption(apply)) }

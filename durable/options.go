package durable

import (
	"database/sql"
	"time"

	"github.com/poolhouse/poolhouse/internal/taskstore"
)

// Option changes one call of [Task.Run]. Of two that set the same thing, the later wins.
type Option taskstore.Option

// After delays the task by that long, counted from the call of Run.
func After(delay time.Duration) Option {
	return option(func(task *taskstore.Task) { task.Due = time.Now().Add(delay) })
}

// At delays the task until then. A time in the past delays nothing.
func At(due time.Time) Option { return option(func(task *taskstore.Task) { task.Due = due }) }

// InTx stores the task in the application's transaction, so that it exists if and
// only if that commits. The transaction must be on the store's database: for
// SQLite, the same file. On a pool that is not durable, Run returns an error.
func InTx(tx *sql.Tx) Option {
	return option(func(task *taskstore.Task) { task.Tx = taskstore.SQLTx(tx) })
}

// Unique makes Run do nothing, and return nil, if a task of that pool and name has
// the key and is still waiting or running. The empty string is a key like any other.
func Unique(key string) Option { return option(func(task *taskstore.Task) { task.Unique = &key }) }

func option(apply func(*taskstore.Task)) Option { return Option(taskstore.NewOption(apply)) }

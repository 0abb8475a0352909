package storage

import (
	"bytes"
	"context"
	"encoding/json"
	"time"
)

// Task is a task to store.
type Task struct {
	Pool, Name string
	// Args is JSON.
	Args  []byte
	Trace map[string]string
	// Carried has the values of registry.WithCarried, by name.
	Carried map[string]string
	// Due is when the task may start. A time in the past means now.
	Due time.Time
	// Key, if not nil, puts the task in line behind those of its pool with that key.
	Key *string
	// Unique, if not nil, puts it in line behind those of its pool and name with that key, and
	// merges it with one there that has not started. With Replace the newer is kept, and
	// otherwise the older. No task has both keys.
	Unique  *string
	Replace bool
	// Tx, if not nil, is the application's transaction, in which to store the task.
	Tx Tx
	// FollowUp, if not nil, is for a batch. Only its names, arguments, trace and carried values count.
	FollowUp *Task
	// Fault is why an option cannot be applied. Such a task is refused before it reaches an engine.
	Fault error
}

// Tx returns the way to run a statement in an application's transaction. It is given
// the store's kind of database, such as "postgres".
type Tx func(database string) (Query, error)

// Query runs one statement. The caller reads the rows to their end, which closes them.
type Query func(ctx context.Context, statement string, args ...any) (Rows, error)

// Rows is what the results of database/sql and of pgx have in common.
type Rows interface {
	Next() bool
	Scan(into ...any) error
	Err() error
}

// Option is what durable.Option is defined as. It lives here so that a driver's
// package can make one.
type Option struct{ apply func(*Task) }

// NewOption returns an option that changes the task.
func NewOption(apply func(*Task)) Option { return Option{apply} }

// Apply changes the task as the option says. The zero Option changes nothing.
func (t *Task) Apply(option Option) {
	if option.apply != nil {
		option.apply(t)
	}
}

// Marshal is json.Marshal without the escaping of HTML, which would make a mail's
// body several times larger.
func Marshal[T any](value T) ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSuffix(text.Bytes(), []byte("\n")), err
}

// Route is what decides a stored task's handler.
type Route struct {
	Pool, Name string
	// Schedule is true for the runs of the schedule with that name.
	Schedule bool
}

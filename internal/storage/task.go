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
}

// Tx returns the way to run a statement in an application's transaction. It is given
// the store's kind of database, such as "postgres".
type Tx func(database string) (Exec, error)

// Exec runs one statement.
type Exec func(ctx context.Context, statement string, args ...any) error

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

// State is a stored task's state. docs/architecture.md shows who changes it.
type State string

// The states. A delayed task waits for its time or for a retry, and a held one for its key.
const (
	Due       State = "due"
	Delayed   State = "delayed"
	Held      State = "held"
	Running   State = "running"
	Failed    State = "failed"
	Finished  State = "finished"
	Cancelled State = "cancelled"
)

// States lists every state.
var States = []State{Due, Delayed, Held, Running, Failed, Finished, Cancelled}

// Filter selects tasks. A zero field selects all.
type Filter struct {
	Pool, Name string
	States     []State
	// Key, if not nil, selects the tasks that have it as either kind of key.
	Key *string
	// ID selects one task, and Past those that are listed after the one with that id.
	ID, Past int64
	// OldestFirst reverses the order of a list.
	OldestFirst bool
	// EndedAgo leaves out the tasks that have ended more recently than that.
	EndedAgo time.Duration
}

// Record is a stored task as operators see it. Its JSON is the poolhouse command's output.
type Record struct {
	ID   int64  `json:"id"`
	Pool string `json:"pool"`
	Name string `json:"name"`
	// Key is nil if the task has neither kind.
	Key *string `json:"key,omitempty"`
	// Schedule is true for a run of a schedule.
	Schedule  bool            `json:"schedule"`
	State     State           `json:"state"`
	Attempts  int             `json:"attempts"`
	Crashes   int             `json:"crashes"`
	LastError string          `json:"lastError,omitempty"`
	Replica   string          `json:"replica,omitempty"`
	Created   time.Time       `json:"created"`
	Due       time.Time       `json:"due"`
	Ended     time.Time       `json:"ended,omitzero"`
	Args      json.RawMessage `json:"args,omitempty"`
}

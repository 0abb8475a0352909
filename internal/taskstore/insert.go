package taskstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/rivershared/uniquestates"
	"github.com/riverqueue/river/rivertype"
)

// nearFuture is how soon a task must be due to be stored as available, which it
// is then fetched from on time. Later tasks stay out of the way of every fetch
// until River's scheduler, which runs every 5 s, makes them available.
const nearFuture = 10 * time.Second

// latestDue is the latest time that SQLite's text form of a time sorts correctly.
var latestDue = time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)

var unfinishedStates = uniquestates.UniqueStatesToBitmask([]rivertype.JobState{
	rivertype.JobStateAvailable, rivertype.JobStatePending, rivertype.JobStateRetryable,
	rivertype.JobStateRunning, rivertype.JobStateScheduled,
})

// Task is a task to store.
type Task struct {
	Pool, Name string
	// Args is JSON.
	Args  []byte
	Trace map[string]string
	// Due is when the task may start. A time in the past means now.
	Due time.Time
	// Unique, if not nil, is a key that no unfinished task of this pool and name may have.
	Unique *string
	// Tx, if not nil, is the application's transaction, in which to store the task.
	Tx Tx
}

// Tx returns River's view of an application's transaction.
type Tx func(*Database) (riverdriver.Executor, error)

// SQLTx adapts a transaction of database/sql.
func SQLTx(tx *sql.Tx) Tx {
	return func(db *Database) (riverdriver.Executor, error) {
		if tx == nil {
			return nil, errors.New("InTx was given a nil transaction")
		}
		return db.River.UnwrapExecutor(tx), nil
	}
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

// Insert stores a task, unless its unique key is taken.
func (s *Store) Insert(ctx context.Context, task Task) error {
	var key []byte
	if task.Unique != nil {
		key = uniqueKey(taskPrefix, task.Pool, task.Name, *task.Unique)
	}
	route := TaskRoute(task.Pool, task.Name)
	if task.Tx == nil {
		_, err := s.insert(ctx, s.river, route, task, key)
		return err
	}
	tx, err := task.Tx(s.db)
	if err != nil {
		return err
	}
	if _, err := s.insert(ctx, tx, route, task, key); err != nil {
		return fmt.Errorf("%w (InTx needs an open transaction on the store's own database)", err)
	}
	return nil
}

func (s *Store) insert(ctx context.Context, exec riverdriver.Executor, route Route, task Task, key []byte) (*riverdriver.JobInsertFastResult, error) {
	envelope, err := Marshal(Envelope{Version: formatVersion, Pool: task.Pool, Name: task.Name, Args: string(task.Args), Trace: task.Trace})
	if err != nil {
		return nil, err
	}
	job := &riverdriver.JobInsertFastParams{
		Queue: route.Queue, Kind: route.Kind, EncodedArgs: envelope, Metadata: []byte("{}"), Tags: []string{},
		State: rivertype.JobStateAvailable, Priority: 1,
		MaxAttempts: math.MaxInt16, // the pool's retry setting decides, not River
	}
	if wait := time.Until(task.Due); wait > 0 {
		due := latestDue
		if task.Due.Before(latestDue) {
			due = task.Due.Add(time.Millisecond) // SQLite rounds to milliseconds, and no task may start early
		}
		job.ScheduledAt = &due
		if wait > nearFuture {
			job.State = rivertype.JobStateScheduled
		}
	}
	if key != nil {
		job.UniqueKey, job.UniqueStates = key, unfinishedStates
	}
	inserted, err := exec.JobInsertFastMany(ctx, &riverdriver.JobInsertFastManyParams{Schema: s.db.Schema, Jobs: []*riverdriver.JobInsertFastParams{job}})
	if err != nil {
		return nil, err
	}
	return inserted[0], nil
}

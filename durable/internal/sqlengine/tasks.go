package sqlengine

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/riverqueue/river/rivertype"

	"github.com/poolhouse/poolhouse/internal/storage"
)

// This file has a task's usual way through the table: it is inserted, claimed and settled.

const (
	// nearFuture is how soon a task must be due to be stored as available, which it
	// is then fetched from on time. Later tasks stay out of the way of every fetch
	// until River's scheduler, which runs every 5 s, makes them available.
	nearFuture = 10 * time.Second
	// mostAttempts keeps River's 16-bit counter from overflowing, which would fail
	// every fetch that included the task. Later attempts repeat this number.
	mostAttempts = 32_000
)

// latestDue is the latest time that SQLite's text form of a time sorts correctly.
var latestDue = time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)

func (e *engine) Insert(ctx context.Context, task storage.Task) error {
	var key string
	if task.Unique != nil {
		key = uniqueKey(taskPrefix, task.Pool, task.Name, *task.Unique)
	}
	statement, args, err := e.insertion(task, storage.Route{Pool: task.Pool, Name: task.Name}, key)
	if err != nil {
		return err
	}
	if task.Tx == nil {
		return e.exec(ctx, e.db.Tasks, statement, args...)
	}
	exec, err := task.Tx(e.db.Dialect.Name)
	if err != nil {
		return err
	}
	if err := exec(ctx, e.expand.Replace(statement), args...); err != nil {
		return fmt.Errorf("%w (InTx needs an open transaction on the store's own database)", err)
	}
	return nil
}

// insertion returns the statement that stores the task. The key may be empty.
//
// A duplicate updates the unfinished task that has its key. That locks the task, so it
// does not start before the duplicate's transaction has ended. It also makes a schedule's
// waiting run follow the schedule to another pool. No replica would fetch it from the old
// one, and every firing would be skipped.
func (e *engine) insertion(task storage.Task, route storage.Route, key string) (statement string, args []any, err error) {
	stored, err := storage.Marshal(envelope{Version: formatVersion, Pool: task.Pool, Name: task.Name, Args: string(task.Args), Trace: task.Trace})
	state, due := rivertype.JobStateAvailable, ""
	if wait := time.Until(task.Due); wait > 0 {
		at := latestDue
		if task.Due.Before(latestDue) {
			at = task.Due.Add(time.Millisecond) // the rest is cut off, and no task may start early
		}
		if due = at.UTC().Format("2006-01-02 15:04:05.000"); wait > nearFuture {
			state = rivertype.JobStateScheduled
		}
	}
	c := columnsOf(route)
	return e.db.Dialect.Insert + ` DO UPDATE SET queue = CASE WHEN river_job.state = 'running' THEN river_job.queue ELSE excluded.queue END`,
		[]any{c.Queue, c.Kind, string(stored), string(state), due, key}, err
}

func (e *engine) Claim(ctx context.Context, token string, routes []storage.Route, limit int) ([]storage.Fetched, error) {
	var queue string
	kinds := make([]string, len(routes))
	for i, route := range routes {
		c := columnsOf(route)
		queue, kinds[i] = c.Queue, c.Kind
	}
	list, err := storage.Marshal(kinds)
	if err != nil {
		return nil, err
	}
	scan := func(rows *sql.Rows, task *storage.Fetched) error {
		var kind string
		var dueMillis int64
		var stored sql.RawBytes
		if err := rows.Scan(&task.ID, &kind, &task.Attempt, (*crashCount)(&task.Crashes), &dueMillis, &stored); err != nil {
			return err
		}
		task.Token, task.Route, task.Due = token, routes[slices.Index(kinds, kind)], time.UnixMilli(dueMillis)
		opened, err := openEnvelope(stored)
		task.Args, task.Trace, task.Unreadable = []byte(opened.Args), opened.Trace, err
		return nil
	}
	tasks, err := collect(ctx, e, e.db.Tasks, scan, e.db.Dialect.Claim, token, queue, string(list), limit)
	// Neither database returns updated rows in a set order.
	slices.SortFunc(tasks, func(a, b storage.Fetched) int { return cmp.Or(a.Due.Compare(b.Due), cmp.Compare(a.ID, b.ID)) })
	return tasks, err
}

// settlement is a result in River's terms.
type settlement struct {
	ID       int64              `json:"id"`
	Token    string             `json:"token"`
	State    rivertype.JobState `json:"state"`
	Attempts int                `json:"attempts"`
	// WaitMillis, if not 0, makes the task due that long from now.
	WaitMillis int64                   `json:"wait_ms,omitempty"`
	Error      *rivertype.AttemptError `json:"error,omitempty"`
	// Notes are merged into those that the task has.
	Notes notes `json:"notes"`
}

func settlementOf(result storage.Result) settlement {
	s := settlement{ID: result.ID, Token: result.Token, Attempts: min(result.Attempts, mostAttempts), Notes: notes{Crashes: result.Crashes}}
	switch s.State = riverStates[result.State]; result.State {
	case storage.Delayed:
		s.WaitMillis = result.Wait.Milliseconds() + 1 // rounded up, so that it never starts early
		if result.Wait > nearFuture {
			s.State = rivertype.JobStateRetryable
		}
	case storage.Running:
		s.Notes.Alone = result.Token
	}
	if result.Error != nil {
		s.Error = &rivertype.AttemptError{At: time.Now().UTC(), Attempt: result.Attempts, Error: *result.Error}
	}
	return s
}

func (e *engine) Settle(ctx context.Context, results []storage.Result) (written []storage.ClaimID, err error) {
	settlements := make([]settlement, len(results))
	for i, result := range results {
		settlements[i] = settlementOf(result)
	}
	input, err := json.Marshal(settlements)
	if err != nil {
		return nil, err
	}
	scan := func(rows *sql.Rows, c *storage.ClaimID) error { return rows.Scan(&c.ID, &c.Token) }
	return collect(ctx, e, e.db.Tasks, scan, e.db.Dialect.Settle, string(input))
}

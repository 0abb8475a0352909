package taskstore

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/riverqueue/river/rivertype"
)

const (
	// mostAttempts keeps River's 16-bit counter from overflowing, which would fail
	// every fetch that included the task. Later attempts repeat this number.
	mostAttempts = 32_000
	// longestError is how many characters of an error are kept.
	longestError = 4000
)

// Result is a change to a claimed task. Its JSON is the input of [Dialect.Settle].
type Result struct {
	Ticket
	State rivertype.JobState `json:"state"`
	// Attempts is how many the task has used.
	Attempts int `json:"attempts"`
	// WaitMillis, if not nil, makes the task due that long from now. Otherwise it keeps its place in line.
	WaitMillis *int64 `json:"wait_ms,omitempty"`
	// Error, if not nil, replaces the task's last error.
	Error *rivertype.AttemptError `json:"error,omitempty"`
	// Notes are merged into those that the task has.
	Notes notes `json:"notes"`
}

// Succeeded finishes the task.
func (c Claim) Succeeded() Result { return c.result(rivertype.JobStateCompleted, c.Attempt, nil) }

// Failed keeps the task as failed.
func (c Claim) Failed(err error) Result { return c.result(rivertype.JobStateDiscarded, c.Attempt, err) }

// RetryIn uses up the attempt, and makes the task due again after the wait.
func (c Claim) RetryIn(wait time.Duration, err error) Result {
	result := c.result(rivertype.JobStateAvailable, c.Attempt, err)
	if wait > nearFuture {
		result.State = rivertype.JobStateRetryable
	}
	result.WaitMillis = new(max(wait, 0).Milliseconds() + 1) // rounded up, so that it never starts early
	return result
}

// HandedBack returns the task to its place in line, without using the attempt.
func (c Claim) HandedBack() Result { return c.result(rivertype.JobStateAvailable, c.Attempt-1, nil) }

// StartingAlone keeps the claim, and records that no other task runs beside this one.
func (c Claim) StartingAlone() Result {
	result := c.result(rivertype.JobStateRunning, c.Attempt, nil)
	result.Notes.Alone = c.Token
	return result
}

// Crashed is HandedBack with one more crash on record. With an error, it fails the task instead.
func (c Claim) Crashed(err error) Result {
	result := c.result(rivertype.JobStateAvailable, c.Attempt-1, err)
	if err != nil {
		result.State = rivertype.JobStateDiscarded
	}
	result.Notes.Crashes = c.Crashes + 1
	return result
}

func (c Claim) result(state rivertype.JobState, attempts int, err error) Result {
	result := Result{Ticket: c.Ticket, State: state, Attempts: min(attempts, mostAttempts)}
	if err != nil {
		result.Error = &rivertype.AttemptError{At: time.Now().UTC(), Attempt: c.Attempt, Error: storableText(err)}
	}
	return result
}

var unstorable = strings.NewReplacer("\x00", `\0`, "\u2028", "\n", "\u2029", "\n")

// storableText shortens an error, and replaces what PostgreSQL might refuse, which
// would fail all the results that are written with it. It refuses a NUL in JSON. If
// the database is not in UTF-8, it also refuses the escapes that encoding/json writes
// for invalid bytes and for Unicode's two line separators.
func storableText(err error) string {
	text := fmt.Sprintf("%.*s", longestError, fmt.Sprint(err))
	return unstorable.Replace(strings.ToValidUTF8(text, "\uFFFD"))
}

// Settle writes the results whose tickets are still valid, in one statement, and
// returns those tickets. It also leaves out a task whose row someone has locked.
// A task that an operator has cancelled ends as cancelled instead of going back in line.
func (s *Store) Settle(ctx context.Context, results []Result) (written []Ticket, err error) {
	input, err := json.Marshal(results)
	if err != nil {
		return nil, err
	}
	columns := func(t *Ticket) []any { return []any{&t.ID, &t.Token} }
	return collect(ctx, s, s.db.Tasks, columns, s.db.Dialect.Settle, string(input))
}

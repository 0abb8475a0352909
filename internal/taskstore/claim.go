package taskstore

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/rivertype"
)

const (
	// mostAttempts keeps River's 16-bit counter from overflowing, which would fail
	// every fetch that included the task. Later attempts repeat this number.
	mostAttempts = 32_000
	// longestError is how many characters of an error are kept.
	longestError = 4000
	// tokensKept is how many of a task's latest tokens stay in its row, for people to read.
	tokensKept = 5
)

// Ticket identifies one claim on one task. Each fetch has a token of its own, so a
// late result never matches a later claim, even one by the same replica.
type Ticket struct {
	ID    int64  `json:"id"`
	Token string `json:"token"`
}

// Token returns the token for a replica's nth fetch.
func Token(replica string, n uint64) string { return fmt.Sprintf("%s#%d", replica, n) }

// Replica returns the replica that made the claim.
func (t Ticket) Replica() string {
	return t.Token[:max(strings.LastIndexByte(t.Token, '#'), 0)]
}

// Claim is a task that a replica has fetched, and owes a [Result] for.
type Claim struct {
	Ticket
	Route
	// Attempt counts from 1. Crashes counts the replicas that died holding the task.
	Attempt, Crashes int
}

// Fetched is a claim, with what it takes to run the task.
type Fetched struct {
	Claim
	// Due is when this attempt became due.
	Due time.Time
	// Stored is the envelope, which [Fetched.Open] decodes.
	Stored []byte
}

// Open decodes the task's envelope.
func (f Fetched) Open() (Envelope, error) { return openEnvelope(f.Stored) }

// Fetch claims up to limit of the queue's due tasks of those kinds, oldest first.
func (s *Store) Fetch(ctx context.Context, token, queue string, kinds []string, limit int) ([]Fetched, error) {
	locked, err := s.river.JobGetAvailable(ctx, &riverdriver.JobGetAvailableParams{
		Schema: s.db.Schema, ClientID: token, Queue: queue, Kind: kinds, MaxToLock: limit, MaxAttemptedBy: tokensKept,
	})
	if err != nil {
		return nil, err
	}
	fetched := make([]Fetched, len(locked.Jobs))
	for i, job := range locked.Jobs {
		claim := Claim{Ticket{job.ID, token}, Route{job.Queue, job.Kind}, job.Attempt, notesOf(job).Crashes}
		fetched[i] = Fetched{claim, job.ScheduledAt, job.EncodedArgs}
	}
	// Neither database returns updated rows in a set order.
	slices.SortFunc(fetched, func(a, b Fetched) int { return cmp.Or(a.Due.Compare(b.Due), cmp.Compare(a.ID, b.ID)) })
	return fetched, nil
}

func notesOf(job *rivertype.JobRow) (n notes) {
	_ = json.Unmarshal(job.Metadata, &n) // notes that someone has spoilt count as none
	return n
}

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
		// PostgreSQL refuses a NUL in JSON, and would fail the other results with it.
		text := strings.ReplaceAll(fmt.Sprintf("%.*v", longestError, err), "\x00", `\0`)
		result.Error = &rivertype.AttemptError{At: time.Now().UTC(), Attempt: c.Attempt, Error: text}
	}
	return result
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

package taskstore

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/rivertype"
)

// tokensKept is how many of a task's latest tokens stay in its row, for people to read.
const tokensKept = 5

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
	return oldestFirst(fetched), nil
}

// FetchByKind is Fetch for a queue with many due tasks of other kinds. River's query
// would step over each of those every time. This one looks up each kind in
// dueIndex, which costs more when there is nothing to step over.
func (s *Store) FetchByKind(ctx context.Context, token, queue string, kinds []string, limit int) ([]Fetched, error) {
	list, err := Marshal(kinds)
	if err != nil {
		return nil, err
	}
	type row struct {
		Fetched
		dueMillis int64
	}
	columns := func(r *row) []any { return []any{&r.ID, &r.Kind, &r.Attempt, &r.Crashes, &r.dueMillis, &r.Stored} }
	rows, err := collect(ctx, s, s.db.Tasks, columns, s.db.Dialect.FetchByKind, token, queue, string(list), limit)
	if err != nil {
		return nil, err
	}
	fetched := make([]Fetched, len(rows))
	for i, r := range rows {
		r.Token, r.Queue, r.Due = token, queue, time.UnixMilli(r.dueMillis)
		fetched[i] = r.Fetched
	}
	return oldestFirst(fetched), nil
}

// oldestFirst sorts the tasks, since neither database returns updated rows in a set order.
func oldestFirst(tasks []Fetched) []Fetched {
	slices.SortFunc(tasks, func(a, b Fetched) int { return cmp.Or(a.Due.Compare(b.Due), cmp.Compare(a.ID, b.ID)) })
	return tasks
}

func notesOf(job *rivertype.JobRow) (n notes) {
	_ = json.Unmarshal(job.Metadata, &n) // notes that someone has spoilt count as none
	return n
}

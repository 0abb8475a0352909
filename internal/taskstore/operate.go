package taskstore

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/rivertype"
)

// State is a task's state, in the words that operators see.
type State string

// The states. A delayed task waits for its time or for a retry.
const (
	Due       State = "due"
	Delayed   State = "delayed"
	Claimed   State = "running"
	Failed    State = "failed"
	Finished  State = "finished"
	Cancelled State = "cancelled"
)

// States lists every state.
var States = []State{Due, Delayed, Claimed, Failed, Finished, Cancelled}

const waiting = `state IN ('available', 'retryable', 'scheduled')`

var conditionFor = map[State]string{
	Due:       waiting + ` AND scheduled_at <= {now}`,
	Delayed:   waiting + ` AND scheduled_at > {now}`,
	Claimed:   `state = 'running'`,
	Failed:    `state = 'discarded'`,
	Finished:  `state = 'completed'`,
	Cancelled: `state = 'cancelled'`,
}

// Filter selects tasks. A zero field selects all.
type Filter struct {
	Pool, Name string
	States     []State
	// ID selects one task, and Before those with a smaller id.
	ID, Before int64
}

// Record is a stored task as operators see it. Its JSON is the poolhouse command's output.
type Record struct {
	ID   int64  `json:"id"`
	Pool string `json:"pool"`
	Name string `json:"name"`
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

// List returns up to limit of the tasks that the filter selects, newest first.
func (s *Store) List(ctx context.Context, filter Filter, limit int32) ([]Record, error) {
	conditions, args := []string{"true"}, map[string]any{}
	if filter.Pool != "" {
		conditions, args["pool"] = append(conditions, "queue = @pool"), QueueOf(filter.Pool)
	}
	if filter.Name != "" {
		conditions = append(conditions, "kind IN (@task, @schedule)")
		args["task"], args["schedule"] = TaskRoute("", filter.Name).Kind, FiringRoute("", filter.Name).Kind
	}
	if filter.ID != 0 {
		conditions, args["wanted"] = append(conditions, "id = @wanted"), filter.ID
	}
	if filter.Before != 0 {
		conditions, args["before"] = append(conditions, "id < @before"), filter.Before
	}
	var states []string
	for _, state := range filter.States {
		states = append(states, conditionFor[state])
	}
	if len(states) > 0 {
		conditions = append(conditions, "("+s.expand.Replace(strings.Join(states, " OR "))+")")
	}
	jobs, err := s.river.JobList(ctx, &riverdriver.JobListParams{
		Schema: s.db.Schema, WhereClause: strings.Join(conditions, " AND "), NamedArgs: args, OrderByClause: "id DESC", Max: limit,
	})
	records := make([]Record, len(jobs))
	for i, job := range jobs {
		records[i] = recordOf(job)
	}
	return records, err
}

func recordOf(job *rivertype.JobRow) Record {
	record := Record{
		ID: job.ID, Pool: job.Queue, Name: Route{Kind: job.Kind}.Name(), Schedule: strings.HasPrefix(job.Kind, schedulePrefix),
		State: stateOf(job), Attempts: job.Attempt, Crashes: notesOf(job).Crashes,
		Created: job.CreatedAt.UTC(), Due: job.ScheduledAt.UTC(),
	}
	if envelope, err := openEnvelope(job.EncodedArgs); err == nil && json.Valid([]byte(envelope.Args)) {
		record.Name, record.Args = envelope.Name, json.RawMessage(envelope.Args)
		if QueueOf(envelope.Pool) == job.Queue { // a schedule's run may have moved to another pool
			record.Pool = envelope.Pool
		}
	}
	if n := len(job.Errors); n > 0 {
		record.LastError = job.Errors[n-1].Error
	}
	if n := len(job.AttemptedBy); n > 0 {
		record.Replica = Ticket{Token: job.AttemptedBy[n-1]}.Replica()
	}
	if job.FinalizedAt != nil {
		record.Ended = job.FinalizedAt.UTC()
	}
	return record
}

func stateOf(job *rivertype.JobRow) State {
	switch {
	case job.State == rivertype.JobStateRunning:
		return Claimed
	case job.State == rivertype.JobStateDiscarded:
		return Failed
	case job.State == rivertype.JobStateCompleted:
		return Finished
	case job.State == rivertype.JobStateCancelled:
		return Cancelled
	case job.ScheduledAt.After(time.Now()):
		return Delayed
	}
	return Due
}

// Rerun makes a task due now. One that had ended starts again from its first
// attempt, with no crashes on record.
func (s *Store) Rerun(ctx context.Context, id int64) error {
	err := s.inTransaction(ctx, func(tx *sql.Tx) error {
		err := s.exec(ctx, tx, `UPDATE {schema}river_job SET attempt = 0, metadata = '{}' WHERE id = $1 AND finalized_at IS NOT NULL`, id)
		if err != nil {
			return err
		}
		job, err := s.db.River.UnwrapExecutor(tx).JobRetry(ctx, &riverdriver.JobRetryParams{Schema: s.db.Schema, ID: id})
		if err == nil && job.State == rivertype.JobStateRunning {
			return errors.New("it is running")
		}
		return err
	})
	if err == nil {
		return nil
	}
	// The likely cause is River's unique index, whose own error would not say which task is in the way.
	twins, _ := collect(ctx, s, s.db.Reports, oneColumn[int64], `
		SELECT id FROM {schema}river_job WHERE id <> $1 AND state IN ('available', 'retryable', 'running', 'scheduled')
			AND unique_key = (SELECT unique_key FROM {schema}river_job WHERE id = $1)`, id)
	if len(twins) > 0 {
		return fmt.Errorf("task %d has the same unique key or schedule, and is unfinished", twins[0])
	}
	return err
}

// Cancel ends a task that waits, and asks the replica of one that runs to stop it.
// A failed task stops counting as failed. Cancel returns the task's state after that.
func (s *Store) Cancel(ctx context.Context, id int64) (State, error) {
	err := s.exec(ctx, s.db.Tasks, `UPDATE {schema}river_job SET state = 'cancelled', finalized_at = {now} WHERE id = $1 AND state = 'discarded'`, id)
	if err != nil {
		return "", err
	}
	job, err := s.river.JobCancel(ctx, &riverdriver.JobCancelParams{
		Schema: s.db.Schema, ID: id, CancelAttemptedAt: time.Now().UTC(), ControlTopic: "river_control",
	})
	if err != nil {
		return "", err
	}
	return stateOf(job), nil
}

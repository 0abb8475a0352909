package inside

import (
	"context"
	"time"
)

// Role names a source: a package of ours that feeds the pools.
type Role int

// The roles, in the order in which they stop, and how many there are.
const (
	Scheduler Role = iota
	Store
	Roles
)

// String names the role in messages.
func (r Role) String() string { return [Roles]string{"scheduler", "store"}[r] }

// Demand is how many tasks a pool would like from the store.
type Demand struct {
	// Tasks is how many more it has workers for.
	Tasks int
	// Limit is how many may run at once. It is 0 while the pool is held.
	Limit int
	// Interval is the time that the rate limit leaves between two starts, or 0.
	Interval time.Duration
	// Burst is how many may start together under that limit.
	Burst int
	// MaxPerKey is at least 1.
	MaxPerKey int
	// Trial is true if the task is for the breaker's next trial.
	Trial bool
}

// Submission is a task from a source, which must hear how it ends.
type Submission struct {
	// Name and Task are as for Execute.
	Name string
	Task func(context.Context) error
	// Admission says what happens if the pool is full.
	Admission Admission
	// Due delays the task until then, if it is in the future. For a stored task it
	// delays nothing, and only tells [DueAt] since when the task has waited.
	Due time.Time
	// Attempt is the number of a stored task's attempt, from 1. Snoozed is true if that has begun before.
	Attempt int
	Snoozed bool
	// Current, if not nil, is what the task's context gives for [CurrentKey]. No filter hides such a task's values.
	Current Current
	// Key, if not nil, is as for executor.Key. That of a stored task is only shown.
	Key *string
	// Unique gives the key one turn, among the tasks of this name alone. If one of those
	// waits for its first attempt, the submission is merged into it and has no end of its
	// own. With Replace, that task gets the submission's function, values and time.
	Unique, Replace bool
	// Ended, if not nil, is called once, after the pool's error or drop handlers and under
	// no lock. The pool is not idle until it returns, so it must not wait for long.
	Ended func(Outcome)
}

// Admission is how a submission gets into a pool. Only ByPolicy does so once the stop has begun.
type Admission int

const (
	// ByPolicy admits the task as Execute does, and a stop treats it like any such task.
	ByPolicy Admission = iota
	// WhenThereIsRoom lets the task wait, without a goroutine, while the pool is full
	// or paused. Until then it is not accepted, and the pool does not count it. It is
	// for a scheduled run, and is never evicted.
	WhenThereIsRoom
	// Stored is for one attempt of a task that the durable store has. It is queued
	// whatever the capacity, never expires, is never evicted, and makes the pool
	// grow to its max. The pool does not wait for its retry: see [RetryLater].
	Stored
)

// Handle controls a submitted task. Its methods do nothing once the task has ended.
type Handle interface {
	// Accepted reports whether the pool has taken the task.
	Accepted() bool
	// Withdraw takes back a task that is still waiting to be accepted, or a stored
	// task that has not started, and reports whether it did. Ended is called first,
	// with [Withdrawn] or [HandedBack].
	Withdraw() bool
	// Cancel is Withdraw, and failing that acts as Future.Cancel with this cause. A
	// stored task that then returns an error is [HandedBack].
	Cancel(cause error)
}

// FailedForGood is the message of the one line that a stored task's last failure logs.
const FailedForGood = "a stored task has failed for good"

// Outcome is how a submission ended.
type Outcome struct {
	// Kind is what happened.
	Kind OutcomeKind
	// Err is the task's error, or why it was dropped. It is nil for a success.
	Err error
	// RetryIn is the wait that the pool's retry settings or RetryAfter ask for, or the snooze's.
	RetryIn time.Duration
	// Trial is true if a stored task that is to run again has been the breaker's trial.
	Trial bool
}

// OutcomeKind is one of the ways in which a submission ends.
type OutcomeKind int

const (
	// Succeeded means that the task returned nil.
	Succeeded OutcomeKind = iota
	// Failed means that its last attempt did not.
	Failed
	// Dropped means that it never ran.
	Dropped
	// Withdrawn means that a task was taken back, or that the pool was shut down while
	// it waited for room. No handler has heard of it.
	Withdrawn
	// RetryLater means that a stored task failed and has attempts left. The error
	// handlers have not heard of it.
	RetryLater
	// Snoozed means that a stored task is to run again later, as the same attempt.
	Snoozed
	// HandedBack means that a stored task belongs to the store again and has not used
	// an attempt. It was withdrawn, or returned an error after it was cancelled by
	// [Handle.Cancel] or a stop, or returned executor.ErrShutdown once its Stopping
	// channel had closed, or failed after a stop hook went ahead of it. No handler has heard of it.
	HandedBack
)

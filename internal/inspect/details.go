// Package inspect is what a pool shows of itself to poolhouse's own packages.
package inspect

import (
	"fmt"
	"time"
)

// Details is what a pool knows about itself beyond its Stats.
type Details struct {
	// Dropped splits Stats.Dropped by reason.
	Dropped [DropReasons]uint64
	// Waited and Ran cover the attempts that started and ended while the pool was timed.
	Waited, Ran Histogram
	// Running lists the running tasks, longest first.
	Running []Task
	// Blocked is how many submitters wait for room.
	Blocked int
	// StuckAfter is the age from which a running task is logged as stuck, or 0.
	StuckAfter time.Duration
	// Draining is true once the pool's drain has begun.
	Draining bool
	// PausedForAll is true between durable.Pause and durable.Resume, on any replica.
	PausedForAll bool
	// While the breaker is open, BreakerOpenFor is for how long it has been. NextTrial is how
	// soon that is due, or 0 if one is due or running.
	BreakerOpenFor, NextTrial time.Duration

	// Overflowed counts the submissions that found the pool full, whatever the
	// policy then did. OverflowedKey counts those among them that found only their
	// key's share of the queue full, and RanOnSubmitter those that caller-runs ran.
	Overflowed, OverflowedKey, RanOnSubmitter uint64
	// CrowdedOut counts those that found the whole queue full, and whose key, if they had one, held less than half of the queue.
	CrowdedOut uint64
	// SinceOverflow is how long ago the last one came, in a pool that is timed.
	SinceOverflow time.Duration
	// SlowStart is true while an adaptive limit has met no resistance, and rises as soon as there is work.
	SlowStart bool
	Endings
	// OldestQueued is how long the task that has waited longest has been due. It
	// is 0 in a pool that is not timed.
	OldestQueued time.Duration
	// Ready counts the queued tasks that are due, and not behind another with their key.
	Ready int
	// Retrying counts the queued tasks that wait for another attempt, and Snoozing those that have snoozed.
	Retrying, Snoozing int
	// RateLimited is true while the rate limit holds back a task that could start.
	RateLimited bool
	// WaitingForKey counts the queued tasks that are behind another with their key.
	// BusiestKey is the key that most of them wait for, and WaitingForBusiestKey how many do.
	WaitingForKey        int
	BusiestKey           string
	WaitingForBusiestKey int
	// Stored counts the stored tasks that are queued or running. One that goes back
	// to the store is taken off Stats.Accepted, so it is Stats.Accepted less Stored
	// that never falls.
	Stored int

	// Names counts the tasks that ended while the pool was observed. It is sorted by
	// name, and has an entry for the first [MaxNames] names and one for [OtherNames].
	Names []NameStats
}

// Endings counts ends that Stats does not tell apart, while the pool is observed.
type Endings struct {
	// Good counts the attempts that succeeded, and GoodSeconds is how long they ran. GoodSquares adds up the squares of that.
	Good                     uint64
	GoodSeconds, GoodSquares float64
	// Snoozes counts the runs that ended in one.
	Snoozes uint64
	// ExpiredRetries counts the tasks that met the queueTimeout after they had run. Late counts
	// the futures that lost their submitter's deadline by waiting, also if they then started.
	// LateSeconds adds up how long they had, from when they were due.
	ExpiredRetries, Late uint64
	LateSeconds          float64
	// FailedInARow counts the tasks whose first attempt has failed since any attempt last succeeded.
	// RetryIsFutile is true if a later attempt has failed meanwhile too, or one was overloaded.
	FailedInARow  int
	RetryIsFutile bool
}

// AddGood counts an attempt that has succeeded.
func (e *Endings) AddGood(ran time.Duration) {
	seconds := float64(ran) / float64(time.Second)
	e.Good, e.GoodSeconds, e.GoodSquares = e.Good+1, e.GoodSeconds+seconds, e.GoodSquares+seconds*seconds
	e.FailedInARow, e.RetryIsFutile = 0, false
}

// AddLate counts a future that had that long until its deadline.
func (e *Endings) AddLate(had time.Duration) {
	e.Late, e.LateSeconds = e.Late+1, e.LateSeconds+had.Seconds()
}

// The limits that keep [Details.Names] small. Longer texts are cut.
const (
	MaxNames       = 100
	MaxNameLength  = 200
	MaxErrorLength = 1000
	MaxStackLength = 8000
)

// OtherNames stands for the names beyond the first [MaxNames].
const OtherNames = "(other)"

// NameStats counts the tasks of one name.
type NameStats struct {
	// Name is empty for the tasks without one.
	Name string
	// Succeeded and Failed count tasks by their last outcome. Retried counts the
	// attempts that failed and were to be followed by another.
	Succeeded, Failed, Retried uint64
	// Excused counts the failed tasks that were cancelled, or that waited too long.
	Excused uint64
	// Ran has the run time of each attempt.
	Ran Histogram
	// LastFailure is the last task that failed for good, and LastRetried the last
	// attempt counted in Retried. Each has a zero Time if there was none.
	LastFailure, LastRetried Failure
}

// Failure describes an attempt that failed.
type Failure struct {
	// Time is when it ended.
	Time time.Time
	// Error is the error's text. Stack is empty unless the task panicked.
	Error, Stack string
	// RanPast is the taskTimeout that had passed, or 0.
	RanPast time.Duration
}

// Task is a running task.
type Task struct {
	// Name and Key are the task's options.
	Name, Key string
	// Worker is empty for a task that runs on its caller.
	Worker string
	// Age counts from the attempt's start or, if later, from when timing began.
	// It is 0 in a pool that is not timed.
	Age time.Duration
	// Goroutine is the key into [Stacks], or 0 if unknown.
	Goroutine uint64
	// Stored is true for a task that the durable store also has, and Scheduled for a
	// schedule's run that is only in memory.
	Stored, Scheduled bool
}

// String reads like `"send-receipt" on email-3`.
func (t Task) String() string {
	name, worker := "a task", "its caller"
	if t.Name != "" {
		name = fmt.Sprintf("%q", t.Name)
	}
	if t.Worker != "" {
		worker = t.Worker
	}
	return name + " on " + worker
}

// DropReason is why an accepted task never ran.
type DropReason int

// The reasons, and how many there are.
const (
	Discarded DropReason = iota
	Evicted
	Cancelled
	QueueTimeout
	Shutdown
	DropReasons
)

// String returns the reason as logs and metric labels spell it.
func (r DropReason) String() string {
	return [DropReasons]string{"discarded", "evicted", "cancelled", "queue_timeout", "shutdown"}[r]
}

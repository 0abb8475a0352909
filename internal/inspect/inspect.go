// Package inspect is what poolhouse's own packages may do with a pool, and
// users may not.
package inspect

import (
	"fmt"
	"time"
)

// Of returns the inside of an *executor.Pool. Package executor sets it, and
// imports this one, which is why the parameter cannot name that type.
var Of func(pool interface{ Prestart() }) Pool

// Pool is the inside of an executor.Pool.
type Pool interface {
	// BeginDrain closes the tasks' Stopping channel and starts to track
	// [Activity.LastAccepted]. The pool stays open.
	BeginDrain()
	// Activity tells whether the pool has work.
	Activity() Activity
	// Notify sends on changed, without blocking, whenever the pool turns idle
	// or busy or is stopped, until stop is called.
	Notify(changed chan<- struct{}) (stop func())
	// WarnOnAccept logs message once, when the next task is accepted.
	WarnOnAccept(message string)
	// Close is Shutdown without the wait.
	Close()
	// Stop is ShutdownNow, but does not wait for the drop handlers. It returns
	// how many tasks it dropped, and those it cancelled.
	Stop() (dropped int, cancelled []Task)

	// WarnIfStuck logs tasks that run longer than after. Zero turns that off.
	WarnIfStuck(after time.Duration)
	// Observe times the pool's tasks until stop is called.
	Observe() (stop func())
	// Details returns what Stats leaves out.
	Details() Details
}

// Activity is what a drain needs to know of a pool.
type Activity struct {
	// Idle is true when no task is queued, running or being reported as dropped.
	Idle bool
	// Accepted is Stats.Accepted. A pool that was idle stays so until it changes.
	Accepted uint64
	// LastAccepted is when the drain began or, if later, when a task was last accepted.
	LastAccepted time.Time
	// InTerminatedHook is true while the user's hook holds up termination.
	InTerminatedHook bool
}

// Details is a snapshot of a pool.
type Details struct {
	// Dropped splits Stats.Dropped by reason.
	Dropped [DropReasons]uint64
	// Waited and Ran cover the tasks that started and ended while the pool was timed.
	Waited, Ran Histogram
	// Running lists the running tasks, longest first.
	Running []Task
	// Blocked is how many submitters wait for room.
	Blocked int
	// StuckAfter is what [Pool.WarnIfStuck] was last given.
	StuckAfter time.Duration
}

// Task is a running task.
type Task struct {
	// Name and Key are the task's options.
	Name, Key string
	// Worker is empty for a task that runs on its caller.
	Worker string
	// Age counts from the task's start or, if later, from when timing began.
	// It is 0 in a pool that is not timed.
	Age time.Duration
	// Goroutine is the key into [Stacks], or 0 if unknown.
	Goroutine uint64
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

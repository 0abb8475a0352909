package queue

import (
	"context"
	"math"
	"time"

	"github.com/poolhouse/poolhouse/executor/internal/heap"
	"github.com/poolhouse/poolhouse/executor/internal/list"
)

// Time is a reading of the pool's clock, in nanoseconds. 0 means that none was taken.
type Time int64

// Never is later than every other Time.
const Never Time = math.MaxInt64

// Add returns the time d later, or Never if that is too far off. d must not be negative.
func (t Time) Add(d time.Duration) Time {
	if later := t + Time(d); later >= t {
		return later
	}
	return Never
}

// Sub returns how long after earlier t is.
func (t Time) Sub(earlier Time) time.Duration { return time.Duration(t - earlier) }

// Job is a task with what the pool knows about it. Most jobs leave several fields
// zero, and a queue of plain jobs spends no memory on those.
type Job[T any] struct {
	// Task is the function to call.
	Task func(context.Context) error
	// Values holds the submitter's context values.
	Values context.Context
	// Name labels the task.
	Name string
	// Since is when the job became due or, while it is delayed, when it will.
	Since Time
	// Extras holds whatever else the pool needs. The queue only carries it.
	Extras *T
}

// Class is what the queue counts its entries by.
type Class uint8

const (
	// FirstAttempt is a job that has not run yet.
	FirstAttempt Class = iota
	// Retry is a job whose last attempt failed.
	Retry
	// Snoozed is a job that has asked to run again.
	Snoozed
	// Stored is a job that a database also has.
	Stored
	classes
)

// Shield says what may not take a job out of the queue without running it.
type Shield uint8

const (
	// Exposed is a job that can expire or be evicted. Every plain job is one.
	Exposed Shield = iota
	// NotEvicted is a job that can only expire.
	NotEvicted
	// Kept is a job that neither expires nor is evicted.
	Kept
	shields
)

// Entry is the queue's record of a job that is not plain. It can be queued again
// after it has left, and keeps its key meanwhile.
//
// The exported fields are set before the entry is queued, and then left alone.
type Entry[T any] struct {
	// Passing a key on touches only this first block, which fits one cache line.
	inKeyQueue, inReady list.Link[Entry[T]]
	arrival             uint64 // numbers the entries as they become due
	delayed, due        bool
	behind              bool // it waits for its key
	Watched             bool // the callbacks of Queue.Init hear of it
	NeverBuried         bool // under LIFO it goes ahead of the others, however many come after it
	Class               Class
	Shield              Shield

	inHeap, inEvictable heap.Slot // inHeap is for Queue.delayed or Queue.ranked
	inDue               list.Link[Entry[T]]
	keyQueue            *keyQueue[T]
	plainAhead          uint64 // how many plain jobs had arrived when it became due
	Priority            int    // under the other orders, ClaimKey numbers a key's entries here
	Job                 Job[T]
}

// Queued reports whether the entry, which may be nil, is in the queue.
func (e *Entry[T]) Queued() bool { return e != nil && (e.delayed || e.due) }

// Ready reports whether the entry, which may be nil, is queued, due, and not
// behind others with its key.
func (e *Entry[T]) Ready() bool { return e != nil && e.due && !e.behind }

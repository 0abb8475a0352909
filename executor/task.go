package executor

import (
	"context"

	"github.com/poolhouse/poolhouse/executor/internal/list"
)

// Task is a unit of work. Its context has the submitter's values, and is
// cancelled, with a [context.Cause], by [Pool.ShutdownNow] and
// [Settings.TaskTimeout]. It may or may not be cancelled once the task returns.
type Task = func(context.Context) error

// TaskInfo identifies a task to handlers and decorators.
type TaskInfo struct {
	// Pool is the pool's name. Name and Key are those given with the task, if any.
	Pool, Name, Key string
}

// TaskOption describes one task: see [Name], [Key] and [Priority].
type TaskOption struct {
	// A value rather than a function, so that passing one allocates nothing.
	sets     taskField
	text     string
	priority int
}

type taskField uint8

const (
	nameField taskField = iota + 1
	keyField
	priorityField
	neverBlockField
)

// Name labels a task in logs, errors and the status page.
func Name(name string) TaskOption { return TaskOption{sets: nameField, text: name} }

// Key makes a task run after the earlier ones with the same key have ended,
// while other keys run in parallel. The empty string is a key like any other.
// It needs a [FIFO] pool.
//
// A task whose key is busy needs room in the queue, and starts no worker.
// Without room, [CallerRuns] makes its submitter wait, so a task that submits
// such tasks to its own pool can deadlock it, as under [Block].
func Key(key string) TaskOption { return TaskOption{sets: keyField, text: key} }

// Priority ranks a task in a [ByPriority] pool: higher runs first, and the
// default is 0. Other pools ignore it.
func Priority(priority int) TaskOption { return TaskOption{sets: priorityField, priority: priority} }

// neverBlockIf turns Block into CallerRuns, for a submitter that takes up the
// room that it would wait for.
func neverBlockIf(nested bool) TaskOption {
	if !nested {
		return TaskOption{}
	}
	return TaskOption{sets: neverBlockField}
}

// job is a task inside a pool. Most have only the first field.
type job struct {
	task     Task
	values   context.Context // nil if the submitter had none
	queuedAt instant         // 0 unless the pool is timed
	ticket   *ticket         // nil for a task without options, decorators or future
}

// ticket is what only some tasks need.
type ticket struct {
	name, key  string
	keyed      bool
	neverBlock bool
	priority   int
	submitted  Task // before decoration
	promise    *promise
	*place     // nil until the task has to line up, for a worker or a key
}

// place is a ticket's place in line. It belongs to the queue, under Pool.mu.
type place struct {
	job        job // while it is queued
	inQueue    list.Link[ticket]
	inLane     list.Link[ticket]
	lane       *lane
	arrival    uint64 // counts tickets
	plainAhead uint64 // how many plain jobs arrived before it
	heapIndex  [2]int // in queue.ranked and queue.lastFirst, plus 1

	// For a task with a future.
	unwatch func() bool   // stops watching the submitter's context
	turn    chan struct{} // made when Join has to wait for the key
}

func newLinedUpTicket(task Task) *ticket {
	both := new(struct { // in one allocation
		ticket ticket
		place  place
	})
	both.ticket.submitted, both.ticket.place = task, &both.place
	return &both.ticket
}

func (t *ticket) lineUp() {
	if t.place == nil {
		t.place = new(place)
	}
}

func (t *ticket) queued() bool { return t.place != nil && t.inQueue.Listed() }

func (t *ticket) apply(options []TaskOption) {
	for _, option := range options {
		switch option.sets {
		case nameField:
			t.name = option.text
		case keyField:
			t.key, t.keyed = option.text, true
		case priorityField:
			t.priority = option.priority
		case neverBlockField:
			t.neverBlock = true
		}
	}
}

func (j *job) keyed() bool { return j.ticket != nil && j.ticket.keyed }

// promise returns nil for a task without a future.
func (j *job) promise() *promise {
	if j.ticket == nil {
		return nil
	}
	return j.ticket.promise
}

// cancelled reports whether j must not start.
func (j *job) cancelled() bool { return j.promise() != nil && j.promise().ctx.Err() != nil }

// plain reports whether nothing but its place in line decides when j leaves a
// FIFO queue.
func (j *job) plain() bool { return j.ticket == nil || !j.ticket.keyed && j.ticket.promise == nil }

func (j *job) asSubmitted() Task {
	if j.ticket == nil {
		return j.task
	}
	return j.ticket.submitted
}

func (p *Pool) infoOf(t *ticket) TaskInfo {
	if t == nil {
		return TaskInfo{Pool: p.name}
	}
	return TaskInfo{Pool: p.name, Name: t.name, Key: t.key}
}

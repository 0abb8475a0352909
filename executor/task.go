package executor

import (
	"context"

	"github.com/poolhouse/poolhouse/internal/list"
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
)

// Name labels a task in logs, errors and the status page.
func Name(name string) TaskOption { return TaskOption{sets: nameField, text: name} }

// Key makes a task run after the earlier ones with the same key have ended,
// while other keys run in parallel. The empty string is a key like any other.
// It needs a [FIFO] pool.
//
// A task whose key is busy needs room in the queue, and starts no worker.
func Key(key string) TaskOption { return TaskOption{sets: keyField, text: key} }

// Priority ranks a task in a [ByPriority] pool: higher runs first, and the
// default is 0. Other pools ignore it.
func Priority(priority int) TaskOption { return TaskOption{sets: priorityField, priority: priority} }

// job is a task inside a pool. It is small because the queue holds it by value.
type job struct {
	task     Task
	values   context.Context // nil if the submitter had none
	queuedAt instant         // 0 unless the pool is timed
	ticket   *ticket         // nil for a task without options, decorators or future
}

// ticket is what only some tasks need.
type ticket struct {
	name, key string
	keyed     bool
	priority  int
	submitted Task // before decoration
	promise   *promise

	// The rest belongs to the queue, under Pool.mu.
	job        job // while it is queued
	inQueue    list.Link[ticket]
	inLane     list.Link[ticket]
	lane       *lane
	arrival    uint64 // counts tickets
	plainAhead uint64 // how many plain jobs arrived before it
	heapIndex  [2]int // in queue.ranked and queue.lastFirst, plus 1
}

func (t *ticket) apply(options []TaskOption) {
	for _, option := range options {
		switch option.sets {
		case nameField:
			t.name = option.text
		case keyField:
			t.key, t.keyed = option.text, true
		case priorityField:
			t.priority = option.priority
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

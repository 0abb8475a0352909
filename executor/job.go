package executor

import (
	"fmt"
	"time"

	"github.com/poolhouse/poolhouse/executor/internal/queue"
)

// job is a task inside a pool. It is small, and is passed around by value.
type job = queue.Job[ticket]

// ticket holds what most tasks do without: options other than a name, a future, a
// history of attempts. A job gets one when it first needs any of that.
type ticket struct {
	key         string
	keyed       bool
	priority    int
	due         instant              // when its latest attempt became or becomes due; 0 if it was never delayed
	undecorated Task                 // what ShutdownNow returns; nil in a pool without decorators
	retries     *retries             // nil without Retrying, until an attempt is retried
	promise     *promise             // nil unless the task can be cancelled and awaited
	runner      *runner              // while a task with a key runs
	entry       *queue.Entry[ticket] // nil until the job has to line up, for a worker or a key
}

// retries is what a ticket knows of its task's attempts.
type retries struct {
	own     *Retry // from the option, or nil
	failed  int    // the attempts before the current or next one
	lastErr error  // of the attempt before
}

func ticketOf(j *job) *ticket {
	if j.Ticket == nil {
		j.Ticket = new(ticket)
	}
	return j.Ticket
}

func (t *ticket) retriesMade() *retries {
	if t.retries == nil {
		t.retries = new(retries)
	}
	return t.retries
}

func (t *ticket) entryMade() *queue.Entry[ticket] {
	if t.entry == nil {
		t.entry = new(queue.Entry[ticket])
	}
	return t.entry
}

// The next methods also work on a nil ticket.

// plain reports whether nothing but its place in line decides when the job leaves
// the queue, and whether its end concerns nobody else.
func (t *ticket) plain() bool { return t == nil || !t.keyed && t.promise == nil && t.due == 0 }

func (t *ticket) hasKey() bool { return t != nil && t.keyed }

// attempt returns the number of the current or next attempt, from 1.
func (t *ticket) attempt() int {
	if t == nil || t.retries == nil {
		return 1
	}
	return t.retries.failed + 1
}

func (t *ticket) joiner() *joiner {
	if t == nil || t.promise == nil {
		return nil
	}
	return t.promise.joiner.Load()
}

// submission returns nil unless one of poolhouse's own packages submitted the job.
func (t *ticket) submission() *submission {
	if t == nil || t.promise == nil {
		return nil
	}
	return t.promise.submission
}

func (t *ticket) stored() bool { return t.submission() != nil && t.submission().stored }

// awaited reports whether the job's error goes to a future or a group, rather than
// to the error handlers.
func (t *ticket) awaited() bool { return t != nil && t.promise != nil && t.promise.submission == nil }

func (p *Pool) applyOptions(j *job, options []TaskOption) error {
	for i := range options {
		switch option := &options[i]; option.sets {
		case nameField:
			j.Name = option.text
		case keyField:
			if !p.gate.fifo {
				return fmt.Errorf("pool %q: a task with a key needs order fifo, not %v", p.name, p.Settings().Order)
			}
			ticketOf(j).key, j.Ticket.keyed = option.text, true
		case priorityField:
			ticketOf(j).priority = int(option.number)
		case afterField:
			ticketOf(j).due = p.dueAfter(time.Duration(option.number))
		case atField:
			ticketOf(j).due = p.dueAfter(time.Until(option.time))
		case retryField:
			if err := option.retry.validate(); err != nil {
				return fmt.Errorf("pool %q: Retrying: %w", p.name, err)
			}
			ticketOf(j).retriesMade().own = new(option.retry)
		}
	}
	return nil
}

func (p *Pool) dueAfter(delay time.Duration) instant {
	if delay <= 0 {
		return 0
	}
	return p.now().Add(delay)
}

func (p *Pool) infoOf(j *job) TaskInfo {
	info := TaskInfo{Pool: p.name, Name: j.Name}
	if j.Ticket != nil {
		info.Key = j.Ticket.key
	}
	return info
}

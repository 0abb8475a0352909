package executor

import (
	"github.com/poolhouse/poolhouse/executor/internal/list"
)

// queue holds the waiting jobs and decides which is next. It is guarded by
// Pool.mu; push also needs the gate, and len is exact only with it.
//
// Plain jobs of a FIFO pool are packed in chunks. A job that may be reordered
// or leave early is linked by its ticket, which remembers how many plain jobs
// came before it, so the two lines merge in order of arrival.
type queue struct {
	order    Order // never changes
	plain    fifoHead
	tickets  list.List[ticket] // oldest first
	arrivals uint64
	lanes    lanes

	// Under FIFO, cursor is the first ticket not yet passed over for a busy key.
	// One that was passed over enters ranked when its turn comes, so no ticket
	// is looked at twice and ranked stays about as small as the pool.
	cursor *ticket
	// Under ByPriority every ticket is in ranked. lastFirst has all or none: it
	// is filled only once DiscardOldest needs it.
	ranked, lastFirst ticketHeap
}

func (q *queue) init(order Order, tail *fifoTail) {
	q.order = order
	q.plain.init(tail)
	q.lastFirst.reversed = true
}

func (q *queue) len() int { return q.plain.len() + q.tickets.Len() }

func (q *queue) push(j *job) {
	if q.order == FIFO && j.plain() {
		q.plain.tail.push(j)
		q.plain.catchUp()
		return
	}
	if j.ticket == nil {
		j.ticket = newLinedUpTicket(j.task)
	}
	t := j.ticket
	t.lineUp()
	q.arrivals++
	t.job, t.arrival, t.plainAhead = *j, q.arrivals, q.plain.seen
	q.tickets.PushBack(&t.inQueue, t)
	switch q.order {
	case FIFO:
		t.priority = 0 // so that ranked goes by arrival
		if q.cursor == nil {
			q.cursor = t
		}
	case ByPriority:
		q.ranked.push(t)
		if q.lastFirst.len() > 0 {
			q.lastFirst.push(t)
		}
	}
}

// runnable reports whether some job could start now.
func (q *queue) runnable() bool { return q.plain.len() > 0 || q.nextTicket() != nil }

// pop removes the job that runs next. The queue must be runnable.
func (q *queue) pop() job { return q.popOlder(q.nextTicket()) }

// popInto is pop without the copying, which would take a third of a worker's time.
func (q *queue) popInto(empty *job) {
	if q.tickets.Len() == 0 {
		q.plain.pop(empty)
	} else {
		*empty = q.pop()
	}
}

func (q *queue) nextTicket() *ticket {
	switch {
	case q.order == LIFO:
		return q.tickets.Back()
	case q.ranked.len() > 0:
		return q.ranked.top()
	}
	for q.cursor != nil && !q.cursor.hasTurn() {
		q.cursor = q.cursor.inQueue.Next()
	}
	return q.cursor
}

// plainIsOlder reports whether there is a plain job that came before t, which may be nil.
func (q *queue) plainIsOlder(t *ticket) bool { return t == nil || q.plain.popped < t.plainAhead }

func (q *queue) popOlder(t *ticket) (j job) {
	if !q.plainIsOlder(t) {
		return q.remove(t)
	}
	q.plain.pop(&j)
	return j
}

// oldestQueuedAt is about the job that has waited longest. The queue must not be empty.
func (q *queue) oldestQueuedAt() instant {
	if t := q.tickets.Front(); !q.plainIsOlder(t) {
		return t.job.queuedAt
	}
	return q.plain.oldestQueuedAt()
}

func (q *queue) popOldest() job { return q.popOlder(q.tickets.Front()) }

// outranksSome reports whether DiscardOldest gives up a queued job for j.
func (q *queue) outranksSome(j *job) bool {
	if q.len() == 0 || q.order != ByPriority {
		return q.len() > 0
	}
	priority := 0
	if j.ticket != nil {
		priority = j.ticket.priority
	}
	return priority > q.leastUrgent().priority
}

func (q *queue) leastUrgent() *ticket {
	if q.lastFirst.len() == 0 {
		for t := range q.tickets.All {
			q.lastFirst.push(t)
		}
	}
	return q.lastFirst.top()
}

// evict removes the job that DiscardOldest gives up.
func (q *queue) evict() job {
	if q.order == ByPriority {
		return q.remove(q.leastUrgent())
	}
	return q.popOldest()
}

// popEvenIfKeyBusy removes the first job in the queue's order.
func (q *queue) popEvenIfKeyBusy() job {
	if q.order == FIFO {
		return q.popOldest()
	}
	return q.pop()
}

// remove takes a queued ticket out. It stays in line for its key until releaseKey.
func (q *queue) remove(t *ticket) job {
	if q.cursor == t {
		q.cursor = t.inQueue.Next()
	}
	q.tickets.Remove(&t.inQueue)
	q.ranked.removeIfPresent(t)
	q.lastFirst.removeIfPresent(t)
	if t.unwatch != nil {
		t.unwatch()
	}
	j := t.job
	t.job = job{}
	return j
}

func (q *queue) keyBusy(j *job) bool { return j.keyed() && q.lanes.holder(j.ticket.key) != nil }

// releaseKey ends the claim of a finished or dropped ticket.
func (q *queue) releaseKey(t *ticket) {
	next := q.lanes.leave(t)
	if next == nil {
		return
	}
	if next.turn != nil {
		close(next.turn)
	}
	// discardLocked may release a key to a ticket that it has yet to queue.
	if passedOver := next.queued() && (q.cursor == nil || next.arrival < q.cursor.arrival); passedOver {
		q.ranked.push(next)
	}
}

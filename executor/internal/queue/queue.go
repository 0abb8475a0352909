// Package queue holds a pool's waiting jobs and says which one is next. It knows
// about orders, keys and due times. It has no lock and reads no clock.
//
// A plain job is one that only waits its turn in a FIFO queue. Such jobs are packed
// into chunks. Every other job has an [Entry], which notes how many plain jobs came
// before it, so that the two kinds leave in their order of arrival.
package queue

import (
	"cmp"
	"iter"

	"github.com/poolhouse/poolhouse/executor/internal/heap"
	"github.com/poolhouse/poolhouse/executor/internal/list"
)

// Order is the order in which ready jobs leave.
type Order int

// The orders. Only FIFO takes plain jobs.
const (
	FIFO Order = iota
	LIFO
	ByPriority
	Fair
)

// Queue is a pool's queue. Call [Queue.Init] first.
type Queue[T any] struct {
	order    Order
	onReady  func(e *Entry[T], ready bool)
	onLeave  func(*Entry[T])
	plain    head[T]
	counts   [classes]int // of entries
	entries  int
	arrivals uint64

	// Each queued entry is either delayed or due. The lists are oldest first.
	delayed heap.Heap[Entry[T]]
	due     [shields]list.List[Entry[T]]
	// A due entry that has its key's turn is also in one of these two. The list takes
	// those that come in order, which is cheaper. The heap takes the rest.
	ready  list.List[Entry[T]]
	ranked heap.Heap[Entry[T]]
	// evictable is for ByPriority. It stays empty until the first eviction, and then
	// has all the due entries that are exposed, with the one that would run last on top.
	evictable heap.Heap[Entry[T]]

	keys keys[T]
}

// Init prepares an empty queue whose plain jobs come in at tail. The queue calls
// onReady for each watched entry that becomes ready or stops being so, and onLeave for
// each that is removed. Neither may call the queue.
func (q *Queue[T]) Init(order Order, tail *Tail[T], onReady func(e *Entry[T], ready bool), onLeave func(*Entry[T])) {
	q.order, q.onReady, q.onLeave = order, onReady, onLeave
	q.plain.init(tail)
}

// CatchUp lets the queue see the jobs that were pushed on its tail. The tail must
// not be in use meanwhile.
func (q *Queue[T]) CatchUp() { q.plain.catchUp() }

// Len returns the number of jobs, delayed ones included.
func (q *Queue[T]) Len() int { return q.plain.len() + q.entries }

// Delayed returns the number of jobs that are not due yet.
func (q *Queue[T]) Delayed() int { return q.delayed.Len() }

// Count returns the number of entries of that class.
func (q *Queue[T]) Count(class Class) int { return q.counts[class] }

// Ready returns the number of jobs that are due, and not behind another with their key.
func (q *Queue[T]) Ready() int { return q.plain.len() + q.ready.Len() + q.ranked.Len() }

// HasReady reports whether [Queue.Pop] has a job to return.
func (q *Queue[T]) HasReady() bool { return q.Ready() > 0 }

// Push adds an entry that is due.
func (q *Queue[T]) Push(e *Entry[T]) {
	q.count(e, 1)
	q.makeDue(e)
}

// Delay adds an entry that becomes due at its job's Since.
func (q *Queue[T]) Delay(e *Entry[T]) {
	q.count(e, 1)
	q.arrivals++
	e.delayed = true
	q.delayed.Push(&e.inHeap, e, int64(e.Job.Since), q.arrivals)
}

// NextDue returns when the first delayed job becomes due, or Never.
func (q *Queue[T]) NextDue() Time {
	if e := q.delayed.Top(); e != nil {
		return e.Job.Since
	}
	return Never
}

// Advance lets the delayed jobs that are due by now join the line.
func (q *Queue[T]) Advance(now Time) {
	for q.NextDue() <= now {
		e := q.delayed.Top()
		q.delayed.Remove(&e.inHeap)
		e.delayed = false
		q.makeDue(e)
	}
}

func (q *Queue[T]) count(e *Entry[T], change int) {
	q.counts[e.Class] += change
	q.entries += change
	if e.keyQueue != nil {
		e.keyQueue.queued += change
	}
}

func (q *Queue[T]) makeDue(e *Entry[T]) {
	q.arrivals++
	e.due, e.arrival, e.plainAhead = true, q.arrivals, q.plain.seen
	q.due[e.Shield].PushBack(&e.inDue, e)
	if q.evictable.Len() > 0 || e.keyQueue != nil && e.keyQueue.evictable != nil {
		q.makeEvictable(e)
	}
	if !e.behind {
		q.makeReady(e)
	}
}

func (q *Queue[T]) makeReady(e *Entry[T]) {
	switch last := q.ready.Back(); {
	case q.order == ByPriority:
		q.ranked.Push(&e.inHeap, e, ^int64(e.Priority), e.arrival) // ^ reverses the order, and cannot overflow
	case q.order == Fair, (last == nil || last.arrival < e.arrival) && (q.order != LIFO || !e.NeverBuried):
		q.ready.PushBack(&e.inReady, e)
	default:
		q.ranked.Push(&e.inHeap, e, 0, e.arrival)
	}
	if e.Watched {
		q.onReady(e, true)
	}
}

func (q *Queue[T]) makeUnready(e *Entry[T]) {
	if e.inReady.Listed() {
		q.ready.Remove(&e.inReady)
	} else {
		q.ranked.Remove(&e.inHeap)
	}
	if e.Watched {
		q.onReady(e, false)
	}
}

// Pop removes the ready job that is next in the queue's order. There must be one.
func (q *Queue[T]) Pop() Job[T] { return q.popOlder(q.nextEntry()) }

// PopLeast is Pop for a job of the lowest rank, among those near the front of the line. No
// rank is below 0, which is that of plain jobs.
func (q *Queue[T]) PopLeast(rank func(*Entry[T]) int64) Job[T] {
	const mostToCompare = 1000
	least := q.nextEntry()
	if least == nil || rank(least) == 0 {
		return q.Pop()
	}
	if q.plain.len() > 0 {
		return q.popOlder(nil)
	}
	for _, ready := range []iter.Seq[*Entry[T]]{q.ready.All, q.ranked.All} {
		compared := 0
		for e := range ready {
			if rank(e) < rank(least) {
				least = e
			}
			if compared++; compared == mostToCompare {
				break
			}
		}
	}
	return q.Remove(least)
}

// Peek reports whether Pop has a job to return, and gives its entry if it has one.
func (q *Queue[T]) Peek() (entry *Entry[T], found bool) {
	if q.entries == 0 {
		return nil, q.plain.len() > 0
	}
	if entry = q.nextEntry(); q.plainIsOlder(entry) {
		return nil, true
	}
	return entry, entry != nil
}

// PopInto is Pop without the copying, which would take a third of a worker's time.
func (q *Queue[T]) PopInto(empty *Job[T]) {
	if q.entries == 0 {
		q.plain.pop(empty)
	} else if e := q.nextEntry(); q.plainIsOlder(e) {
		q.plain.pop(empty)
	} else {
		q.removeInto(e, empty)
	}
}

func (q *Queue[T]) nextEntry() *Entry[T] {
	if q.order == LIFO {
		return cmp.Or(q.ranked.Top(), q.ready.Back())
	}
	return older(q.ready.Front(), q.ranked.Top())
}

// older returns whichever became due first. Either may be nil.
func older[T any](a, b *Entry[T]) *Entry[T] {
	if a == nil || b != nil && b.arrival < a.arrival {
		return b
	}
	return a
}

// plainIsOlder reports whether there is a plain job that came before e, which may be nil.
func (q *Queue[T]) plainIsOlder(e *Entry[T]) bool {
	return q.plain.len() > 0 && (e == nil || q.plain.popped < e.plainAhead)
}

// popOlder removes e or the first plain job, whichever came first.
func (q *Queue[T]) popOlder(e *Entry[T]) (job Job[T]) {
	if !q.plainIsOlder(e) {
		return q.Remove(e)
	}
	q.plain.pop(&job)
	return job
}

// Remove takes out a queued entry. It keeps its key until [Queue.ReleaseKey].
func (q *Queue[T]) Remove(e *Entry[T]) (job Job[T]) {
	q.removeInto(e, &job)
	return job
}

func (q *Queue[T]) removeInto(e *Entry[T], empty *Job[T]) {
	q.count(e, -1)
	if e.delayed {
		q.delayed.Remove(&e.inHeap)
		e.delayed = false
	} else {
		q.due[e.Shield].Remove(&e.inDue)
		e.due = false
		if !e.behind {
			q.makeUnready(e)
		}
		if e.inEvictable.Filled() {
			q.evictableFor(e).Remove(&e.inEvictable)
		}
	}
	if e.Watched {
		q.onLeave(e)
	}
	*empty = e.Job
	e.Job.Task, e.Job.Values, e.Job.Name = nil, nil, "" // a future may keep the entry for long
}

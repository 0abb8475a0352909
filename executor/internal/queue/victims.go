package queue

import "github.com/poolhouse/poolhouse/executor/internal/heap"

// This file chooses the jobs that leave the queue without running.

// OldestExpirable returns the Since of the job that [Queue.Expire] would remove,
// or Never if there is none.
func (q *Queue[T]) OldestExpirable() Time { return q.sinceOfOlder(q.oldestExpirableEntry()) }

// Expire removes the job that has been due longest, kept ones aside. There must be one.
func (q *Queue[T]) Expire() Job[T] { return q.popOlder(q.oldestExpirableEntry()) }

// Oldest returns the Since of the job that has been due longest, or Never.
func (q *Queue[T]) Oldest() Time { return q.sinceOfOlder(q.oldestEntry()) }

func (q *Queue[T]) oldestExpirableEntry() *Entry[T] {
	return older(q.due[Exposed].Front(), q.due[NotEvicted].Front())
}

func (q *Queue[T]) oldestEntry() *Entry[T] {
	return older(q.oldestExpirableEntry(), q.due[Kept].Front())
}

func (q *Queue[T]) sinceOfOlder(e *Entry[T]) Time {
	switch {
	case q.plainIsOlder(e):
		return q.plain.firstSince()
	case e != nil:
		return e.Job.Since
	default:
		return Never
	}
}

// Evict removes a due job that is exposed, to make room for a newcomer of that priority,
// and reports whether it found one. It takes the oldest. Under ByPriority it takes
// the one that would run last, and only if the newcomer outranks it.
func (q *Queue[T]) Evict(priority int) (Job[T], bool) {
	candidates := &q.due[Exposed]
	if q.plain.len()+candidates.Len() == 0 {
		return Job[T]{}, false
	}
	if q.order != ByPriority {
		return q.popOlder(candidates.Front()), true
	}
	if q.evictable.Len() == 0 {
		for e := range candidates.All {
			q.makeEvictable(e)
		}
	}
	if last := q.evictable.Top(); last.Priority < priority {
		return q.Remove(last), true
	}
	return Job[T]{}, false
}

func (q *Queue[T]) makeEvictable(e *Entry[T]) {
	if e.due && e.Shield == Exposed {
		q.evictableFor(e).Push(&e.inEvictable, e, int64(e.Priority), ^e.arrival)
	}
}

func (q *Queue[T]) evictableFor(e *Entry[T]) *heap.Heap[Entry[T]] {
	if q.order != ByPriority {
		return e.keyQueue.evictable
	}
	return &q.evictable
}

// EvictWithKey is Evict among the jobs of one key, which must be held. It is not for ByPriority.
func (q *Queue[T]) EvictWithKey(key Key) (Job[T], bool) {
	kq := q.keys.queues[key]
	if kq.evictable == nil {
		kq.evictable = new(heap.Heap[Entry[T]])
		for e := range kq.entries.All {
			q.makeEvictable(e)
		}
	}
	if first := kq.evictable.Top(); first != nil {
		return q.Remove(first), true
	}
	return Job[T]{}, false
}

// DelayedWhere returns the delayed entries that match.
func (q *Queue[T]) DelayedWhere(matches func(*Entry[T]) bool) (found []*Entry[T]) {
	for e := range q.delayed.All {
		if matches(e) {
			found = append(found, e)
		}
	}
	return found
}

// PopAny is for emptying the queue, which must not be empty yet. Due jobs come
// first, in the queue's order or under Fair in FIFO's, and then delayed ones. The jobs
// of one key stay in their order.
func (q *Queue[T]) PopAny() Job[T] {
	e := q.nextEntry()
	if e == nil || q.order == FIFO || q.order == Fair {
		e = q.oldestEntry()
	}
	if q.plainIsOlder(e) {
		return q.popOlder(e)
	}
	if e == nil {
		e = q.delayed.Top()
	}
	if e.keyQueue != nil {
		for e = e.keyQueue.entries.Front(); !e.Queued(); {
			e = e.inKeyQueue.Next()
		}
	}
	return q.Remove(e)
}

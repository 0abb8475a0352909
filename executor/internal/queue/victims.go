package queue

// This file chooses the jobs that leave the queue without running.

// OldestExpirable returns the Since of the job that [Queue.Expire] would remove,
// or Never if there is none.
func (q *Queue[T]) OldestExpirable() Time { return q.sinceOfOlder(q.oldestExpirableEntry()) }

// Expire removes the job that has been due longest, stored ones aside. There must be one.
func (q *Queue[T]) Expire() Job[T] { return q.popOlder(q.oldestExpirableEntry()) }

// Oldest returns the Since of the job that has been due longest, or Never.
func (q *Queue[T]) Oldest() Time { return q.sinceOfOlder(q.oldestEntry()) }

func (q *Queue[T]) oldestExpirableEntry() *Entry[T] {
	return older(q.due[FirstAttempt].Front(), q.due[Retry].Front())
}

func (q *Queue[T]) oldestEntry() *Entry[T] {
	return older(q.oldestExpirableEntry(), q.due[Stored].Front())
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

// Evict removes a due first attempt to make room for a newcomer of that priority,
// and reports whether it found one. It takes the oldest. Under ByPriority it takes
// the one that would run last, and only if the newcomer outranks it.
func (q *Queue[T]) Evict(priority int) (Job[T], bool) {
	candidates := &q.due[FirstAttempt]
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
	q.evictable.Push(&e.inEvictable, e, int64(e.Priority), ^e.arrival)
}

// EvictWithKey is Evict among the jobs of one key, which must be held.
func (q *Queue[T]) EvictWithKey(key string) (Job[T], bool) {
	for e := range q.keys.queues[key].entries.All {
		if e.Class == FirstAttempt && e.due {
			return q.Remove(e), true
		}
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
// first, in the queue's order, and then delayed ones. The jobs of one key stay in
// their order.
func (q *Queue[T]) PopAny() Job[T] {
	e := q.nextEntry()
	if q.order == FIFO {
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

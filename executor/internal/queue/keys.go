package queue

import (
	"iter"
	"maps"

	"github.com/poolhouse/poolhouse/executor/internal/heap"
	"github.com/poolhouse/poolhouse/executor/internal/list"
)

// keyQueue lists the unfinished jobs of one key, oldest first. The first one holds the
// key: it is running, or is the only one that may start.
type keyQueue[T any] struct {
	key       string
	entries   list.List[Entry[T]]
	inCrowded list.Link[keyQueue[T]]
	// evictable is nil until the key's first eviction, and then has its due entries that
	// are exposed, with the first in line on top.
	evictable *heap.Heap[Entry[T]]
}

// keys has a queue for each key that is held, and nothing for the others.
type keys[T any] struct {
	queues  map[string]*keyQueue[T]
	peak    int                    // the most queues that this map has had
	crowded list.List[keyQueue[T]] // those with more than one job
	behind  int                    // jobs that are not first in their key's queue
}

// ClaimKey puts e in line for the key. Call it before e is first queued or run.
func (q *Queue[T]) ClaimKey(e *Entry[T], key string) {
	k := &q.keys
	if e.keyQueue = k.queues[key]; e.keyQueue == nil {
		if k.queues == nil {
			k.queues = map[string]*keyQueue[T]{}
		}
		e.keyQueue = &keyQueue[T]{key: key}
		k.queues[key] = e.keyQueue
		k.peak = max(k.peak, len(k.queues))
	} else if k.behind++; !e.keyQueue.inCrowded.Listed() {
		k.crowded.PushBack(&e.keyQueue.inCrowded, e.keyQueue)
	}
	if last := e.keyQueue.entries.Back(); last != nil {
		e.Priority = last.Priority + 1
	}
	e.keyQueue.entries.PushBack(&e.inKeyQueue, e)
}

// ReleaseKey ends the claim of an entry that is not queued. It may be repeated.
func (q *Queue[T]) ReleaseKey(e *Entry[T]) {
	if e.keyQueue == nil {
		return
	}
	k, kq, held := &q.keys, e.keyQueue, e.hasTurn()
	kq.entries.Remove(&e.inKeyQueue)
	e.keyQueue = nil
	if kq.entries.Len() == 0 {
		k.forget(kq.key)
		return
	}
	if k.behind--; kq.entries.Len() == 1 {
		k.crowded.Remove(&kq.inCrowded)
	}
	if next := kq.entries.Front(); held && next.due {
		q.makeReady(next)
	}
}

func (k *keys[T]) forget(key string) {
	delete(k.queues, key)
	if k.peak > 256 && len(k.queues) < k.peak/4 { // a map gives memory back only by being copied
		k.queues, k.peak = maps.Collect(maps.All(k.queues)), len(k.queues)
	}
}

// Holder returns the entry that holds the key, or nil if the key is free.
func (q *Queue[T]) Holder(key string) *Entry[T] {
	if kq := q.keys.queues[key]; kq != nil {
		return kq.entries.Front()
	}
	return nil
}

// Holders yields each entry that holds a key that a matching entry waits for, with
// the number of such entries.
func (q *Queue[T]) Holders(matches func(*Entry[T]) bool) iter.Seq2[*Entry[T], int] {
	return func(yield func(*Entry[T], int) bool) {
		for kq := range q.keys.crowded.All {
			holder, behind := kq.entries.Front(), 0
			for e := holder.inKeyQueue.Next(); e != nil; e = e.inKeyQueue.Next() {
				if matches(e) {
					behind++
				}
			}
			if behind > 0 && !yield(holder, behind) {
				return
			}
		}
	}
}

// QueuedWithKey returns how many jobs with the key are in the queue.
func (q *Queue[T]) QueuedWithKey(key string) int {
	switch kq := q.keys.queues[key]; {
	case kq == nil:
		return 0
	case kq.entries.Front().Queued():
		return kq.entries.Len()
	default:
		return kq.entries.Len() - 1
	}
}

// BehindKeys returns how many jobs are behind another with their key, the key that
// most of them wait for, and how many do.
func (q *Queue[T]) BehindKeys() (total int, busiest string, most int) {
	// A key that is in trouble has been crowded for long, so it is near the front.
	const mostToCompare = 1000
	compared := 0
	for kq := range q.keys.crowded.All {
		if behind := kq.entries.Len() - 1; behind > most {
			busiest, most = kq.key, behind
		}
		if compared++; compared == mostToCompare {
			break
		}
	}
	return q.keys.behind, busiest, most
}

package queue

import (
	"iter"
	"maps"

	"github.com/poolhouse/poolhouse/executor/internal/heap"
	"github.com/poolhouse/poolhouse/executor/internal/list"
)

// Key names a line of jobs that take turns.
type Key struct {
	Text string
	// UniqueTo, if not empty, is the name of the jobs that have this key to themselves.
	// They have one turn, whatever the limit.
	UniqueTo string
}

// keyQueue lists the unfinished jobs of one key, oldest first. The first few have a turn:
// they are running, or may start. The others are behind.
type keyQueue[T any] struct {
	key           Key
	entries       list.List[Entry[T]]
	firstBehind   *Entry[T]
	turns, queued int
	inCrowded     list.Link[keyQueue[T]]
	// evictable is nil until the key's first eviction, and then has its due entries that
	// are exposed, with the first in line on top.
	evictable *heap.Heap[Entry[T]]
}

// keys has a queue for each key that is held, and nothing for the others.
type keys[T any] struct {
	limit   int // how many turns a key has; 0 means 1
	queues  map[Key]*keyQueue[T]
	peak    int                    // the most queues that this map has had
	crowded list.List[keyQueue[T]] // those with a job behind
	behind  int                    // such jobs
}

func (k *keys[T]) limitOf(key Key) int {
	if key.UniqueTo != "" {
		return 1
	}
	return max(k.limit, 1)
}

// SetMaxPerKey says how many jobs of one key have a turn.
func (q *Queue[T]) SetMaxPerKey(limit int) {
	q.keys.limit = limit
	// Crowded keys go in their order, so that a higher limit lets their jobs in fairly.
	for kq := range q.keys.crowded.All {
		q.giveTurns(kq)
	}
	for _, kq := range q.keys.queues {
		for kq.turns > q.keys.limitOf(kq.key) {
			q.takeLastTurn(kq)
		}
	}
}

func (q *Queue[T]) giveTurns(kq *keyQueue[T]) {
	for kq.firstBehind != nil && kq.turns < q.keys.limitOf(kq.key) {
		e := kq.firstBehind
		q.keys.leaveBehind(e)
		if kq.turns++; e.due {
			q.makeReady(e)
		}
	}
}

func (q *Queue[T]) takeLastTurn(kq *keyQueue[T]) {
	e := kq.entries.Back()
	if kq.firstBehind != nil {
		e = kq.firstBehind.inKeyQueue.Previous()
	}
	if e.due {
		q.makeUnready(e)
	}
	q.keys.putBehind(e)
	kq.turns, kq.firstBehind = kq.turns-1, e
}

func (k *keys[T]) putBehind(e *Entry[T]) {
	e.behind, k.behind = true, k.behind+1
	if kq := e.keyQueue; kq.firstBehind == nil {
		kq.firstBehind = e
		k.crowded.PushBack(&kq.inCrowded, kq)
	}
}

func (k *keys[T]) leaveBehind(e *Entry[T]) {
	e.behind, k.behind = false, k.behind-1
	if kq := e.keyQueue; kq.firstBehind == e {
		if kq.firstBehind = e.inKeyQueue.Next(); kq.firstBehind == nil {
			k.crowded.Remove(&kq.inCrowded)
		}
	}
}

// ClaimKey puts e in line for the key. Call it before e is first queued or run.
func (q *Queue[T]) ClaimKey(e *Entry[T], key Key) {
	k := &q.keys
	kq := k.queues[key]
	if kq == nil {
		if k.queues == nil {
			k.queues = map[Key]*keyQueue[T]{}
		}
		kq = &keyQueue[T]{key: key}
		k.queues[key] = kq
		k.peak = max(k.peak, len(k.queues))
	} else if q.order != ByPriority {
		e.Priority = kq.entries.Back().Priority + 1
	}
	e.keyQueue = kq
	if kq.entries.PushBack(&e.inKeyQueue, e); kq.turns < k.limitOf(key) {
		kq.turns++
	} else {
		k.putBehind(e)
	}
}

// ReleaseKey ends the claim of an entry that is not queued. It may be repeated.
func (q *Queue[T]) ReleaseKey(e *Entry[T]) {
	kq := e.keyQueue
	if kq == nil {
		return
	}
	if e.behind {
		q.keys.leaveBehind(e)
	} else {
		kq.turns--
	}
	kq.entries.Remove(&e.inKeyQueue)
	if e.keyQueue = nil; kq.entries.Len() == 0 {
		q.keys.forget(kq.key)
	} else {
		q.giveTurns(kq)
	}
}

func (k *keys[T]) forget(key Key) {
	delete(k.queues, key)
	if k.peak > 256 && len(k.queues) < k.peak/4 { // a map gives memory back only by being copied
		k.queues, k.peak = maps.Collect(maps.All(k.queues)), len(k.queues)
	}
}

// IsBusy reports whether all of the key's turns are taken.
func (q *Queue[T]) IsBusy(key Key) bool {
	kq := q.keys.queues[key]
	return kq != nil && kq.turns >= q.keys.limitOf(key)
}

// Holders yields the entries that have one of the key's turns.
func (q *Queue[T]) Holders(key Key) iter.Seq[*Entry[T]] {
	return func(yield func(*Entry[T]) bool) {
		if kq := q.keys.queues[key]; kq != nil {
			for e := kq.entries.Front(); e != kq.firstBehind && yield(e); {
				e = e.inKeyQueue.Next()
			}
		}
	}
}

// LastWithKey returns the key's newest entry, or nil if the key is free.
func (q *Queue[T]) LastWithKey(key Key) *Entry[T] {
	if kq := q.keys.queues[key]; kq != nil {
		return kq.entries.Back()
	}
	return nil
}

// AwaitedKeys yields each key that a matching entry is queued behind, with the number
// of such entries.
func (q *Queue[T]) AwaitedKeys(matches func(*Entry[T]) bool) iter.Seq2[Key, int] {
	return func(yield func(Key, int) bool) {
		for kq := range q.keys.crowded.All {
			behind := 0
			for e := kq.firstBehind; e != nil; e = e.inKeyQueue.Next() {
				if e.Queued() && matches(e) {
					behind++
				}
			}
			if behind > 0 && !yield(kq.key, behind) {
				return
			}
		}
	}
}

// QueuedWithKey returns how many jobs with the key are in the queue.
func (q *Queue[T]) QueuedWithKey(key Key) int {
	if kq := q.keys.queues[key]; kq != nil {
		return kq.queued
	}
	return 0
}

// BehindKeys returns how many jobs wait for a turn, the key that most of them wait for,
// and how many do.
func (q *Queue[T]) BehindKeys() (total int, busiest string, most int) {
	// A key that is in trouble has been crowded for long, so it is near the front.
	const mostToCompare = 1000
	compared := 0
	for kq := range q.keys.crowded.All {
		if behind := min(kq.entries.Len()-kq.turns, kq.queued); behind > most {
			busiest, most = kq.key.Text, behind
		}
		if compared++; compared == mostToCompare {
			break
		}
	}
	return min(q.keys.behind, q.entries), busiest, most // a running job is behind if the limit has been lowered
}

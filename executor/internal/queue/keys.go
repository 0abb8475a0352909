package queue

import (
	"iter"
	"maps"

	"github.com/poolhouse/poolhouse/executor/internal/list"
)

// lane lists the unfinished jobs of one key, oldest first. The first one holds the
// key: it is running, or is the only one that may start.
type lane[T any] struct {
	key       string
	entries   list.List[Entry[T]]
	inCrowded list.Link[lane[T]]
}

// keys has a lane for each key that is held, and nothing for the others.
type keys[T any] struct {
	lanes   map[string]*lane[T]
	peak    int                // the most lanes that this map has had
	crowded list.List[lane[T]] // those with more than one job
	behind  int                // jobs that are not first in their lane
}

// ClaimKey puts e in line for the key. Call it before e is first queued or run.
func (q *Queue[T]) ClaimKey(e *Entry[T], key string) {
	k := &q.keys
	if e.lane = k.lanes[key]; e.lane == nil {
		if k.lanes == nil {
			k.lanes = map[string]*lane[T]{}
		}
		e.lane = &lane[T]{key: key}
		k.lanes[key] = e.lane
		k.peak = max(k.peak, len(k.lanes))
	} else if k.behind++; !e.lane.inCrowded.Listed() {
		k.crowded.PushBack(&e.lane.inCrowded, e.lane)
	}
	e.lane.entries.PushBack(&e.inLane, e)
}

// ReleaseKey ends the claim of an entry that is not queued.
func (q *Queue[T]) ReleaseKey(e *Entry[T]) {
	k, lane, held := &q.keys, e.lane, e.hasTurn()
	lane.entries.Remove(&e.inLane)
	e.lane = nil
	if lane.entries.Len() == 0 {
		k.forget(lane.key)
		return
	}
	if k.behind--; lane.entries.Len() == 1 {
		k.crowded.Remove(&lane.inCrowded)
	}
	if next := lane.entries.Front(); held && next.inDue.Listed() {
		q.makeReady(next)
	}
}

func (k *keys[T]) forget(key string) {
	delete(k.lanes, key)
	if k.peak > 256 && len(k.lanes) < k.peak/4 { // a map gives memory back only by being copied
		k.lanes, k.peak = maps.Collect(maps.All(k.lanes)), len(k.lanes)
	}
}

// Holder returns the entry that holds the key, or nil if the key is free.
func (q *Queue[T]) Holder(key string) *Entry[T] {
	if lane := q.keys.lanes[key]; lane != nil {
		return lane.entries.Front()
	}
	return nil
}

// Holders yields each entry that holds a key that a matching entry waits for, with
// the number of such entries.
func (q *Queue[T]) Holders(matches func(*Entry[T]) bool) iter.Seq2[*Entry[T], int] {
	return func(yield func(*Entry[T], int) bool) {
		for lane := range q.keys.crowded.All {
			holder, behind := lane.entries.Front(), 0
			for e := holder.inLane.Next(); e != nil; e = e.inLane.Next() {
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
	switch lane := q.keys.lanes[key]; {
	case lane == nil:
		return 0
	case lane.entries.Front().Queued():
		return lane.entries.Len()
	default:
		return lane.entries.Len() - 1
	}
}

// BehindKeys returns how many jobs are behind another with their key, the key that
// most of them wait for, and how many do.
func (q *Queue[T]) BehindKeys() (total int, busiest string, most int) {
	// A key that is in trouble has been crowded for long, so it is near the front.
	const mostToCompare = 1000
	compared := 0
	for lane := range q.keys.crowded.All {
		if behind := lane.entries.Len() - 1; behind > most {
			busiest, most = lane.key, behind
		}
		if compared++; compared == mostToCompare {
			break
		}
	}
	return q.keys.behind, busiest, most
}

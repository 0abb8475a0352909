package executor

import (
	"github.com/poolhouse/poolhouse/executor/internal/heap"
	"github.com/poolhouse/poolhouse/executor/internal/list"
)

// waitingLine holds the requests that wait for room, and finds the oldest one that
// can use a way in. It does so without looking at the others: each way has a heap
// of those that could take it, and a waiter that is stopped by its key is set
// aside until something happens to that key.
type waitingLine struct {
	all      list.List[waiter]
	blocked  int // those of them that hold up a goroutine
	arrivals uint64
	byWay    waitersByWay
	aside    map[string]*waitersByWay // by key
	notDue   heap.Heap[waiter]        // waiters whose tasks are delayed, and so cannot start yet
}

type waitersByWay [ways]heap.Heap[waiter]

// standing is a waiter's place in the line.
type standing struct {
	inAll    list.Link[waiter]
	arrival  uint64
	inNotDue heap.Slot
	inWay    [ways]heap.Slot
	setAside [ways]bool
}

func (l *waitingLine) add(w *waiter, due bool) {
	l.arrivals++
	w.arrival = l.arrivals
	l.all.PushBack(&w.inAll, w)
	if w.decided != nil {
		l.blocked++
	}
	if !due {
		l.notDue.Push(&w.inNotDue, w, int64(w.job.Ticket.due), w.arrival)
	}
	l.offerWays(w)
}

// offerWays lines w up for each way that it can take, and is not lined up for yet.
func (l *waitingLine) offerWays(w *waiter) {
	offer := func(way way) {
		if !w.inWay[way].Filled() {
			l.byWay[way].Push(&w.inWay[way], w, 0, w.arrival)
		}
	}
	offer(w.queueWay())
	if !w.inNotDue.Filled() {
		offer(ontoWorker)
		if w.callerRuns {
			offer(w.callerWay())
		}
	}
}

func (l *waitingLine) remove(w *waiter) {
	l.all.Remove(&w.inAll)
	if w.decided != nil {
		l.blocked--
	}
	l.notDue.Remove(&w.inNotDue)
	for way := range ways {
		if w.setAside[way] {
			l.aside[w.job.Ticket.key][way].Remove(&w.inWay[way])
		} else {
			l.byWay[way].Remove(&w.inWay[way])
		}
	}
	if t := w.job.Ticket; t.hasKey() {
		l.keyChanged(t.key) // w may have been the one to be called back
	}
}

// oldest returns the waiter that came first among those for whom a way is open.
func (l *waitingLine) oldest(isOpen func(way) bool) (first *waiter, by way) {
	for way := range ways {
		if w := l.byWay[way].Top(); w != nil && (first == nil || w.arrival < first.arrival) && isOpen(way) {
			first, by = w, way
		}
	}
	return first, by
}

// setAside is for a waiter whose key keeps it from taking a way that is open.
func (l *waitingLine) setAside(w *waiter, way way) {
	key := w.job.Ticket.key
	if l.aside[key] == nil {
		if l.aside == nil {
			l.aside = map[string]*waitersByWay{}
		}
		l.aside[key] = new(waitersByWay)
	}
	l.byWay[way].Remove(&w.inWay[way])
	l.aside[key][way].Push(&w.inWay[way], w, 0, w.arrival)
	w.setAside[way] = true
}

// keyChanged calls back, for each way, the oldest waiter that was set aside for the
// key. If that one gets in, its removal calls back the next.
func (l *waitingLine) keyChanged(key string) {
	aside := l.aside[key]
	if aside == nil {
		return
	}
	left := 0
	for way := range ways {
		if w := aside[way].Top(); w != nil {
			aside[way].Remove(&w.inWay[way])
			l.byWay[way].Push(&w.inWay[way], w, 0, w.arrival)
			w.setAside[way] = false
		}
		left += aside[way].Len()
	}
	if left == 0 {
		if delete(l.aside, key); len(l.aside) == 0 {
			l.aside = nil // gives the map's memory back
		}
	}
}

func (l *waitingLine) allKeysChanged() {
	for key := range l.aside {
		l.keyChanged(key)
	}
}

func (l *waitingLine) nextDue() instant {
	if w := l.notDue.Top(); w != nil {
		return w.job.Ticket.due
	}
	return never
}

// advance lets the waiters whose tasks are due by now start them too.
func (l *waitingLine) advance(now instant) {
	for l.nextDue() <= now {
		w := l.notDue.Top()
		l.notDue.Remove(&w.inNotDue)
		l.offerWays(w)
	}
}

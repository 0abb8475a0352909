package executor

import (
	"context"
	"fmt"

	"github.com/poolhouse/poolhouse/executor/internal/heap"
	"github.com/poolhouse/poolhouse/executor/internal/list"
	"github.com/poolhouse/poolhouse/executor/internal/queue"
)

// waiter is a request that waits for room. Whoever makes room admits it on its
// submitter's behalf, so no later submission can slip in while the submitter wakes.
type waiter struct {
	request
	placeInLine
	pool *Pool
	// mayRunItself is true under CallerRuns, and for a task that its submitter will wait for.
	mayRunItself bool
	// decided closes once request.runner and refusal are final. It is nil if no
	// goroutine waits: see inside.WhenThereIsRoom.
	decided chan struct{}
	refusal error
}

func (a *admission) waitAndUnlock(ctx context.Context, r *request) error {
	p := a.pool
	w := &waiter{request: *r, pool: p, decided: make(chan struct{}), mayRunItself: r.callerRuns || r.job.Extras.joinSet() != nil}
	a.waiters.add(w, !p.isDelayedLocked(w.job.Extras))
	p.passOnTrialLocked()
	p.scheduleAndUnlock()

	w.wait(ctx)
	if w.refusal != nil {
		p.hooks.reportRefusal(ctx, &w.job, w.refusal, fmt.Errorf("while waiting for room: %w", w.refusal))
		return w.refusal
	}
	w.runner.runOnCaller(ctx)
	return nil
}

// wait returns once w is decided.
func (w *waiter) wait(ctx context.Context) {
	p := w.pool
	goroutine := taskGoroutine()
	blocked := blockedTask{pool: p, waiter: w, over: w.decided, interrupt: ctx.Done()}
	if _, blocked.hasDeadline = chosenDeadline(ctx); !blocked.hasDeadline {
		blocked.goroutine = goroutine
	}
	// A task's context or its goroutine may show that the submitter is the pool's own.
	if submitter := enclosingTask(ctx); (submitter != nil || goroutine != 0) && w.mayRunItself {
		p.lock()
		if w.inAll.Listed() && (submitter.occupies(p) || p.workers.includes(goroutine)) {
			if holder := p.holderAmongLocked(submitter, w.job.Extras); blocked.goroutine == 0 && holder != nil {
				blocked.goroutine, blocked.supposed = holder.goroutine.Load(), submitter
			}
			w.treatAsOwnTaskLocked()
		}
		p.scheduleAndUnlock()
	}

	for blocked.goroutine != 0 {
		stuck := blocked.wait()
		if !stuck.found() {
			break
		}
		p.lock()
		switch {
		case !w.inAll.Listed():
		case w.mayRunItself && !w.fromOwnTask:
			w.treatAsOwnTaskLocked()
		default:
			w.decideLocked(p.refusalLocked(ErrRejected, "waiting for room would deadlock: "+stuck.why))
		}
		p.scheduleAndUnlock()
	}

	select {
	case <-w.decided:
	case <-ctx.Done():
		w.giveUp(ctx.Err())
	}
}

// treatAsOwnTaskLocked lets the submitter run the job, since it takes up the room
// that it would wait for. It must be called on the submitter.
func (w *waiter) treatAsOwnTaskLocked() {
	w.callerRuns, w.fromOwnTask = true, true
	if w.pool.admission.queueIfTooDeepLocked(&w.request) {
		w.decideLocked(nil)
	} else {
		w.pool.admission.waiters.offerWays(w)
	}
}

// giveUp ends the wait. If a decision came first, that stands: the task may be
// running already.
func (w *waiter) giveUp(err error) {
	w.pool.lock()
	defer w.pool.scheduleAndUnlock()
	if w.inAll.Listed() {
		w.decideLocked(err)
	}
}

// decideLocked ends the wait. The refusal is nil if the request has been admitted.
func (w *waiter) decideLocked(refusal error) {
	p := w.pool
	p.admission.waiters.remove(w)
	w.refusal = refusal
	switch {
	case w.decided != nil:
		if refusal != nil {
			p.counters.rejected++
		}
		close(w.decided)
	case refusal != nil:
		p.reporter.addLocked(p.reporter.withdrawnLocked(w.job, refusal))
	}
}

// serveWaitersLocked admits the waiters in order of arrival. One that cannot get in
// does not hold up those behind it that can.
func (a *admission) serveWaitersLocked() {
	p := a.pool
	if p.state != Running {
		for w := range a.waiters.all.All {
			w.decideLocked(p.refusalLocked(ErrShutdown, ""))
		}
		return
	}
	if a.waiters.nextDue() != never {
		a.waiters.advance(p.nowLocked())
	}
	for w, way := a.waiters.oldest(a.isOpenLocked); w != nil; w, way = a.waiters.oldest(a.isOpenLocked) {
		if a.placeLocked(&w.request) {
			w.decideLocked(nil)
			a.mergeWaitersLocked(w.job.Extras)
		} else {
			a.waiters.setAside(w, way)
		}
	}
}

// mergeWaitersLocked ends the waits of the duplicates of a job that has just got in, since they need no room.
func (a *admission) mergeWaitersLocked(admitted *extras) {
	if admitted == nil || !admitted.unique {
		return
	}
	for w := range a.waiters.all.All {
		if x := w.job.Extras; x.hasKey() && x.line() == admitted.line() && a.pool.source.mergeLocked(&w.job) {
			w.decideLocked(nil)
		}
	}
}

// waitingLine holds the requests that wait for room, and finds the oldest one that
// can use a way in. It does so without looking at the others: each way has a heap
// of those that could take it, and a waiter that is stopped by its key is set
// aside until something happens to that key.
type waitingLine struct {
	all      list.List[waiter]
	blocked  int // those of them that hold up a goroutine
	arrivals uint64
	byWay    waitersByWay
	aside    map[queue.Key]*waitersByWay
	notDue   heap.Heap[waiter] // waiters whose tasks are delayed, and so cannot start yet
}

type waitersByWay [ways]heap.Heap[waiter]

// placeInLine is a waiter's place in the line.
type placeInLine struct {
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
		l.notDue.Push(&w.inNotDue, w, int64(w.job.Extras.due), w.arrival)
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
			l.aside[w.job.Extras.line()][way].Remove(&w.inWay[way])
		} else {
			l.byWay[way].Remove(&w.inWay[way])
		}
	}
	if x := w.job.Extras; x.hasKey() {
		l.keyChanged(x.line()) // w may have been the one to be called back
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
	key := w.job.Extras.line()
	if l.aside[key] == nil {
		if l.aside == nil {
			l.aside = map[queue.Key]*waitersByWay{}
		}
		l.aside[key] = new(waitersByWay)
	}
	l.byWay[way].Remove(&w.inWay[way])
	l.aside[key][way].Push(&w.inWay[way], w, 0, w.arrival)
	w.setAside[way] = true
}

// keyChanged calls back, for each way, the oldest waiter that was set aside for the
// key. If that one gets in, its removal calls back the next.
func (l *waitingLine) keyChanged(key queue.Key) {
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
		return w.job.Extras.due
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

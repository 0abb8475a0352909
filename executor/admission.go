package executor

import (
	"context"

	"github.com/poolhouse/poolhouse/executor/internal/callstack"
	"github.com/poolhouse/poolhouse/executor/internal/queue"
)

// admission decides which submissions a pool accepts, and keeps those that wait for room.
type admission struct {
	pool    *Pool
	waiters waitingLine
}

// request is a job that asks to be admitted.
type request struct {
	job          job
	callerRuns   bool // its submitter will run it if there is no other way
	fromOwnTask  bool // its submitter is one of the pool's own tasks
	unlessPaused bool // it stays out of a paused pool

	runner *runner // set if it was admitted for its submitter to run
}

// way is one of the ways in which a request can get into a pool.
type way int

const (
	intoQueue way = iota
	intoUnpausedQueue
	ontoWorker
	ontoCaller
	ontoOwnTask // like ontoCaller, but also when the pool is full of retries
	ways
)

func (r *request) queueWay() way {
	if r.unlessPaused {
		return intoUnpausedQueue
	}
	return intoQueue
}

func (r *request) callerWay() way {
	if r.fromOwnTask {
		return ontoOwnTask
	}
	return ontoCaller
}

// admit finds room for r, or applies the policy.
func (a *admission) admit(ctx context.Context, r *request) error {
	p := a.pool
	// The rejection handler runs unlocked, so admission starts over when it returns.
	var chosen *Policy
	for {
		p.lock()
		if p.sched.dependsOnTimeLocked() {
			p.sched.advanceLocked() // or r might overtake a task whose alarm is late
		}
		tooLate := p.drain.limited && p.drain.comesTooLateLocked(r.job.Ticket)
		switch {
		case p.state != Running:
			return a.refuseAndUnlock(ctx, r, ErrShutdown, "")
		case tooLate && callstack.DropHandlers() > 0: // giving it up would call the handler again
			return a.refuseAndUnlock(ctx, r, ErrShutdown, tooLateForDrain)
		case a.placeLocked(r):
			p.scheduleAndUnlock()
			return nil
		case tooLate: // it is not worth a wait or an eviction
			return a.refuseAndUnlock(ctx, r, ErrShutdown, tooLateForDrain)
		case p.settings.QueueCapacity == 0 && p.isDelayedLocked(r.job.Ticket):
			return a.refuseAndUnlock(ctx, r, ErrRejected, "a delayed task waits in the queue, and queueCapacity is 0")
		case chosen != nil:
			return a.overflowAndUnlock(ctx, r, *chosen)
		case r.job.Ticket.joiner() != nil && r.job.Ticket.joiner().isBatch:
			return a.overflowAndUnlock(ctx, r, Block)
		case p.hooks.onRejection == nil:
			return a.overflowAndUnlock(ctx, r, p.settings.Policy)
		}
		full := p.refusalLocked(ErrRejected, a.whyFullLocked(r))
		p.scheduleAndUnlock()
		chosen = new(p.hooks.askPolicy(ctx, p.infoOf(&r.job), full))
	}
}

// placeLocked accepts r's job if there is a way in for it.
func (a *admission) placeLocked(r *request) bool {
	p := a.pool
	j, t := &r.job, r.job.Ticket
	mayStart := !p.isDelayedLocked(t) && (!t.hasKey() || p.queue.Holder(t.key) == nil)
	hasRoom := a.isOpenLocked(r.queueWay()) && !a.keyIsFullLocked(t)

	where := nowhere
	switch {
	case mayStart && hasRoom:
		where = p.whereToStartLocked(fromSubmitter)
	case mayStart && a.isOpenLocked(ontoWorker):
		where = p.whereToStartLocked(fromOverflow)
	case mayStart && r.callerRuns && a.isOpenLocked(r.callerWay()):
		where = onCaller
	case !hasRoom:
		return false
	}

	a.acceptLocked(j)
	if where == nowhere {
		p.enqueueLocked(j)
	} else if r.runner = p.startLocked(j, where); r.runner != nil {
		p.tally.ranOnSubmitter++
		r.runner.awaitedByOthers = t.joiner() != nil
	}
	return true
}

// isOpenLocked reports whether a job that is due and has no key could take that way.
func (a *admission) isOpenLocked(w way) bool {
	p := a.pool
	switch w {
	case intoQueue:
		return a.roomLocked() > 0
	case intoUnpausedQueue:
		return a.roomLocked() > 0 && !p.pace.paused
	case ontoWorker:
		return a.roomBesideRetriesLocked() > 0 && p.whereToStartLocked(fromOverflow) != nowhere
	case ontoCaller:
		return a.roomBesideRetriesLocked() > 0 && p.whereToStartLocked(fromItsCaller) != nowhere
	default:
		return p.whereToStartLocked(fromItsCaller) != nowhere
	}
}

// roomLocked returns how many more jobs the queue takes.
func (a *admission) roomLocked() int {
	p := a.pool
	if p.reporter.isSwampedLocked() {
		return 0
	}
	return min(p.settings.QueueCapacity-p.queue.Len(), a.roomBesideRetriesLocked())
}

// roomBesideRetriesLocked returns how many more jobs the whole pool takes. A retry
// is never refused and frees its worker, so without this limit a pool whose tasks
// all fail would take new ones for ever.
func (a *admission) roomBesideRetriesLocked() int {
	p := a.pool
	s := p.settings
	if p.queue.Count(queue.Retry) == 0 || s.Max > Unbounded-s.QueueCapacity {
		return Unbounded
	}
	return s.Max + s.QueueCapacity - p.queue.Len() - p.crew.busyWorkers()
}

func (a *admission) keyIsFullLocked(t *ticket) bool {
	p := a.pool
	share := p.settings.QueueCapacityPerKey
	return t.hasKey() && share > 0 && p.queue.QueuedWithKey(t.key) >= share
}

func (p *Pool) isDelayedLocked(t *ticket) bool {
	return t != nil && t.due != 0 && t.due > p.nowLocked()
}

// acceptLocked counts j and puts it in line for its key. The caller must then
// start, queue or abandon it.
func (a *admission) acceptLocked(j *job) {
	p := a.pool
	p.gate.accepted++
	if p.gate.timed {
		j.Since = p.nowLocked()
	}
	if t := j.Ticket; t != nil {
		if t.keyed {
			t.entryMade().Job.Ticket = t
			p.queue.ClaimKey(t.entry, t.key)
		}
		if t.promise != nil {
			t.promise.acceptedLocked()
		}
	}
	if p.drain.begun {
		p.drain.acceptedLocked()
	}
}

// enqueueLocked queues an accepted job, whatever the capacity.
func (p *Pool) enqueueLocked(j *job) {
	if p.gate.fifo && j.Ticket.plain() {
		p.gate.tail.Push(j)
		p.queue.CatchUp()
		return
	}
	t := j.Ticket
	if t == nil {
		p.queue.Push(&queue.Entry[ticket]{Job: *j})
		return
	}
	delayed := p.isDelayedLocked(t)
	if delayed && (p.drain.limited && t.due >= p.drain.horizon() || t.pastOwnHorizonLocked()) {
		p.drain.giveUpLocked(*j)
		return
	}
	e := t.entryMade()
	e.Job, e.Priority = *j, t.priority
	if t.stored() {
		e.Class = queue.Stored
	} else if t.attempt() > 1 {
		e.Class = queue.Retry
	}
	if t.promise != nil {
		t.promise.enteredQueueLocked()
	}
	if delayed {
		e.Job.Since = t.due
		p.queue.Delay(e)
	} else {
		p.queue.Push(e)
	}
}

package executor

import (
	"context"

	"github.com/poolhouse/poolhouse/executor/internal/list"
	"github.com/poolhouse/poolhouse/executor/internal/queue"
)

// promise is the part of a future that does not depend on its type: what it takes
// to cancel a task and to await its end.
type promise struct {
	ticket ticket
	pool   *Pool
	// ctx ends with the submitter's context, Cancel or ShutdownNow. If it ends
	// before the task starts, the task is dropped.
	ctx cancellation
	// awaitedBy lists the other pools whose tasks are thought to wait for this one.
	awaitedBy  *poolChain
	submission *submission

	// Guarded by the pool's locks.
	joiner *joiner
	links  *promiseLinks

	done latch
	// These are final once done is closed.
	err            error
	afterSubmitter bool // the submitter's context had ended by then
}

// promiseLinks is made when a promise that has a tie or a joiner is first queued.
type promiseLinks struct {
	tie             *tie
	inTie, inJoiner list.Link[promise]
}

// init ties the promise to the submitter's context. The owner may be nil.
func (m *promise) init(submitter context.Context, p *Pool, owner *joiner) {
	m.ticket.promise, m.pool, m.joiner = m, p, owner
	m.done.init()
	if m.ctx.tieTo(submitter); m.ctx.tied() || owner != nil {
		m.awaitedBy = enclosingTask(submitter).occupiedPools(p)
	}
}

func (m *promise) linksMade() *promiseLinks {
	if m.links == nil {
		m.links = new(promiseLinks)
	}
	return m.links
}

func (m *promise) mustNotStartLocked() bool {
	return m.ctx.ended() || m.joiner != nil && m.joiner.decided
}

// cancelledOnItsWay reports whether the runner must skip the task that it was given.
// The failure of another task of its group is no reason to: in a Map, the task may
// come before the failed one, and its result is still wanted.
func (m *promise) cancelledOnItsWay() bool {
	if !m.ctx.ended() {
		return false
	}
	m.pool.lock()
	defer m.pool.unlock()
	j := m.joiner
	siblingFailed := j != nil && j.decisive != nil && j.err != nil && !j.decisive.afterSubmitter
	return !siblingFailed || m.pool.state >= Stop
}

func (m *promise) acceptedLocked() {
	if m.joiner != nil {
		m.joiner.unfinished++
	}
	if m.submission != nil {
		m.submission.acceptedLocked()
	}
}

func (m *promise) enteredQueueLocked() {
	if m.ctx.tied() {
		m.pool.ties.addLocked(m)
	}
}

// offerToJoiner is called by the queue for each entry that becomes ready.
func offerToJoiner(e *queue.Entry[ticket]) {
	if m := e.Job.Ticket.promise; m != nil && m.joiner != nil {
		m.joiner.offerLocked(m)
	}
}

func (m *promise) leftQueueLocked() {
	if m.links == nil {
		return
	}
	if m.links.tie != nil {
		m.pool.ties.removeLocked(m)
	}
	if m.links.inJoiner.Listed() {
		m.joiner.ready.Remove(&m.links.inJoiner)
	}
}

func (m *promise) completeLocked(err error) {
	m.err, m.afterSubmitter = err, err != nil && m.ctx.submitterEnded()
	m.done.close()
	if m.joiner != nil {
		m.joiner.completedLocked(m)
	}
	if m.ticket.stored() {
		m.pool.tally.stored--
	}
}

// cancel races with the worker that takes the task from the queue. If the worker
// wins, it either skips the task or gives it a context that is being cancelled.
func (m *promise) cancel(cause error) {
	p := m.pool
	p.lock()
	m.ctx.mark(cause)
	if !m.ticket.entry.Queued() {
		p.unlock()
		m.ctx.deliver()
		return
	}
	a := p.abandonCancelledLocked(p.queue.Remove(m.ticket.entry))
	p.scheduleAndUnlock()
	p.reporter.report(a)
}

// join runs the task's attempts on the caller, unless a worker gets to them first,
// until the task or ctx ends.
func (m *promise) join(ctx context.Context) {
	p := m.pool
	p.lock()
	if m.joiner == nil && !m.done.isClosed() {
		m.joiner = &joiner{pool: p, unfinished: 1}
		if m.ticket.entry.Ready() {
			m.joiner.offerLocked(m)
		}
	}
	j := m.joiner
	p.unlock()
	if j != nil {
		j.await(ctx, wait{help: true, interruptible: true})
	}
}

package executor

import (
	"context"
	"sync/atomic"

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
	ctx        cancellation
	submission *submission
	joiner     atomic.Pointer[joiner] // set at most once, and by Join under the locks

	// Guarded by the pool's locks.
	inJoiner *list.Link[promise] // while it is in joiner.ready
	inTie    int32               // its index in its tie, while it is queued
	queued   bool

	// These are final once done is closed.
	afterSubmitter bool // the submitter's context had ended by then
	err            error
	done           latch
}

// init ties the promise to the submitter's context. The owner may be nil.
func (m *promise) init(submitter context.Context, p *Pool, owner *joiner) {
	m.ticket.promise, m.pool = m, p
	if owner != nil {
		m.joiner.Store(owner)
	}
	m.done.init()
	m.ctx.tieTo(submitter)
}

func (m *promise) mustNotStartLocked() bool {
	j := m.joiner.Load()
	return m.ctx.ended() || j != nil && j.decided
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
	j := m.joiner.Load()
	siblingFailed := j != nil && j.decisive != nil && j.err != nil && !j.decisive.afterSubmitter
	return !siblingFailed || m.pool.state >= Stop
}

func (m *promise) acceptedLocked() {
	if j := m.joiner.Load(); j != nil {
		j.unfinished++
	}
	if m.submission != nil {
		m.submission.acceptedLocked()
	}
}

func (m *promise) enteredQueueLocked() {
	m.queued = true
	if m.ctx.tied() {
		m.pool.ties.addLocked(m)
	}
	if j := m.joiner.Load(); j != nil {
		j.queued++
	}
}

// offerToJoiner is called by the queue for each entry that becomes ready.
func offerToJoiner(e *queue.Entry[ticket]) {
	if t := e.Job.Ticket; t.joiner() != nil {
		t.joiner().offerLocked(t.promise)
	}
}

func (m *promise) leftQueueLocked() {
	m.queued = false
	if m.ctx.tied() {
		m.pool.ties.removeLocked(m)
	}
	if j := m.joiner.Load(); j != nil {
		j.leftQueueLocked(m)
	}
}

func (m *promise) completeLocked(err error) {
	m.err, m.afterSubmitter = err, err != nil && m.ctx.submitterEnded()
	m.done.close()
	if j := m.joiner.Load(); j != nil {
		j.completedLocked(m)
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
	if !m.queued {
		p.unlock()
		m.ctx.deliver()
		return
	}
	a := p.reporter.abandonCancelledLocked(p.queue.Remove(m.ticket.entry))
	p.scheduleAndUnlock()
	p.reporter.report(a)
}

// join runs the task's attempts on the caller, unless a worker gets to them first,
// until the task or ctx ends. It returns an error only if that would deadlock.
func (m *promise) join(ctx context.Context) error {
	p := m.pool
	p.lock()
	j := m.joiner.Load()
	if j == nil && !m.done.isClosed() {
		j = &joiner{pool: p, unfinished: 1}
		m.joiner.Store(j)
		if m.queued {
			j.queued = 1
		}
		if m.ticket.entry.Ready() {
			j.offerLocked(m)
		}
	}
	p.unlock()
	if j == nil {
		return nil
	}
	return j.await(ctx, wait{help: true, interruptible: true})
}

package executor

import (
	"context"
	"sync/atomic"

	"github.com/poolhouse/poolhouse/executor/internal/callstack"
	"github.com/poolhouse/poolhouse/executor/internal/list"
	"github.com/poolhouse/poolhouse/executor/internal/queue"
)

// Future is the result of a task from [Submit]. It always completes: with what
// the task's last attempt returned, with a [*PanicError], or with [ErrDropped] if
// it never ran. It holds on to the submitter's context for as long as it is kept.
type Future[T any] struct {
	promise promise
	value   T
}

// Done returns a channel that closes when the future completes.
func (f *Future[T]) Done() <-chan struct{} { return f.promise.done.channel() }

// Get waits for the result. If ctx ends first, it returns ctx's error and the
// task carries on.
//
// A task may call Get. If every worker that could run the awaited task is waiting too,
// that runs on a goroutine of its own, in the place of the caller's worker. If its [Key]
// could never come free, as when the caller holds it, and ctx has no deadline, Get
// returns [ErrRejected] and the task stays queued.
func (f *Future[T]) Get(ctx context.Context) (T, error) {
	if err := f.promise.await(ctx); err != nil {
		var none T
		return none, err
	}
	return f.value, f.promise.err
}

// Join is [Future.Get], except that a task still in the queue is taken out and
// run on the caller, which ctx does not interrupt. The same goes for each retry. Join
// never starts an attempt before it is due, out of its [Key]'s turn, or against a
// pause or the rate limit.
func (f *Future[T]) Join(ctx context.Context) (T, error) {
	if ctx != nil && !f.promise.done.isClosed() {
		if err := f.promise.join(ctx, wait{help: true, interruptible: true}); err != nil {
			var none T
			return none, err
		}
	}
	return f.Get(ctx)
}

// Cancel drops the task if it is queued, which frees its room at once and fails
// the future with [ErrDropped]. A task that waits for a retry fails with its last
// error instead. If the task is running, Cancel cancels its context, and whatever
// it returns stands. A task on its way to a worker is dropped when it gets there.
func (f *Future[T]) Cancel() { f.promise.cancel(context.Canceled) }

// promise is the part of a future that does not depend on its type: what it takes
// to cancel a task and to await its end.
type promise struct {
	extras extras
	pool   *Pool
	// ctx ends with the submitter's context, Cancel or ShutdownNow. If it ends
	// before the task starts, the task is dropped.
	ctx        cancellation
	submission *submission
	joinSet    atomic.Pointer[joinSet] // set at most once, and by Join under the locks

	// Guarded by the pool's locks.
	inJoinSet *list.Link[promise] // while it is in joinSet.ready
	inWatch   int32               // its index in its contextWatch, while it is queued

	// These are final once done is closed.
	afterSubmitter bool // the submitter's context had ended by then
	err            error
	done           signal
	// brief closes with done, or as soon as the task is queued or has run for a while.
	// Until then Get need not find out who is waiting, which would double a round trip.
	brief latch
}

// init ties the promise to the submitter's context. The owner may be nil.
func (m *promise) init(submitter context.Context, p *Pool, owner *joinSet) {
	m.extras.promise, m.pool = m, p
	if owner != nil {
		m.joinSet.Store(owner)
	}
	m.brief.init()
	m.ctx.tieTo(submitter)
}

func (m *promise) mustNotStartLocked() bool {
	set := m.joinSet.Load()
	return m.ctx.ended() || set != nil && set.decided
}

// cancelledOnItsWay reports whether the runner must skip the task that it was given.
// The failure of another task of its group is no reason to: in a Map, the task may
// come before the failed one, and its result is still wanted.
func (m *promise) cancelledOnItsWay() bool {
	if m.ctx.catchUp(); !m.ctx.ended() {
		return false
	}
	m.pool.lock()
	defer m.pool.unlock()
	set := m.joinSet.Load()
	siblingFailed := set != nil && set.decisive != nil && set.err != nil && !set.decisive.afterSubmitter
	return !siblingFailed || m.pool.state >= Stop
}

func (m *promise) acceptedLocked() {
	if set := m.joinSet.Load(); set != nil {
		set.unfinished++
	}
	if m.submission != nil {
		m.submission.acceptedLocked()
	}
}

func (m *promise) enteredQueueLocked() {
	m.brief.close()
	if m.ctx.tied() {
		m.pool.watches.addLocked(m)
	}
	if set := m.joinSet.Load(); set != nil {
		set.queued++
	}
}

// tellJoinSet is called by the queue for each promise that becomes ready, or stops being so.
func tellJoinSet(e *queue.Entry[extras], ready bool) {
	switch x := e.Job.Extras; {
	case x.joinSet() == nil:
	case ready:
		x.joinSet().offerLocked(x.promise)
	case x.promise.inJoinSet != nil:
		x.joinSet().ready.Remove(x.promise.inJoinSet)
		x.promise.inJoinSet = nil
	}
}

// leftQueueLocked is called by the queue for each promise that leaves it.
func leftQueueLocked(e *queue.Entry[extras]) {
	m := e.Job.Extras.promise
	if m.ctx.tied() {
		m.pool.watches.removeLocked(m)
	}
	if set := m.joinSet.Load(); set != nil {
		set.leftQueueLocked()
	}
}

func (m *promise) completeLocked(err error) {
	m.err, m.afterSubmitter = err, err != nil && m.ctx.submitterEnded()
	m.done.close()
	m.brief.close()
	if set := m.joinSet.Load(); set != nil {
		set.completedLocked(m)
	}
	if m.extras.stored() {
		m.pool.counters.stored--
	}
}

// cancel races with the worker that takes the task from the queue. If the worker
// wins, it either skips the task or gives it a context that is being cancelled.
func (m *promise) cancel(cause error) {
	p := m.pool
	p.lock()
	m.ctx.mark(cause)
	if !m.extras.entry.Queued() {
		p.unlock()
		m.ctx.deliver()
		return
	}
	a := p.reporter.abandonCancelledLocked(p.queue.Remove(m.extras.entry))
	p.scheduleAndUnlock()
	p.reporter.report(a)
}

// await returns nil once the task has ended, even if ctx has too.
func (m *promise) await(ctx context.Context) error {
	if ctx == nil {
		return errNilContext
	}
	if !m.done.isClosed() && enclosingTask(ctx) == nil {
		if err := m.brief.wait(ctx); err != nil && !m.done.isClosed() {
			return err
		}
	}
	if m.done.isClosed() {
		return nil
	}
	if callstack.Tasks() > 0 {
		if err := m.join(ctx, wait{interruptible: true, aside: true}); err != nil {
			return err
		}
	}
	return awaitClosed(ctx, m.done.channel())
}

// join waits as w says, until the task or ctx ends. It returns an error only if that
// would deadlock.
func (m *promise) join(ctx context.Context, w wait) error {
	p := m.pool
	p.lock()
	set := m.joinSet.Load()
	if set == nil && !m.done.isClosed() {
		set = &joinSet{pool: p, unfinished: 1}
		m.joinSet.Store(set)
		if m.extras.entry.Queued() {
			set.queued = 1
		}
		if m.extras.entry.Ready() {
			set.offerLocked(m)
		}
		if r := m.extras.runner; r != nil {
			set.running.PushBack(&r.inJoinSet, r)
		}
	}
	p.unlock()
	if set == nil {
		return nil
	}
	return set.await(ctx, w)
}

package executor

import (
	"context"

	"github.com/poolhouse/poolhouse/internal/inspect"
)

// Future is the result of a task from [Submit]. It always completes: with what
// the task returned, with a [*PanicError], or with [ErrDropped] if it never ran.
// It holds on to the submitter's context values for as long as it is kept.
type Future[T any] struct {
	promise promise
	value   T
}

// Done returns a channel that closes when the future completes.
func (f *Future[T]) Done() <-chan struct{} { return f.promise.done.channel() }

// Get waits for the result. If ctx ends first, it returns ctx's error and the
// task carries on.
func (f *Future[T]) Get(ctx context.Context) (T, error) {
	if err := f.promise.done.wait(ctx); err != nil {
		var none T
		return none, err
	}
	return f.value, f.promise.err
}

// Join is [Future.Get], except that a task still in the queue is taken out and
// run on the caller, which ctx does not interrupt. So a task can wait for others
// of its own pool without deadlocking it.
//
// A task with a [Key] is taken only in its turn. Join those in the order
// submitted, and never from the task that holds their key.
func (f *Future[T]) Join(ctx context.Context) (T, error) {
	if ctx != nil {
		f.promise.runIfQueued(ctx)
	}
	return f.Get(ctx)
}

// Cancel drops the task if it is queued, which frees its room at once and fails
// the future with [ErrDropped]. If the task is running, Cancel cancels its
// context, and whatever it returns stands. A task on its way to a worker is
// dropped when it gets there.
func (f *Future[T]) Cancel() {
	f.promise.dropIfQueued() // first, or the watcher of a tied context might do it later
	f.promise.ctx.cancel(nil)
}

// promise is the part of a future that does not depend on its type.
type promise struct {
	ticket ticket
	pool   *Pool
	// ctx ends with the submitter's context, Cancel or ShutdownNow. If it ends
	// before the task starts, the task is dropped.
	ctx     cancellation
	tied    bool       // whether the submitter's context can end
	taskCtx ownContext // here to save an allocation
	done    latch
	err     error // final once done is closed
}

func (m *promise) init(submitter context.Context, p *Pool) {
	m.ticket.promise, m.pool, m.tied = m, p, submitter.Done() != nil
	m.done.init()
	if m.tied {
		m.ctx.deriveFrom(submitter)
	}
}

func (m *promise) complete(err error) {
	m.err = err
	m.done.close()
}

func (m *promise) watchSubmitterLocked() {
	if m.tied {
		m.ticket.unwatch = context.AfterFunc(m.ctx.get().Context, m.dropIfQueued)
	}
}

// dropIfQueued races with the worker that pops the task. If the worker wins,
// the end of ctx either has it drop the task or reaches the running task.
func (m *promise) dropIfQueued() {
	p := m.pool
	p.lock()
	if !m.ticket.queued() {
		p.unlock()
		return
	}
	dropped := p.dropLocked(p.queue.remove(&m.ticket), inspect.Cancelled)
	p.unlock()
	p.reportDrops(dropped)
}

func (m *promise) runIfQueued(ctx context.Context) {
	p, t := m.pool, &m.ticket
	for ctx.Err() == nil {
		p.lock()
		p.reportDropsAside(p.expireLocked())
		var r *runner
		var turn chan struct{}
		switch {
		case !t.queued():
		case t.hasTurn():
			r = p.enlistCallerLocked(p.queue.remove(t))
		default:
			if t.turn == nil {
				t.turn = make(chan struct{})
			}
			turn = t.turn
		}
		p.unlock()

		if r != nil {
			p.runOnCaller(ctx, r)
		}
		if turn == nil {
			return
		}
		select {
		case <-turn:
		case <-m.done.channel():
		case <-ctx.Done():
		}
	}
}

package executor

import (
	"context"
	"errors"

	"github.com/poolhouse/poolhouse/internal/inspect"
)

// Future is the result of a task from [Submit]. It always completes: with what
// the task returned, with a [*PanicError], or with [ErrDropped] if it never ran.
type Future[T any] struct {
	promise promise
	value   T
}

// Done returns a channel that closes when the future completes.
func (f *Future[T]) Done() <-chan struct{} { return f.promise.done }

// Get waits for the result. If ctx ends first, it returns ctx's error and the
// task carries on.
func (f *Future[T]) Get(ctx context.Context) (T, error) {
	if err := await(ctx, f.promise.done); err != nil {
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

// Cancel drops the task if it has not started, which frees its room at once and
// fails the future with [ErrDropped]. If the task is running, Cancel cancels its
// context, and whatever it returns stands.
func (f *Future[T]) Cancel() {
	f.promise.cancel(nil)
	f.promise.dropIfQueued()
}

// promise is the part of a future that does not depend on its type.
type promise struct {
	ticket ticket
	pool   *Pool
	// ctx ends with the submitter's context, Cancel, ShutdownNow or the task.
	// If it ends before the task starts, the task is dropped.
	ctx    context.Context
	cancel context.CancelCauseFunc
	tied   bool // whether the submitter's context can end
	done   chan struct{}
	err    error // final once done is closed

	// Guarded by Pool.mu.
	unwatch func() bool
	turn    chan struct{} // made when Join has to wait for the key
}

func (m *promise) init(submitter context.Context, p *Pool) {
	m.ticket.promise, m.pool, m.done = m, p, make(chan struct{})
	m.ctx, m.cancel = context.WithCancelCause(submitter)
	m.tied = submitter.Done() != nil
}

func (m *promise) complete(err error) {
	m.err = err
	close(m.done)
}

func (m *promise) watchSubmitterLocked() {
	if m.tied {
		m.unwatch = context.AfterFunc(m.ctx, m.dropIfQueued)
	}
}

func (m *promise) unwatchSubmitter() {
	if m.unwatch != nil {
		m.unwatch()
		m.unwatch = nil
	}
}

func (m *promise) announceTurn() {
	if m.turn != nil {
		close(m.turn)
	}
}

// dropIfQueued races with the worker that pops the task. If the worker wins, it
// finds ctx ended and drops the task itself.
func (m *promise) dropIfQueued() {
	p := m.pool
	p.lock()
	if !m.ticket.inQueue.Listed() {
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
		case !t.inQueue.Listed():
		case t.hasTurn():
			r = p.enlistCallerLocked(p.queue.remove(t))
		default:
			if m.turn == nil {
				m.turn = make(chan struct{})
			}
			turn = m.turn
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
		case <-m.done:
		case <-ctx.Done():
		}
	}
}

// await waits for done to close. That wins if ctx has ended too.
func await(ctx context.Context, done <-chan struct{}) error {
	if ctx == nil {
		return errors.New("executor: the context is nil")
	}
	ended := ctx.Done()
	if ended == nil {
		<-done
		return nil
	}
	select {
	case <-done:
	case <-ended:
	}
	select {
	case <-done:
		return nil
	default:
		return ctx.Err()
	}
}

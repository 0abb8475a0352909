package executor

import (
	"context"
	"time"

	"github.com/poolhouse/poolhouse/internal/inspect"
)

// submission is a task from the scheduler or the durable store, which must hear how
// it ends. It implements inspect.Handle, where its methods are documented.
type submission struct {
	promise  promise
	stored   bool
	stopping <-chan struct{}
	ended    func(inspect.Outcome)

	// Guarded by the pool's locks.
	accepted bool
	waiter   *waiter
	horizon  instant // set by GiveUpAfter; 0 for none
}

func (p poolInside) Submit(ctx context.Context, given inspect.Submission) (inspect.Handle, error) {
	if ctx == nil || given.Task == nil {
		return nil, p.nilArgument(ctx)
	}
	s := &submission{stored: given.Admission == inspect.Stored, stopping: given.Stopping, ended: given.Ended}
	s.promise.init(context.Background(), p.Pool, nil)
	s.promise.submission = s
	x := &s.promise.extras
	switch {
	case given.Due.IsZero():
	case s.stored:
		x.due = p.now() - instant(max(time.Since(given.Due), 0))
	default:
		x.due = p.dueAfter(time.Until(given.Due))
	}
	if s.stored && given.Attempt > 1 {
		x.retriesMade().failed = given.Attempt - 1
	}

	r := &request{job: job{Task: given.Task, Name: given.Name, Extras: x}}
	err := p.prepare(ctx, &r.job, nil)
	switch {
	case err != nil:
	case given.Admission == inspect.ByPolicy:
		err = p.admission.admit(ctx, r)
	default:
		err = s.admitWithoutWaiting(ctx, r)
	}
	if err != nil {
		return nil, err
	}
	return s, nil
}

func (s *submission) admitWithoutWaiting(ctx context.Context, r *request) error {
	p := s.promise.pool
	p.lock()
	switch {
	case p.state != Running:
		return p.admission.refuseAndUnlock(ctx, r, ErrShutdown, "")
	case s.stored:
		p.admission.acceptLocked(&r.job)
		p.enqueueLocked(&r.job)
	default:
		r.unlessPaused = true
		s.waiter = &waiter{request: *r, pool: p}
		p.admission.waiters.add(s.waiter, !p.isDelayedLocked(r.job.Extras))
	}
	p.scheduleAndUnlock()
	return nil
}

func (s *submission) acceptedLocked() {
	s.accepted, s.waiter = true, nil
	if s.stored {
		s.promise.pool.counters.stored++
	}
}

// attemptEnded passes on the outcome of an attempt, unless the pool will retry it.
func (s *submission) attemptEnded(r *runner) {
	switch {
	case r.err == nil:
		s.end(inspect.Outcome{Kind: inspect.Succeeded})
	case r.outcome == handedBack:
		s.end(inspect.Outcome{Kind: inspect.HandedBack, Err: r.err})
	case r.outcome != toBeRetried:
		s.end(inspect.Outcome{Kind: inspect.Failed, Err: r.err})
	case s.stored:
		s.end(inspect.Outcome{Kind: inspect.RetryLater, Err: r.err, RetryIn: r.retryIn})
	}
}

func (s *submission) end(outcome inspect.Outcome) {
	if s.ended != nil {
		s.ended(outcome)
	}
}

func (s *submission) Accepted() bool {
	s.promise.pool.lock()
	defer s.promise.pool.unlock()
	return s.accepted
}

func (s *submission) Withdraw() bool {
	p, entry := s.promise.pool, &s.promise.extras.entry
	p.lock()
	var a abandoned
	switch w := s.waiter; {
	case w != nil && w.inAll.Listed():
		p.admission.waiters.remove(w)
		a = p.reporter.withdrawnLocked(w.job, context.Canceled)
	case s.stored && (*entry).Queued():
		a = p.reporter.abandonCancelledLocked(p.queue.Remove(*entry))
	default:
		p.unlock()
		return false
	}
	p.scheduleAndUnlock()
	p.reporter.report(a)
	return true
}

func (s *submission) Cancel(cause error) {
	if cause == nil {
		cause = context.Canceled
	}
	if !s.Withdraw() {
		s.promise.cancel(cause)
	}
}

func (s *submission) GiveUpAfter(deadline time.Time) {
	p, x := s.promise.pool, &s.promise.extras
	p.lock()
	defer p.scheduleAndUnlock()
	s.horizon = p.instantOf(deadline)
	if x.entry.Queued() && p.isDelayedLocked(x) && x.pastOwnHorizonLocked() {
		p.drain.giveUpLocked(p.queue.Remove(x.entry))
	}
}

// pastOwnHorizonLocked reports whether the task is due after its submitter will have stopped it.
func (x *extras) pastOwnHorizonLocked() bool {
	s := x.submission()
	return s != nil && s.horizon != 0 && x.due >= s.horizon
}

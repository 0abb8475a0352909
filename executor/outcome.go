package executor

import (
	"context"
	"errors"

	"github.com/poolhouse/poolhouse/internal/inspect"
)

// outcome is how an attempt ended.
type outcome uint8

const (
	returned    outcome = iota // with or without an error, and for the last time
	panicked                   // and so failed
	exited                     // by runtime.Goexit, and so failed
	toBeRetried                // by the pool or, for a stored task, by the store
	handedBack                 // a stored task that was stopped under way
	skipped                    // it was cancelled on its way to the runner
)

// judge decides whether the attempt that had ctx was the last, and tells those who
// must hear of it. It runs unlocked, since an error's methods are the user's code.
func (r *runner) judge(ctx *taskContext) {
	p, t := r.pool, r.job.Ticket
	if r.outcome == returned && r.err != nil {
		// A nil pointer returned as an error panics in its Unwrap. It fails the task.
		_ = try(func() { r.outcome = r.outcomeOfError(ctx) })
	}
	if t != nil && t.promise != nil && (r.outcome != toBeRetried || t.stored()) {
		defer t.promise.ctx.release()
	}
	if s := t.submission(); s != nil {
		defer s.attemptEnded(r) // also if a handler calls runtime.Goexit
	}
	if r.err == nil || r.outcome == handedBack {
		return
	}
	if p.tally.watched.Load() {
		_, timedOut := context.Cause(ctx).(*taskTimeoutError) //nolint:errorlint // only the pool's own cause counts
		p.tally.noteFailure(r.job.Name, r.err, r.outcome == toBeRetried, timedOut)
	}
	// An error is for whoever awaits the task, but a crash is for everyone.
	if r.outcome != toBeRetried && (!t.awaited() || r.outcome != returned) {
		p.hooks.reportFailure(handlerContext(&r.info, &r.job), p.infoOf(&r.job), r.err, context.Cause(ctx))
	}
}

func (r *runner) outcomeOfError(ctx *taskContext) outcome {
	t, retry := r.job.Ticket, r.settings.Retry
	cancelled := r.pool.life.ctx.Err() != nil || t != nil && t.promise != nil && t.promise.ctx.ended()
	if t.stored() && (cancelled || isClosed(ctx.stopping()) && errors.Is(r.err, ErrShutdown)) {
		return handedBack
	}
	if t != nil && t.retries != nil && t.retries.own != nil {
		retry = t.retries.own.over(retry)
	}
	if wait, again := retry.next(t.attempt(), r.err); again && !cancelled {
		r.retryIn = wait
		return toBeRetried
	}
	return returned
}

// finishLocked counts the runner's attempt, and ends its job or queues it again.
// A future completes under the locks. So whoever it wakes finds the room free, and
// whoever finds the pool idle finds the future complete.
func (r *runner) finishLocked() {
	p, j := r.pool, &r.job
	if j.Ticket.hasKey() {
		j.Ticket.runner = nil
	}
	if r.outcome == skipped {
		p.reporter.addLocked(p.reporter.abandonCancelledLocked(*j))
		*j = job{}
		return
	}
	p.tally.attemptEnded(r, p.tally.nowIfWatchedLocked())
	if r.outcome == toBeRetried && !j.Ticket.stored() {
		r.retryLocked()
		*j, r.err = job{}, nil
		return
	}
	if j.Ticket != nil {
		p.concludeLocked(j.Ticket, r.err)
	}
	r.forgetJob()
}

// forgetJob lets go of a job that has ended.
func (r *runner) forgetJob() {
	if t := r.job.Ticket; t != nil {
		t.undecorated = nil // a future or a context may keep the ticket for long
	}
	r.job, r.err = job{}, nil
}

// retryLocked queues the runner's job for its next attempt. A stop or a cancellation
// that came since judge looked wins, and the retry is given up.
func (r *runner) retryLocked() {
	p, j := r.pool, &r.job
	t := ticketOf(j)
	t.retriesMade().failed++
	t.retries.lastErr = r.err
	t.due = p.nowLocked().Add(r.retryIn)
	j.Since = t.due
	switch {
	case p.state >= Stop:
		p.reporter.addLocked(p.reporter.abandonLocked(*j, inspect.Shutdown))
	case t.promise != nil && t.promise.mustNotStartLocked():
		p.reporter.addLocked(p.reporter.abandonCancelledLocked(*j))
	default:
		p.enqueueLocked(j)
	}
}

// concludeLocked is the end of every accepted job that has a ticket, run or not.
func (p *Pool) concludeLocked(t *ticket, err error) {
	if t.keyed {
		p.queue.ReleaseKey(t.entry)
	}
	p.stoppedWaitingLocked(t)
	if t.promise != nil {
		t.promise.completeLocked(err)
	}
}

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

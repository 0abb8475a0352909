package executor

import (
	"context"

	"github.com/poolhouse/poolhouse/internal/inspect"
)

// abandoned is a job that the pool has let go of without running it to its end.
// The pool is not idle until it has been reported.
type abandoned struct {
	job job
	// kind is Dropped for a task that never ran and Failed for a retry. It is
	// HandedBack or Withdrawn for one that goes back to whoever submitted it.
	kind   inspect.OutcomeKind
	err    error
	reason inspect.DropReason
}

// abandonLocked gives up an accepted job that is not in the queue. The caller must
// pass the result to the reporter.
func (r *reporter) abandonLocked(j job, reason inspect.DropReason) abandoned {
	return r.abandonForLocked(j, r.causeLocked(reason))
}

func (r *reporter) abandonCancelledLocked(j job) abandoned {
	why := r.causeLocked(inspect.Cancelled)
	j.Ticket.promise.ctx.explain(why)
	return r.abandonForLocked(j, why)
}

func (r *reporter) causeLocked(reason inspect.DropReason) *abandonError {
	p := r.pool
	why := &abandonError{pool: p.name, reason: reason, queueTimeout: p.settings.QueueTimeout, load: p.loadLocked()}
	switch reason {
	case inspect.QueueTimeout:
		why.cause = context.DeadlineExceeded
	case inspect.Shutdown:
		why.cause = ErrShutdown
	}
	return why
}

func (r *reporter) abandonForLocked(j job, why *abandonError) abandoned {
	p := r.pool
	a, t := abandoned{job: j, err: why, reason: why.reason}, j.Ticket
	switch {
	case t.stored():
		a.kind = inspect.HandedBack
		p.tally.handedBack++
		r.returning++
	case t.attempt() > 1:
		why.attempts = t.retries.failed
		a.kind, a.err = inspect.Failed, &givenUpError{t.retries.lastErr, why}
		p.tally.retryGivenUp(j.Name)
	default:
		a.kind = inspect.Dropped
		p.tally.dropped[why.reason]++
	}
	r.unreported++
	if t != nil {
		t.undecorated = nil
		p.concludeLocked(t, a.err)
	}
	return a
}

// withdrawnLocked is abandonLocked for a job that waited without a goroutine, and
// was never accepted.
func (r *reporter) withdrawnLocked(j job, err error) abandoned {
	r.unreported++
	r.returning++
	return abandoned{job: j, kind: inspect.Withdrawn, err: err}
}

package executor

import (
	"context"
	"time"

	"github.com/poolhouse/poolhouse/executor/internal/callstack"
	"github.com/poolhouse/poolhouse/internal/inside"
	"github.com/poolhouse/poolhouse/internal/inspect"
)

// abandoned is a job that the pool has let go of without running it to its end.
// The pool is not idle until it has been reported.
type abandoned struct {
	job job
	// kind is Dropped for a task that never ran and Failed for a retry. It is
	// HandedBack or Withdrawn for one that goes back to whoever submitted it.
	kind   inside.OutcomeKind
	err    error
	why    *abandonError // nil if it was withdrawn before it was accepted
	waited time.Duration
}

// abandonLocked gives up an accepted job that is not in the queue. The caller must
// pass the result to the reporter.
func (r *reporter) abandonLocked(j job, reason inspect.DropReason) abandoned {
	return r.abandonForLocked(j, r.causeLocked(reason))
}

func (r *reporter) abandonCancelledLocked(j job) abandoned {
	why := r.causeLocked(inspect.Cancelled)
	j.Extras.promise.ctx.explain(why)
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
	a, x := abandoned{job: j, err: why, why: why, waited: waitOf(&j, p.counters.nowIfTimedLocked())}, j.Extras
	switch {
	case x.stored():
		a.kind = inside.HandedBack
		p.counters.handedBack++
		r.returning++
	case x.hasRun():
		why.attempt = x.attempt()
		a.kind, a.err = inside.Failed, &givenUpError{x.retries.lastErr, why}
		p.counters.retryGivenUp(j.Name, why.reason)
	default:
		a.kind = inside.Dropped
		p.counters.dropped[why.reason]++
	}
	r.unreported++
	if x != nil {
		x.undecorated = nil
		p.concludeLocked(x, a.err)
	}
	return a
}

// withdrawnLocked is abandonLocked for a job that waited without a goroutine, and
// was never accepted.
func (r *reporter) withdrawnLocked(j job, err error) abandoned {
	r.unreported++
	r.returning++
	return abandoned{job: j, kind: inside.Withdrawn, err: err}
}

// mostReporters lets a few slow handlers run side by side, while a million drops
// do not become a million goroutines.
const mostReporters = 8

// reporter abandons jobs, and tells the log and the handlers of them. A goroutine that
// asked for the loss, such as a submitter under Discard, reports it itself. Workers and
// timers cannot wait for handlers, so they leave theirs to the reporter's goroutines.
type reporter struct {
	pool       *Pool
	unreported int
	returning  int // those of them that go back to their submitters, and so are no loss
	pending    []abandoned
	goroutines int
}

// isSwampedLocked reports whether the handlers are so far behind that the queue should
// take no more. The jobs that wait for them would otherwise fill the memory.
func (r *reporter) isSwampedLocked() bool {
	const alwaysTolerated = 10_000
	return r.unreported > alwaysTolerated && r.unreported > r.pool.settings.QueueCapacity
}

// addLocked has the jobs reported on another goroutine, in their order.
func (r *reporter) addLocked(jobs ...abandoned) {
	if len(jobs) > 0 && len(r.pending) == 0 && r.goroutines < mostReporters {
		r.goroutines++
		go r.reportPending()
	}
	r.pending = append(r.pending, jobs...)
}

func (r *reporter) reportPending() {
	finished := false
	defer func() {
		if !finished { // a handler called runtime.Goexit
			go r.reportPending()
		}
	}()
	for !finished {
		r.pool.lock()
		jobs := r.pending
		r.pending = nil
		if finished = len(jobs) == 0; finished {
			r.goroutines--
		}
		r.pool.unlock()
		r.report(jobs...)
	}
}

// reportNow calls abandonLocked under the locks, and reports its jobs on this
// goroutine. It returns whether there were any.
func (p *Pool) reportNow(abandonLocked func() []abandoned) bool {
	p.lock()
	jobs := abandonLocked()
	p.scheduleAndUnlock()
	p.reporter.report(jobs...)
	return len(jobs) > 0
}

// report calls the handlers on this goroutine.
func (r *reporter) report(jobs ...abandoned) {
	for i := range jobs {
		r.reportFirst(jobs[i:])
	}
}

func (r *reporter) reportFirst(jobs []abandoned) {
	survived := false
	defer func() {
		r.pool.lock()
		if kind := jobs[0].kind; kind == inside.HandedBack || kind == inside.Withdrawn {
			r.returning--
		}
		if r.unreported--; r.unreported == 0 {
			r.pool.drain.signal() // a drain waits longer for handlers than for cancelled tasks
		}
		if !survived { // a handler called runtime.Goexit, which must not skip the rest
			r.addLocked(jobs[1:]...)
		}
		r.pool.scheduleAndUnlock()
	}()
	a := jobs[0]
	callstack.MarkDropHandler(func() { r.tell(a) })
	survived = true
}

func (r *reporter) tell(a abandoned) {
	p, x := r.pool, a.job.Extras
	if x != nil && x.promise != nil {
		x.promise.ctx.release()
	}
	if s := x.submission(); s != nil {
		defer s.end(inside.Outcome{Kind: a.kind, Err: a.err})
	}
	handlerContext := func() *taskContext {
		return handlerContext(&runnerInfo{pool: p, labels: context.Background()}, &a.job)
	}
	if a.waited > 0 && a.why.reason == inspect.Cancelled {
		p.counters.noteIfLate(a.why, a.waited)
	}
	switch a.kind {
	case inside.Dropped:
		p.log.drop(a.job.Values, a.why.reason, a.err)
		for _, handle := range p.hooks.onDrop {
			ctx := handlerContext()
			p.hooks.survive(ctx, "drop handler", func() { handle(ctx, p.infoOf(&a.job), a.err) })
		}
	case inside.Failed:
		if p.counters.timed.Load() {
			p.counters.noteFailure(a.job.Name, a.err, false, 0)
		}
		if a.why.reason == inspect.QueueTimeout && p.isOvertaken(x) { // the drain counts the retries that it gives up itself
			p.noteOvertakenFailure(a.job.Name, "no worker", a.err)
		}
		if !x.awaited() {
			ctx := handlerContext()
			if !x.retries.snoozed() {
				ctx.number-- // the attempt that was given up never began
			}
			p.hooks.reportFailure(ctx, p.infoOf(&a.job), a.err, nil)
		}
	}
}

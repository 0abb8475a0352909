package executor

import (
	"context"
	"errors"
	"math"
	"runtime/debug"
	"runtime/pprof"
	"sync/atomic"
	"time"

	"github.com/poolhouse/poolhouse/executor/internal/callstack"
	"github.com/poolhouse/poolhouse/executor/internal/list"
	"github.com/poolhouse/poolhouse/internal/chans"
	"github.com/poolhouse/poolhouse/internal/inside"
	"github.com/poolhouse/poolhouse/internal/inspect"
	"github.com/poolhouse/poolhouse/internal/pertask"
)

// runner is a goroutine while it runs the pool's tasks: a worker, or a caller.
type runner struct {
	pool      *Pool
	worker    string        // empty on a caller
	goroutine atomic.Uint64 // 0 on a caller that nobody needs to recognise

	// Written under Pool.mu. The runner reads job and settings without it, since
	// they change only between its jobs.
	job       job
	settings  *Settings
	startedAt instant
	stuck     stuckState
	inCallers list.Link[runner]
	inJoinSet list.Link[runner]
	stray     bool // see workerSet.strays
	// predatesStop is true for an attempt that was running when the first stop hook began to wait.
	predatesStop bool
	// awaitedByOthers is true on a caller that is not the only one to wait for the task.
	awaitedByOthers bool

	// The runner's own.
	info    runnerInfo
	shared  attemptContext // serves every job that needs nothing of its own
	latest  *taskContext   // serves a run of jobs from one submitter, which saves a fan-out a third of its time
	outcome outcome
	err     error
	retryIn time.Duration
	signs   signs   // of err, if there is one
	control control // written under Pool.mu, between the runner's jobs
}

func (r *runner) setInfo(info runnerInfo) {
	r.info = info
	r.shared.set(r.pool.life.ctx, &r.info, &job{})
}

// begin follows the setting of r.job, for a holder of Pool.mu. The time is 0
// unless the pool is timed.
func (r *runner) begin(now instant) {
	r.settings, r.startedAt, r.stuck, r.predatesStop = r.pool.settings, now, notStuck, false
	if now != 0 && r.job.Since != 0 {
		r.pool.counters.waited.Add(max(0, now.Sub(r.job.Since)))
	}
}

var errGoexit = errors.New("the task called runtime.Goexit")

// run makes one attempt, and decides and reports its outcome. The task counts as
// active until the handlers return, so a drain waits for them too.
func (r *runner) run() {
	cancellation := r.pool.life.ctx
	if x := r.job.Extras; x != nil && x.promise != nil {
		if x.promise.cancelledOnItsWay() {
			r.outcome = skipped
			return
		}
		cancellation = &x.promise.ctx
	}
	timeout := r.settings.TaskTimeout
	if r.settings.ownOfTasks != (ownOfTasks{}) {
		timeout = r.own().Timeout.Or(timeout)
	}
	if timeout > 0 {
		base, cancel := context.WithCancelCause(cancellation)
		timed, stopTimer := context.WithTimeoutCause(base, timeout, &taskTimeoutError{r.pool.name, timeout})
		defer stopTimer()
		defer cancel(errReturned)
		cancellation = timed
	}
	ctx := r.taskContext(cancellation, timeout > 0)

	r.outcome = exited
	defer func() {
		if r.outcome == exited {
			r.err = errGoexit
			if value := recover(); value != nil {
				r.outcome, r.err = panicked, &PanicError{Value: value, Stack: debug.Stack()}
			}
		}
		if r.err != nil || r.job.Extras != nil || timeout > 0 {
			r.judge(ctx)
		}
	}()
	r.err = r.job.Task(ctx)
	r.outcome = returned
}

// own returns what the configuration sets for tasks with the job's name.
func (r *runner) own() pertask.Own {
	own, _ := pertask.Of(r.settings).Find(r.job.Name)
	return own
}

// taskContext returns the job's context, allocating as little as it can.
func (r *runner) taskContext(cancellation context.Context, hasTimeout bool) *taskContext {
	switch j := &r.job; {
	case j.Extras != nil || hasTimeout:
		return new(attemptContext).set(cancellation, &r.info, j)
	case j.Values != nil:
		if r.latest == nil || !identical(r.latest.values, j.Values) {
			r.latest = &taskContext{&r.shared.attempt, j.Values}
		}
		return r.latest
	default:
		return &r.shared.ctx
	}
}

// runOnCaller runs the job of a runner from startLocked on this goroutine. It does
// nothing if r is nil.
func (r *runner) runOnCaller(ctx context.Context) {
	if r == nil {
		return
	}
	p := r.pool
	defer func() { // also on runtime.Goexit, which ends the caller
		p.lock()
		if p.workers.callers.Remove(&r.inCallers); r.stray {
			p.workers.strays--
		}
		r.finishLocked()
		p.scheduleAndUnlock()
	}()
	if p.counters.timed.Load() || r.job.Extras.hasKey() || r.awaitedByOthers || r.control.ofBreaker.IsTrial() { // for its stack, or to see it wait
		r.goroutine.Store(inspect.Goroutine())
	}
	r.setInfo(runnerInfo{pool: p, worker: WorkerName(ctx), labels: onlyLabelsOf(ctx), outer: enclosingTask(ctx)})
	callstack.MarkTask(r.run)
}

func onlyLabelsOf(ctx context.Context) context.Context {
	var labels []string
	pprof.ForLabels(ctx, func(key, value string) bool {
		labels = append(labels, key, value)
		return true
	})
	return pprof.WithLabels(context.Background(), pprof.Labels(labels...))
}

// outcome is how an attempt ended.
type outcome uint8

const (
	returned    outcome = iota // with or without an error, and for the last time
	panicked                   // and so failed
	exited                     // by runtime.Goexit, and so failed
	toBeRetried                // by the pool or, for a stored task, by the store
	snoozed                    // it runs again in the same way, as the same attempt
	handedBack                 // a stored task that was stopped under way
	endedByHook                // it failed, because the application told it to stop
	skipped                    // it was cancelled on its way to the runner
)

func (o outcome) runsAgain() bool { return o == toBeRetried || o == snoozed }

// judge decides whether the attempt that had ctx was the last, and tells those who
// must hear of it. It runs unlocked, since an error's methods are the user's code.
func (r *runner) judge(ctx *taskContext) {
	p, x := r.pool, r.job.Extras
	if ctx.endsAtReturn() && ctx.Err() == nil {
		ctx.returned.Store(true)
	}
	r.signs = signs{}
	if r.outcome == returned && r.err != nil {
		// A nil pointer returned as an error panics in its Unwrap. It fails the task.
		_ = try(func() {
			r.outcome = r.outcomeOfError()
			if r.control.isSet() || p.counters.timed.Load() { // nothing else reads them
				r.signs = r.readSigns(ctx)
			}
		})
	}
	if r.err != nil && r.outcome != snoozed && p.isOvertaken(x) {
		r.judgeOvertaken(ctx)
	}
	if x != nil && x.promise != nil && (!r.outcome.runsAgain() || x.stored()) {
		defer x.promise.ctx.release()
	}
	if s := x.submission(); s != nil {
		defer s.attemptEnded(r) // also if a handler calls runtime.Goexit
	}
	if r.err == nil || r.outcome == handedBack || r.outcome == snoozed {
		return
	}
	if p.counters.timed.Load() && (!r.signs.cancelled || r.signs.late) {
		p.counters.noteFailure(r.job.Name, r.err, r.outcome == toBeRetried, timeoutIn(context.Cause(ctx)))
	}
	// An error is for whoever awaits the task, but a crash is for everyone.
	switch {
	case r.outcome == endedByHook:
		ctx, info := handlerContext(&r.info, &r.job), p.infoOf(&r.job)
		if p.log.endedByHook(ctx, info, r.err); !x.awaited() {
			p.hooks.callErrorHandlers(ctx, info, r.err)
		}
	case r.outcome != toBeRetried && (!x.awaited() || r.outcome != returned):
		p.hooks.reportFailure(handlerContext(&r.info, &r.job), p.infoOf(&r.job), r.err, context.Cause(ctx))
	}
}

// hasCancelled reports whether the task was cancelled, by a stop or through its future.
func (p *Pool) hasCancelled(x *extras) bool {
	return p.life.ctx.Err() != nil || x != nil && x.promise != nil && x.promise.ctx.ended()
}

func (r *runner) outcomeOfError() outcome {
	if wait, snoozes := inside.SnoozeIn(r.err); snoozes {
		r.retryIn = wait
		return snoozed
	}
	x := r.job.Extras
	cancelled := r.pool.hasCancelled(x)
	if x.stored() && (cancelled || chans.IsClosed(r.pool.life.stopping) && errors.Is(r.err, ErrShutdown)) {
		return handedBack
	}
	if wait, again := r.retry().next(x.attempt(), r.err); again && !cancelled {
		r.retryIn = wait
		return toBeRetried
	}
	return returned
}

// retry returns the job's retry settings: its option over those for its name, over the pool's.
func (r *runner) retry() Retry {
	var option Retry
	if x := r.job.Extras; x != nil && x.retries != nil && x.retries.own != nil {
		option = *x.retries.own
	}
	pool, own := r.settings.Retry, r.own()
	maxIsDefault := !own.MaxBackoff.IsSet && pool.MaxBackoff == time.Duration(r.pool.defaultMaxBackoff.Load())
	return option.over(pool.with(own), maxIsDefault)
}

// finishLocked counts the runner's attempt, and ends its job or queues it again.
// A future completes under the locks. So whoever it wakes finds the room free, and
// whoever finds the pool idle finds the future complete.
func (r *runner) finishLocked() {
	p, j := r.pool, &r.job
	if !j.Extras.plain() {
		j.Extras.runner = nil
	}
	if r.inJoinSet.Listed() {
		j.Extras.joinSet().running.Remove(&r.inJoinSet)
	}
	wasTrial := r.control.ofBreaker.IsTrial()
	if r.control.isSet() {
		r.endControlLocked()
	}
	if r.outcome == skipped {
		p.reporter.addLocked(p.reporter.abandonCancelledLocked(*j))
		*j = job{}
		return
	}
	p.counters.attemptEnded(r, p.counters.nowIfTimedLocked())
	if r.outcome.runsAgain() && !j.Extras.stored() {
		r.retryLocked(wasTrial)
		*j, r.err = job{}, nil
		return
	}
	if j.Extras != nil {
		p.concludeLocked(j.Extras, r.err)
	}
	r.forgetJob()
}

// forgetJob lets go of a job that has ended.
func (r *runner) forgetJob() {
	if x := r.job.Extras; x != nil {
		x.undecorated = nil // a future or a context may keep the extras for long
	}
	r.job, r.err = job{}, nil
}

// retryLocked queues the runner's job to run again. A stop or a cancellation
// that came since judge looked wins, and the retry is given up.
func (r *runner) retryLocked(wasTrial bool) {
	p, j := r.pool, &r.job
	x := extrasOf(j)
	if retries := x.retriesMade(); r.outcome == snoozed {
		retries.lastErr = errSnoozed
	} else {
		retries.lastErr, retries.failed = r.err, min(retries.failed+1, math.MaxInt32-2)
	}
	if wasTrial && x.trials < math.MaxUint16 {
		x.trials++
	}
	x.due = p.nowLocked().Add(r.retryIn)
	j.Since = x.due
	switch {
	case p.state >= Stop:
		p.reporter.addLocked(p.reporter.abandonLocked(*j, inspect.Shutdown))
	case x.promise != nil && x.promise.mustNotStartLocked():
		p.reporter.addLocked(p.reporter.abandonCancelledLocked(*j))
	default:
		p.enqueueLocked(j)
	}
}

// concludeLocked is the end of every accepted job that has extras, run or not.
func (p *Pool) concludeLocked(x *extras, err error) {
	if x.keyed {
		p.queue.ReleaseKey(x.entry)
		p.admission.waiters.keyChanged(x.line())
	}
	if x.promise != nil {
		x.promise.completeLocked(err)
	}
}

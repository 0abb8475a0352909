package executor

import (
	"context"
	"errors"
	"runtime/debug"
	"runtime/pprof"
	"sync/atomic"
	"time"

	"github.com/poolhouse/poolhouse/executor/internal/list"
	"github.com/poolhouse/poolhouse/internal/inspect"
)

// runner is a goroutine while it runs the pool's tasks: a worker, or a caller.
type runner struct {
	pool      *Pool
	worker    string // empty on a caller
	goroutine atomic.Uint64

	// Written under Pool.mu. The runner reads job and timeout without it,
	// since they change only between its jobs.
	job       job
	timeout   time.Duration
	startedAt instant
	stuck     stuckState
	inCallers list.Link[runner]

	// The runner's own.
	host    host
	bare    ownContext   // serves every job that needs nothing of its own
	latest  *taskContext // serves a run of jobs from one submitter, as in a fan-out
	outcome outcome
	err     error
}

type outcome uint8

const (
	returned outcome = iota
	panicked
	exited
	skipped // its future was cancelled before it began
)

var errGoexit = errors.New("the task called runtime.Goexit")

func (r *runner) setHost(h host) {
	r.host = h
	r.bare.set(r.pool.ctx, nil, &r.host, nil)
}

// beginLocked follows the setting of r.job. It needs only mu.
func (p *Pool) beginLocked(r *runner, now instant) {
	r.timeout, r.startedAt, r.stuck = p.settings.TaskTimeout, now, notStuck
	if now != 0 && r.job.queuedAt != 0 {
		p.timing.waited.Add(max(0, now.since(r.job.queuedAt)))
	}
}

// run calls the task and reports its failure. The task counts as active until
// the handlers return, so a drain waits for them too.
func (r *runner) run() {
	if r.job.cancelled() {
		r.outcome = skipped
		return
	}
	promise, cancellation := r.job.promise(), r.pool.ctx
	if promise != nil {
		cancellation = &promise.ctx
		defer promise.ctx.release()
	}
	if r.timeout > 0 {
		var cancel context.CancelFunc
		cancellation, cancel = context.WithTimeoutCause(cancellation, r.timeout, &taskTimeoutError{r.pool.name, r.timeout})
		defer cancel()
	}
	ctx := r.taskContext(cancellation)

	r.outcome = exited
	defer func() {
		if r.outcome == exited {
			r.err = errGoexit
			if value := recover(); value != nil {
				r.outcome, r.err = panicked, &PanicError{Value: value, Stack: debug.Stack()}
			}
		}
		// An error is for the future's holder, but a crash is for everyone.
		if r.err != nil && (promise == nil || r.outcome != returned) {
			r.pool.reportFailure(handlerContext(&r.host, &r.job), r.err)
		}
	}()
	r.err = r.job.task(ctx)
	r.outcome = returned
}

// taskContext returns the job's context, allocating as little as it can.
func (r *runner) taskContext(cancellation context.Context) *taskContext {
	switch j := &r.job; {
	case j.promise() != nil:
		return j.promise().taskCtx.set(cancellation, j.values, &r.host, j.ticket)
	case j.ticket != nil || r.timeout > 0:
		return new(ownContext).set(cancellation, j.values, &r.host, j.ticket)
	case j.values != nil:
		if r.latest == nil || !identical(r.latest.values, j.values) {
			r.latest = &taskContext{&r.bare.frame, j.values}
		}
		return r.latest
	default:
		return &r.bare.ctx
	}
}

// finishLocked counts the runner's job and frees its key. It needs only mu.
// The future completes under the lock, so whoever it wakes finds the room free,
// and whoever finds the pool idle finds the future complete.
func (p *Pool) finishLocked(r *runner, now instant) {
	switch {
	case r.outcome == skipped:
		p.reportDropsAside([]drop{p.dropLocked(r.job, inspect.Cancelled)})
		r.job = job{}
		return
	case r.err == nil:
		p.counts.succeeded++
	case r.outcome == panicked:
		p.counts.panicked++
		fallthrough
	default:
		p.counts.failed++
	}
	if now != 0 {
		p.timing.ran.Add(now.since(r.startedAt))
	}
	if t := r.job.ticket; t != nil {
		p.concludeLocked(t, r.err)
	}
	r.job, r.err = job{}, nil
}

// concludeLocked is the end of every accepted ticket, run or dropped. It needs only mu.
func (p *Pool) concludeLocked(t *ticket, err error) {
	t.submitted = nil // a future or a context may keep the ticket for long
	if t.keyed {
		p.queue.releaseKey(t)
	}
	if t.promise != nil {
		t.promise.complete(err)
	}
}

func (p *Pool) acceptOnCallerLocked(j *job) *runner {
	p.acceptLocked(j)
	return p.enlistCallerLocked(*j)
}

// enlistCallerLocked makes j active. The caller must pass the result to runOnCaller.
func (p *Pool) enlistCallerLocked(j job) *runner {
	r := &runner{pool: p, job: j}
	p.callers.PushBack(&r.inCallers, r)
	if !j.cancelled() {
		p.counts.callerRan++
	}
	p.beginLocked(r, p.nowIfTimedLocked())
	return r
}

func (p *Pool) runOnCaller(ctx context.Context, r *runner) {
	defer func() { // also on runtime.Goexit, which ends the caller
		p.lock()
		p.finishLocked(r, p.nowIfTimedLocked())
		p.callers.Remove(&r.inCallers)
		p.unlock()
	}()
	if p.timing.watched.Load() {
		r.goroutine.Store(inspect.Goroutine())
	}
	r.setHost(host{pool: p, worker: WorkerName(ctx), labels: onlyLabelsOf(ctx), outer: enclosingTask(ctx)})
	r.run()
}

func onlyLabelsOf(ctx context.Context) context.Context {
	var labels []string
	pprof.ForLabels(ctx, func(key, value string) bool {
		labels = append(labels, key, value)
		return true
	})
	return pprof.WithLabels(context.Background(), pprof.Labels(labels...))
}

// runningLocked yields the runners that have a job. It needs only mu.
func (p *Pool) runningLocked(yield func(*runner) bool) {
	for w := range p.workers.All {
		if !w.inIdle.Listed() && !yield(&w.runner) {
			return
		}
	}
	p.callers.All(yield)
}

func (p *Pool) activeLocked() int { return p.workers.Len() - p.idle.Len() + p.callers.Len() }

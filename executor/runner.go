package executor

import (
	"context"
	"errors"
	"runtime/debug"
	"runtime/pprof"
	"sync/atomic"
	"time"

	"github.com/poolhouse/poolhouse/executor/internal/callstack"
	"github.com/poolhouse/poolhouse/executor/internal/list"
	"github.com/poolhouse/poolhouse/internal/inspect"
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
	// awaitedByOthers is true for a submitter that runs a group's task.
	awaitedByOthers bool

	// The runner's own.
	info    runnerInfo
	shared  attemptContext // serves every job that needs nothing of its own
	latest  *taskContext   // serves a run of jobs from one submitter, which saves a fan-out a third of its time
	outcome outcome
	err     error
	retryIn time.Duration
}

func (r *runner) setInfo(info runnerInfo) {
	r.info = info
	r.shared.set(r.pool.life.ctx, &r.info, &job{})
}

// begin follows the setting of r.job, for a holder of Pool.mu. The time is 0
// unless the pool is watched.
func (r *runner) begin(now instant) {
	r.settings, r.startedAt, r.stuck = r.pool.settings, now, notStuck
	if now != 0 && r.job.Since != 0 {
		r.pool.tally.waited.Add(max(0, now.Sub(r.job.Since)))
	}
}

var errGoexit = errors.New("the task called runtime.Goexit")

// run makes one attempt, and decides and reports its outcome. The task counts as
// active until the handlers return, so a drain waits for them too.
func (r *runner) run() {
	cancellation := r.pool.life.ctx
	if t := r.job.Ticket; t != nil && t.promise != nil {
		if t.promise.cancelledOnItsWay() {
			r.outcome = skipped
			return
		}
		cancellation = &t.promise.ctx
	}
	if timeout := r.settings.TaskTimeout; timeout > 0 {
		var cancel context.CancelFunc
		cancellation, cancel = context.WithTimeoutCause(cancellation, timeout, &taskTimeoutError{r.pool.name, timeout})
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
		if r.err != nil || r.job.Ticket != nil {
			r.judge(ctx)
		}
	}()
	r.err = r.job.Task(ctx)
	r.outcome = returned
}

// taskContext returns the job's context, allocating as little as it can.
func (r *runner) taskContext(cancellation context.Context) *taskContext {
	switch j := &r.job; {
	case j.Ticket != nil || r.settings.TaskTimeout > 0:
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
		p.crew.callers.Remove(&r.inCallers)
		r.finishLocked()
		p.scheduleAndUnlock()
	}()
	if p.tally.watched.Load() || r.job.Ticket.hasKey() || r.awaitedByOthers { // for its stack, or to find a deadlock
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

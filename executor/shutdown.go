package executor

import (
	"context"
	"fmt"

	"github.com/poolhouse/poolhouse/internal/inspect"
)

// State is a stage in a pool's life. It only moves forward, and may skip
// Shutdown or Stop.
type State int

const (
	// Running accepts and runs tasks.
	Running State = iota
	// Shutdown refuses new tasks and runs those that it has.
	Shutdown
	// Stop has dropped its queue and cancelled its running tasks.
	Stop
	// Tidying has no task or worker left, and runs the terminated hook.
	Tidying
	// Terminated is the end.
	Terminated
)

// String returns the state in lower case.
func (s State) String() string {
	return enumName(s, "running", "shutdown", "stop", "tidying", "terminated")
}

// life holds the signals of a pool's end.
type life struct {
	ctx        context.Context // parent of the tasks' contexts; it holds no values
	cancel     context.CancelCauseFunc
	stopping   chan struct{}
	terminated chan struct{}
}

// Shutdown refuses new tasks and blocked submitters with [ErrShutdown], then waits
// until the accepted tasks have ended. That includes queued and delayed tasks and
// their retries and, in a paused pool, the wait for [Pool.Resume].
//
// If ctx ends first, Shutdown returns its error and the tasks carry on; follow
// with [Pool.ShutdownNow] to stop them. It is safe to call more than once, but
// a task or handler that waits here waits for itself.
func (p *Pool) Shutdown(ctx context.Context) error {
	poolInside{p}.Close()
	return p.AwaitTermination(ctx)
}

// ShutdownNow refuses new tasks, cancels the running ones' contexts and drops
// the queued ones. It does not wait: use [Pool.AwaitTermination].
//
// It returns the dropped [Pool.Execute] tasks as they were submitted, in the
// order in which they would have run, or under [Fair] oldest first. The futures of
// dropped [Submit] tasks fail instead. The drop handler hears of both kinds. A task that waits for a retry or snoozes has
// run, so it is not dropped or returned: it fails with its last error.
func (p *Pool) ShutdownNow() []Task {
	p.lock()
	unstarted, jobs := p.stopLocked()
	p.scheduleAndUnlock()
	p.reporter.report(jobs...)
	return unstarted
}

// AwaitTermination waits until the pool is [Terminated], or returns ctx's error.
func (p *Pool) AwaitTermination(ctx context.Context) error {
	return awaitClosed(ctx, p.life.terminated)
}

// stopLocked leaves it to the caller to report the jobs that it took from the queue.
func (p *Pool) stopLocked() (unstarted []Task, jobs []abandoned) {
	p.moveToLocked(Stop)
	p.drain.signal()

	cause := fmt.Errorf("pool %q: %w", p.name, ErrShutdown)
	p.sched.afterUnlock(func() { p.life.cancel(cause) })
	for r := range p.workers.running {
		if x := r.job.Extras; x != nil && x.promise != nil {
			x.promise.ctx.mark(cause)
			p.sched.afterUnlock(x.promise.ctx.deliver)
		}
	}

	jobs = make([]abandoned, 0, p.queue.Len())
	for p.queue.Len() > 0 {
		j := p.queue.PopAny()
		switch x := j.Extras; {
		case x != nil && (x.promise != nil || x.hasRun()):
		case x != nil && x.undecorated != nil:
			unstarted = append(unstarted, x.undecorated)
		default:
			unstarted = append(unstarted, j.Task)
		}
		jobs = append(jobs, p.reporter.abandonLocked(j, inspect.Shutdown))
	}
	return unstarted, jobs
}

func (p *Pool) moveToLocked(state State) {
	p.announceStoppingLocked()
	p.state = max(p.state, state)
}

func (p *Pool) announceStoppingLocked() {
	if p.state == Running && !p.drain.begun {
		close(p.life.stopping)
	}
}

// tidyIfDoneLocked is the one place that decides termination.
func (p *Pool) tidyIfDoneLocked() {
	if (p.state == Shutdown || p.state == Stop) && p.busynessLocked() == idle {
		p.state = Tidying
		p.sched.alarm.stop()
		p.sched.afterUnlock(p.terminate)
	}
}

func (p *Pool) terminate() {
	finish := func() {
		p.lock()
		defer p.unlock()
		p.state = Terminated
		close(p.life.terminated)
	}
	if p.log.closeIfNothingIsHeld() && len(p.hooks.onTerminated) == 0 {
		finish()
		return
	}
	go func() { // so that a slow hook or logger cannot hold Shutdown past its context
		defer finish()
		defer p.log.close()
		for _, hook := range p.hooks.onTerminated {
			p.hooks.survive(context.Background(), "terminated hook", hook)
		}
	}()
}

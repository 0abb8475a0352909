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

// Shutdown refuses new tasks and blocked submitters with [ErrShutdown], then
// waits until the accepted tasks have ended, queued ones included.
//
// If ctx ends first, Shutdown returns its error and the tasks carry on; follow
// with [Pool.ShutdownNow] to stop them. It is safe to call more than once, but
// a task or handler that waits here waits for itself.
func (p *Pool) Shutdown(ctx context.Context) error {
	p.lock()
	p.advanceLocked(Shutdown)
	p.unlock()
	return p.AwaitTermination(ctx)
}

// ShutdownNow refuses new tasks, cancels the running ones' contexts and drops
// the queued ones. It does not wait: use [Pool.AwaitTermination].
//
// It returns the dropped [Pool.Execute] tasks as they were submitted, in the
// order in which they would have run. The futures of dropped [Submit] tasks fail
// instead. The drop handler hears of both kinds.
func (p *Pool) ShutdownNow() []Task {
	unstarted, drops, _ := p.stop()
	p.reportDrops(drops...)
	return unstarted
}

// AwaitTermination waits until the pool is [Terminated], or returns ctx's error.
func (p *Pool) AwaitTermination(ctx context.Context) error { return p.terminated.wait(ctx) }

// stop leaves it to the caller to report the drops.
func (p *Pool) stop() (unstarted []Task, drops []drop, cancelled []inspect.Task) {
	p.lock()
	p.advanceLocked(Stop)
	p.signalWatchersLocked()
	drops = make([]drop, 0, p.queue.len())
	for p.queue.len() > 0 {
		j := p.queue.popEvenIfKeyBusy()
		if j.promise() == nil {
			unstarted = append(unstarted, j.asSubmitted())
		}
		drops = append(drops, p.dropLocked(j, inspect.Shutdown))
	}
	var promises []*promise
	for r := range p.runningLocked {
		if promise := r.job.promise(); promise != nil {
			promises = append(promises, promise)
		}
	}
	cancelled = p.describeRunningLocked()
	p.unlock()

	cause := fmt.Errorf("pool %q: %w", p.name, ErrShutdown)
	p.cancel(cause)
	for _, promise := range promises {
		promise.ctx.cancel(cause)
	}
	return unstarted, drops, cancelled
}

func (p *Pool) advanceLocked(state State) {
	p.announceStoppingLocked()
	p.state = max(p.state, state)
}

func (p *Pool) announceStoppingLocked() {
	if p.state == Running && !p.drain.begun {
		close(p.stopping)
	}
}

func (p *Pool) idleLocked() bool {
	return p.queue.len() == 0 && p.activeLocked() == 0 && p.reporting == 0
}

// tidyIfDoneLocked is the one place that decides termination.
func (p *Pool) tidyIfDoneLocked() {
	if (p.state == Shutdown || p.state == Stop) && p.idleLocked() {
		p.state = Tidying
		p.onUnlock.terminate = true
		if p.alarm.timer != nil {
			p.alarm.timer.Stop()
		}
	}
}

func (p *Pool) terminate() {
	finish := func() {
		p.log.close()
		p.mu.Lock()
		p.state = Terminated
		p.terminated.close()
		p.mu.Unlock()
	}
	if len(p.hooks.onTerminated) == 0 {
		finish()
		return
	}
	go func() { // so that a slow hook cannot hold Shutdown past its context
		defer finish()
		for _, hook := range p.hooks.onTerminated {
			p.survive("terminated hook", hook)
		}
	}()
}

package executor

import (
	"context"
	"errors"
	"fmt"

	"github.com/poolhouse/poolhouse/executor/internal/callstack"
	"github.com/poolhouse/poolhouse/internal/chans"
	"github.com/poolhouse/poolhouse/internal/inside"
	"github.com/poolhouse/poolhouse/internal/inspect"
)

// An application's stop hook waits for the pools, but may have to go ahead of their
// tasks, and close what those need. Such a task is overtaken. This file tells which
// tasks are, and what their failures mean.

// stopHooks is a pool's view of the hooks. It is nil until the first one waits.
type stopHooks struct {
	*inside.StopHooks
	pools []*Pool // all that the hooks wait for
}

// FollowStopHooks begins the stop of one of those pools. The pool stays open.
func (p poolInside) FollowStopHooks(hooks *inside.StopHooks, pools []*Pool) {
	p.stopHooks.Store(&stopHooks{hooks, pools})
	p.lock()
	defer p.scheduleAndUnlock()
	for r := range p.workers.running {
		r.predatesStop = true
	}
}

// noteSubmission must be called on j's submitter, under no lock. A follow-up is as
// overtaken as the task that submits it. Any other submitter is a producer.
func (h *stopHooks) noteSubmission(ctx context.Context, j *job) {
	hooksBefore, isFollowUp := h.findSubmitter(ctx)
	if !isFollowUp {
		hooksBefore = h.Begun.Load()
		chans.Notify(h.Produced)
	}
	if hooksBefore > 0 {
		extrasOf(j).hooksBefore = hooksBefore
	}
}

// findSubmitter looks for the task that is submitting. It need not pass its context on,
// and may submit from a goroutine that it has started.
func (h *stopHooks) findSubmitter(ctx context.Context) (hooksBefore int32, found bool) {
	if task := enclosingTask(ctx); task != nil && task.runner.pool.follows(h) {
		return task.extras.hooksBeforeSubmission(), true
	}
	if goroutine := taskGoroutine(); goroutine != 0 {
		if hooksBefore, found = h.findTaskOn(goroutine); !found {
			hooksBefore, found = h.findTaskOn(0) // few callers note their goroutine
		}
		return hooksBefore, found
	}
	if callstack.DropHandlers() > 0 {
		return 0, true
	}
	if creator := inspect.Creator(); creator != 0 {
		return h.findTaskOn(creator)
	}
	return 0, false
}

func (p *Pool) follows(h *stopHooks) bool {
	own := p.stopHooks.Load()
	return own != nil && own.StopHooks == h.StopHooks
}

func (h *stopHooks) findTaskOn(goroutine uint64) (hooksBefore int32, found bool) {
	for _, p := range h.pools {
		p.mu.Lock()
		r := p.workers.runnerOn(goroutine)
		if r != nil {
			hooksBefore = r.job.Extras.hooksBeforeSubmission()
		}
		p.mu.Unlock()
		if r != nil {
			return hooksBefore, true
		}
	}
	return 0, false
}

func (x *extras) hooksBeforeSubmission() int32 {
	if x == nil {
		return 0
	}
	return x.hooksBefore
}

func (p *Pool) isOvertaken(x *extras) bool {
	hooks := p.stopHooks.Load()
	return hooks != nil && hooks.Begun.Load() > x.hooksBeforeSubmission()
}

// judgeOvertaken revises the outcome of an overtaken attempt that has failed.
func (r *runner) judgeOvertaken(ctx *taskContext) {
	p := r.pool
	switch {
	case r.job.Extras.stored():
		r.outcome = handedBack
		p.log.handedBack(ctx, p.infoOf(&r.job), r.err)
	case p.hasCancelled(r.job.Extras): // whoever cancelled it accounts for it
	case r.wasEndedByHook():
		r.outcome = endedByHook
	case r.outcome != toBeRetried:
		p.noteOvertakenFailure(r.job.Name, r.worker, r.err)
	}
}

// wasEndedByHook recognises a loop whose own hook has told it to return.
func (r *runner) wasEndedByHook() (ended bool) {
	r.pool.mu.Lock()
	predatesStop := r.predatesStop
	r.pool.mu.Unlock()
	if predatesStop && (r.outcome == returned || r.outcome == toBeRetried) {
		_ = try(func() { ended = errors.Is(r.err, context.Canceled) || errors.Is(r.err, ErrShutdown) })
	}
	return ended
}

func (p *Pool) noteOvertakenFailure(name, worker string, err error) {
	latest := shorten(fmt.Sprintf("%v: %v", inspect.Task{Name: name, Worker: worker}, err), inspect.MaxErrorLength)
	p.lock()
	defer p.unlock()
	p.drain.overtaken = inside.Failures{Count: p.drain.overtaken.Count + 1, Latest: latest}
}

package executor

import (
	"context"
	"fmt"

	"github.com/poolhouse/poolhouse/executor/internal/callstack"
	"github.com/poolhouse/poolhouse/internal/inspect"
)

const (
	// deepestCallerRun is how many tasks may run inside one another on a goroutine.
	// Without a limit, a task that resubmits itself to a full pool overflows the stack.
	deepestCallerRun = 64
	// deepestDropHandler does the same for a drop handler that resubmits.
	deepestDropHandler = 4
)

// overflowAndUnlock applies the policy to a request that found the pool full.
func (a *admission) overflowAndUnlock(ctx context.Context, r *request, policy Policy) error {
	p := a.pool
	p.tally.overflowed++
	if a.roomLocked() > 0 && a.keyIsFullLocked(r.job.Ticket) {
		p.tally.overflowedKey++
	}
	switch policy {
	case CallerRuns:
		r.callerRuns = true
		if a.queueIfTooDeepLocked(r) || a.placeLocked(r) {
			p.scheduleAndUnlock()
			r.runner.runOnCaller(ctx)
			return nil
		}
		return a.waitAndUnlock(ctx, r)
	case Block:
		return a.waitAndUnlock(ctx, r)
	case Discard, DiscardOldest:
		if p.reporter.unreported >= deepestDropHandler && callstack.DropHandlers() >= deepestDropHandler {
			return a.refuseAndUnlock(ctx, r, ErrRejected, "a drop handler keeps submitting to the full pool, which would drop a task each time")
		}
		dropped := a.discardLocked(&r.job, policy)
		p.scheduleAndUnlock()
		p.reporter.report(dropped)
		return nil
	default:
		return a.refuseAndUnlock(ctx, r, ErrRejected, a.whyFullLocked(r))
	}
}

// queueIfTooDeepLocked must be called on r's submitter. The cheap test comes first,
// since tasks cannot be nested deeply unless many of them run on callers.
func (a *admission) queueIfTooDeepLocked(r *request) bool {
	p := a.pool
	if p.crew.callers.Len() < deepestCallerRun-1 || callstack.Tasks() < deepestCallerRun {
		return false
	}
	a.acceptLocked(&r.job)
	p.enqueueLocked(&r.job)
	return true
}

// discardLocked accepts j into a full pool by dropping one task: j or another.
func (a *admission) discardLocked(j *job, policy Policy) abandoned {
	p := a.pool
	var victim job
	var found bool
	switch t := j.Ticket; {
	case t != nil && t.promise != nil && t.promise.mustNotStartLocked():
		a.acceptLocked(j)
		return p.reporter.abandonCancelledLocked(*j) // a task that cannot run displaces none
	case policy == Discard:
	case a.keyIsFullLocked(t):
		victim, found = p.queue.EvictWithKey(t.key)
	case t != nil:
		victim, found = p.queue.Evict(t.priority)
	default:
		victim, found = p.queue.Evict(0)
	}
	a.acceptLocked(j)
	if !found {
		return p.reporter.abandonLocked(*j, inspect.Discarded)
	}
	evicted := p.reporter.abandonLocked(victim, inspect.Evicted)
	p.enqueueLocked(j)
	return evicted
}

// whyFullLocked says why the pool is full, if the numbers of workers and queued tasks do not show it.
func (a *admission) whyFullLocked(r *request) string {
	p := a.pool
	switch t := r.job.Ticket; {
	case a.keyIsFullLocked(t):
		return fmt.Sprintf("key %q has used up its queueCapacityPerKey of %d", t.key, p.settings.QueueCapacityPerKey)
	case a.roomBesideRetriesLocked() <= 0:
		return "tasks that wait for a retry fill the pool"
	case p.reporter.isSwampedLocked():
		return fmt.Sprintf("%d dropped tasks are still waiting for the drop handlers", p.reporter.unreported)
	case p.pace.paused:
		return "the pool is paused"
	case p.whereToStartLocked(fromItsCaller) == nowhere:
		return "the rateLimit holds tasks back"
	default:
		return ""
	}
}

func (a *admission) refuseAndUnlock(ctx context.Context, r *request, kind error, why string) error {
	p := a.pool
	err := p.refusalLocked(kind, why)
	p.tally.rejected++
	p.scheduleAndUnlock()
	p.hooks.reportRefusal(ctx, &r.job, err, err)
	return err
}

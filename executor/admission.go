package executor

import (
	"context"
	"fmt"

	"github.com/poolhouse/poolhouse/internal/inspect"
)

// admit finds room for j or applies the policy.
func (p *Pool) admit(ctx context.Context, j job) error {
	var submitter *taskContext
	if j.keyed() {
		submitter = enclosingTask(ctx)
	}

	p.lock()
	policy, ask := p.settings.Policy, p.hooks.onRejection != nil
	for {
		if p.state != Running {
			return p.refuseAndUnlock(p.refusalLocked(ErrShutdown))
		}
		if p.placeLocked(&j) {
			p.unlock()
			return nil
		}
		if !ask {
			break
		}
		// The handler runs unlocked, so admission starts over when it returns.
		full := p.refusalLocked(ErrRejected)
		p.unlock()
		policy, ask = p.askPolicy(ctx, &j, full), false
		p.lock()
	}
	if policy == Block && j.ticket != nil && j.ticket.neverBlock {
		policy = CallerRuns
	}

	switch policy {
	case CallerRuns:
		if !p.queue.keyBusy(&j) {
			r := p.acceptOnCallerLocked(&j)
			p.unlock()
			p.runOnCaller(ctx, r)
			return nil
		}
		if submitter.holds(p.queue.lanes.holder(j.ticket.key)) {
			return p.refuseAndUnlock(fmt.Errorf("%w; the submitter holds key %q itself, so it cannot wait for it",
				p.refusalLocked(ErrRejected), j.ticket.key))
		}
		return p.blockAndUnlock(ctx, j, true)
	case Block:
		return p.blockAndUnlock(ctx, j, false)
	case Discard, DiscardOldest:
		dropped := p.discardLocked(&j, policy)
		p.unlock()
		p.reportDrops(dropped)
		return nil
	default:
		return p.refuseAndUnlock(p.refusalLocked(ErrRejected))
	}
}

// placeLocked accepts j if there is room for it. This is the JDK's order.
func (p *Pool) placeLocked(j *job) bool {
	canRun := !p.queue.keyBusy(j)
	canGrow := canRun && p.workers.Len() < p.settings.Max
	var hire bool
	switch {
	case canRun && p.understaffedLocked():
		hire = true
	case canRun && p.idle.Len() > 0:
		hire = false
	case canGrow && p.settings.Growth == Eager:
		hire = true
	case p.queue.len() < p.settings.QueueCapacity:
		p.acceptLocked(j)
		p.enqueueLocked(j)
		return true
	case canGrow:
		hire = true
	default:
		return false
	}
	p.acceptLocked(j)
	p.handOffLocked(*j, hire)
	return true
}

// acceptLocked counts j and puts it in line for its key. The caller must then
// start, queue or drop it.
func (p *Pool) acceptLocked(j *job) {
	p.gate.accepted++
	if p.gate.timed {
		j.queuedAt = p.now()
	}
	if j.keyed() {
		p.queue.lanes.join(j.ticket)
	}
	if p.drain.begun {
		p.acceptedWhileDrainingLocked()
	}
}

func (p *Pool) enqueueLocked(j *job) {
	p.queue.push(j)
	if promise := j.promise(); promise != nil {
		promise.watchSubmitterLocked()
	}
}

// discardLocked accepts j into a full pool by dropping one task: j or another.
func (p *Pool) discardLocked(j *job, policy Policy) drop {
	p.acceptLocked(j)
	if j.cancelled() {
		return p.dropLocked(*j, inspect.Cancelled) // a task that cannot run displaces none
	}
	if policy == Discard || !p.queue.outranksSome(j) {
		return p.dropLocked(*j, inspect.Discarded)
	}
	evicted := p.dropLocked(p.queue.evict(), inspect.Evicted)
	p.enqueueLocked(j)
	return evicted
}

func (p *Pool) refuseAndUnlock(err error) error {
	p.counts.rejected++
	p.unlock()
	p.log.refused.Add(1, err)
	return err
}

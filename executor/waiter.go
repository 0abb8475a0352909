package executor

import (
	"context"
	"fmt"
	"time"

	"github.com/poolhouse/poolhouse/executor/internal/callstack"
	"github.com/poolhouse/poolhouse/internal/inspect"
)

// waiter is a request that waits for room. Whoever makes room admits it on its
// submitter's behalf, so no later submission can slip in while the submitter wakes.
type waiter struct {
	request
	standing
	pool *Pool
	// decided closes once request.runner and refusal are final. It is nil if no
	// goroutine waits: see [inspect.WhenThereIsRoom].
	decided chan struct{}
	refusal error
}

func (p *Pool) waitAndUnlock(ctx context.Context, r *request) error {
	w := &waiter{request: *r, pool: p, decided: make(chan struct{})}
	p.waiters.add(w, !p.isDelayedLocked(w.job.Ticket))
	p.scheduleAndUnlock()

	w.wait(ctx)
	if w.refusal != nil {
		p.reportRefusal(ctx, &w.job, w.refusal, fmt.Errorf("while waiting for room: %w", w.refusal))
		return w.refusal
	}
	w.runner.runOnCaller(ctx)
	return nil
}

// wait returns once w is decided.
func (w *waiter) wait(ctx context.Context) {
	var goroutine uint64 // stays 0 unless the submitter is a task, of any pool
	if callstack.Tasks() > 0 {
		goroutine = inspect.Goroutine()
	}
	if submitter := enclosingTask(ctx); submitter != nil || goroutine != 0 {
		w.considerSubmitter(submitter, goroutine)
	}

	var recheck <-chan time.Time
	_, hasDeadline := ctx.Deadline()
	mayDeadlock := goroutine != 0 && !hasDeadline
	if mayDeadlock {
		stalled.add(goroutine, w)
		defer stalled.remove(goroutine)
	}
	for {
		if mayDeadlock {
			if why := stalled.breakDeadlock(goroutine); why != "" {
				w.giveUp(func() error { return w.pool.refusalLocked(ErrRejected, why) })
				return
			}
			recheck = time.After(deadlockRecheck)
		}
		select {
		case <-w.decided:
			return
		case <-ctx.Done():
			err := ctx.Err()
			w.giveUp(func() error { return err })
			return
		case <-recheck:
		}
	}
}

// considerSubmitter changes how w waits if its submitter is one of the pool's own
// tasks, which takes up room itself. Its context or its goroutine may show that.
func (w *waiter) considerSubmitter(submitter *taskContext, goroutine uint64) {
	p := w.pool
	p.lock()
	defer p.scheduleAndUnlock()
	helps := w.callerRuns || w.joiner() != nil
	if !w.inAll.Listed() || !helps || !submitter.occupies(p) && !p.crew.includes(goroutine) {
		return
	}
	w.callerRuns, w.fromOwnTask = true, true
	if t := w.job.Ticket; t.hasKey() && submitter.holds(p.queue.Holder(t.key)) {
		w.decideLocked(p.refusalLocked(ErrRejected, fmt.Sprintf("the submitter holds key %q itself, so it cannot wait for it", t.key)))
	} else if p.queueIfTooDeepLocked(&w.request) {
		w.decideLocked(nil)
	} else {
		p.waiters.offerWays(w)
	}
}

// giveUp ends the wait with the error that refusalLocked returns. If a decision
// came first, that stands: the task may be running already.
func (w *waiter) giveUp(refusalLocked func() error) {
	w.pool.lock()
	defer w.pool.scheduleAndUnlock()
	if w.inAll.Listed() {
		w.decideLocked(refusalLocked())
	}
}

// decideLocked ends the wait. The refusal is nil if the request has been admitted.
func (w *waiter) decideLocked(refusal error) {
	p := w.pool
	p.waiters.remove(w)
	w.refusal = refusal
	switch {
	case w.decided != nil:
		if refusal != nil {
			p.tally.rejected++
		}
		close(w.decided)
	case refusal != nil:
		p.reporter.addLocked(p.withdrawnLocked(w.job, refusal))
	}
}

// serveWaitersLocked admits the waiters in order of arrival. One that cannot get in
// does not hold up those behind it that can.
func (p *Pool) serveWaitersLocked() {
	if p.state != Running {
		for w := range p.waiters.all.All {
			w.decideLocked(p.refusalLocked(ErrShutdown, ""))
		}
		return
	}
	if p.waiters.nextDue() != never {
		p.waiters.advance(p.nowLocked())
	}
	for w, way := p.waiters.oldest(p.isOpenLocked); w != nil; w, way = p.waiters.oldest(p.isOpenLocked) {
		if p.placeLocked(&w.request) {
			w.decideLocked(nil)
		} else {
			p.waiters.setAside(w, way)
		}
	}
}

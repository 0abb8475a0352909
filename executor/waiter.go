package executor

import (
	"context"
	"fmt"
)

// waiter is a request that waits for room. Whoever makes room admits it on its
// submitter's behalf, so no later submission can slip in while the submitter wakes.
type waiter struct {
	request
	standing
	pool *Pool
	// mayRunItself is true under CallerRuns, and for a task that its submitter will wait for.
	mayRunItself bool
	// decided closes once request.runner and refusal are final. It is nil if no
	// goroutine waits: see inspect.WhenThereIsRoom.
	decided chan struct{}
	refusal error
}

func (a *admission) waitAndUnlock(ctx context.Context, r *request) error {
	p := a.pool
	w := &waiter{request: *r, pool: p, decided: make(chan struct{}), mayRunItself: r.callerRuns || r.job.Ticket.joiner() != nil}
	a.waiters.add(w, !p.isDelayedLocked(w.job.Ticket))
	p.scheduleAndUnlock()

	w.wait(ctx)
	if w.refusal != nil {
		p.hooks.reportRefusal(ctx, &w.job, w.refusal, fmt.Errorf("while waiting for room: %w", w.refusal))
		return w.refusal
	}
	w.runner.runOnCaller(ctx)
	return nil
}

// wait returns once w is decided.
func (w *waiter) wait(ctx context.Context) {
	p := w.pool
	goroutine := taskGoroutine()
	_, hasDeadline := ctx.Deadline()
	watched := goroutine != 0 && !hasDeadline
	// A task's context or its goroutine may show that the submitter is the pool's own.
	if submitter := enclosingTask(ctx); (submitter != nil || goroutine != 0) && w.mayRunItself {
		p.lock()
		switch t := w.job.Ticket; {
		case !w.inAll.Listed(), !submitter.occupies(p) && !p.crew.includes(goroutine):
		case !watched && t.hasKey() && submitter.holds(p.queue.Holder(t.key)) && (!hasDeadline || w.onlyItsKeyMakesRoomLocked()):
			w.decideLocked(p.refusalLocked(ErrRejected, fmt.Sprintf("the submitter holds key %q itself, so it cannot wait for it", t.key)))
		default:
			w.treatAsOwnTaskLocked()
		}
		p.scheduleAndUnlock()
	}

	for watched {
		why := (&stall{pool: p, waiter: w, over: w.decided, interrupt: ctx.Done()}).wait(goroutine)
		if why == "" {
			break
		}
		p.lock()
		switch {
		case !w.inAll.Listed():
		case w.mayRunItself && !w.fromOwnTask:
			w.treatAsOwnTaskLocked()
		default:
			w.decideLocked(p.refusalLocked(ErrRejected, "waiting for room would deadlock: "+why))
		}
		p.scheduleAndUnlock()
	}

	select {
	case <-w.decided:
	case <-ctx.Done():
		w.giveUp(ctx.Err())
	}
}

// onlyItsKeyMakesRoomLocked reports whether w must wait until its key's running task has ended.
func (w *waiter) onlyItsKeyMakesRoomLocked() bool {
	p, t := w.pool, w.job.Ticket
	return p.settings.Max == 1 || p.admission.keyIsFullLocked(t) || p.queue.QueuedWithKey(t.key) >= p.settings.QueueCapacity
}

// treatAsOwnTaskLocked lets the submitter run the job, since it takes up the room
// that it would wait for. It must be called on the submitter.
func (w *waiter) treatAsOwnTaskLocked() {
	w.callerRuns, w.fromOwnTask = true, true
	if w.pool.admission.queueIfTooDeepLocked(&w.request) {
		w.decideLocked(nil)
	} else {
		w.pool.admission.waiters.offerWays(w)
	}
}

// giveUp ends the wait. If a decision came first, that stands: the task may be
// running already.
func (w *waiter) giveUp(err error) {
	w.pool.lock()
	defer w.pool.scheduleAndUnlock()
	if w.inAll.Listed() {
		w.decideLocked(err)
	}
}

// decideLocked ends the wait. The refusal is nil if the request has been admitted.
func (w *waiter) decideLocked(refusal error) {
	p := w.pool
	p.admission.waiters.remove(w)
	w.refusal = refusal
	switch {
	case w.decided != nil:
		if refusal != nil {
			p.tally.rejected++
		}
		close(w.decided)
	case refusal != nil:
		p.reporter.addLocked(p.reporter.withdrawnLocked(w.job, refusal))
	}
}

// serveWaitersLocked admits the waiters in order of arrival. One that cannot get in
// does not hold up those behind it that can.
func (a *admission) serveWaitersLocked() {
	p := a.pool
	if p.state != Running {
		for w := range a.waiters.all.All {
			w.decideLocked(p.refusalLocked(ErrShutdown, ""))
		}
		return
	}
	if a.waiters.nextDue() != never {
		a.waiters.advance(p.nowLocked())
	}
	for w, way := a.waiters.oldest(a.isOpenLocked); w != nil; w, way = a.waiters.oldest(a.isOpenLocked) {
		if a.placeLocked(&w.request) {
			w.decideLocked(nil)
		} else {
			a.waiters.setAside(w, way)
		}
	}
}

package executor

import (
	"context"

	"github.com/poolhouse/poolhouse/internal/inspect"
)

// drop is an accepted task that will never run.
type drop struct {
	job job
	err *dropError
}

// dropLocked gives up an accepted job that is not in the queue. The pool is not
// idle until the result has been through reportDrops. It needs only mu.
func (p *Pool) dropLocked(j job, reason inspect.DropReason) drop {
	err := &dropError{pool: p.name, reason: reason, queueTimeout: p.settings.QueueTimeout, load: p.loadLocked()}
	switch reason {
	case inspect.Cancelled:
		if err.cause = context.Cause(&j.ticket.promise.ctx); err.cause == nil {
			err.cause = context.Canceled // Cancel drops first
		}
	case inspect.QueueTimeout:
		err.cause = context.DeadlineExceeded
	case inspect.Shutdown:
		err.cause = ErrShutdown
	}
	p.counts.dropped[reason]++
	p.reporting++
	if j.ticket != nil {
		p.concludeLocked(j.ticket, err)
	}
	return drop{j, err}
}

func (p *Pool) reportDrops(drops ...drop) {
	if len(drops) == 0 {
		return
	}
	begun := 0
	defer func() {
		p.reportDropsAside(drops[begun:]) // any that a handler's runtime.Goexit left
		p.lock()
		p.reporting -= begun
		p.unlock()
	}()
	for _, d := range drops {
		begun++
		if promise := d.job.promise(); promise != nil {
			promise.ctx.release()
		}
		p.log.drop(d)
		p.callDropHandlers(d)
	}
}

// reportDropsAside is for a goroutine that cannot wait for the handlers, such
// as a worker that they may need. It may be called under the locks.
func (p *Pool) reportDropsAside(drops []drop) {
	if len(drops) > 0 {
		go p.reportDrops(drops...)
	}
}

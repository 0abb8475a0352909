package executor

import (
	"context"
	"time"

	"github.com/poolhouse/poolhouse/internal/inspect"
)

// drop is an accepted task that will never run.
type drop struct {
	job job
	err *dropError
}

// newDrop calls no code of the user's, so it may run under the locks.
func (p *Pool) newDrop(j job, reason inspect.DropReason, queueTimeout time.Duration) drop {
	err := &dropError{pool: p.name, reason: reason, queueTimeout: queueTimeout}
	switch reason {
	case inspect.Cancelled:
		err.cause = context.Cause(&j.ticket.promise.ctx)
	case inspect.QueueTimeout:
		err.cause = context.DeadlineExceeded
	case inspect.Shutdown:
		err.cause = ErrShutdown
	}
	return drop{job: j, err: err}
}

// dropLocked gives up an accepted job that is not in the queue. The pool is not
// idle until the result has been through reportDrops.
func (p *Pool) dropLocked(j job, reason inspect.DropReason) drop {
	d := p.newDrop(j, reason, p.settings.QueueTimeout)
	d.err.load = p.loadLocked()
	p.counts.dropped[reason]++
	p.reporting++
	if j.ticket != nil {
		p.concludeLocked(j.ticket, d.err)
	}
	return d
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

package executor

import (
	"context"
	"fmt"

	"github.com/poolhouse/poolhouse/executor/internal/list"
)

// blockedSubmitter waits for room. Whoever makes room admits its job for it,
// so no later submission can slip in while it wakes.
type blockedSubmitter struct {
	link       list.Link[blockedSubmitter]
	job        job
	callerRuns bool          // a free key is as good as room
	decided    chan struct{} // closed once the fields below are final
	runner     *runner       // set if it must run the job itself
	err        error
}

func (p *Pool) blockAndUnlock(ctx context.Context, j job, callerRuns bool) error {
	b := &blockedSubmitter{job: j, callerRuns: callerRuns, decided: make(chan struct{})}
	p.blocked.PushBack(&b.link, b)
	if callerRuns {
		p.keyWaits++
	}
	p.unlock()

	select {
	case <-b.decided:
	case <-ctx.Done():
		err := ctx.Err()
		p.lock()
		// If a decision came first it stands: the task may be running already.
		if b.link.Listed() {
			p.unblockLocked(b, err)
		}
		p.unlock()
	}
	if b.err != nil {
		p.log.refused.Add(1, fmt.Errorf("while waiting for room: %w", b.err))
		return b.err
	}
	if b.runner != nil {
		p.runOnCaller(ctx, b.runner)
	}
	return nil
}

// admitBlockedLocked serves the blocked submitters in order of arrival. One
// whose key is busy does not hold up those behind it that can use a worker.
func (p *Pool) admitBlockedLocked() {
	for b := range p.blocked.All {
		switch {
		case p.state != Running:
			p.unblockLocked(b, p.refusalLocked(ErrShutdown))
		case p.placeLocked(&b.job):
			p.unblockLocked(b, nil)
		case b.callerRuns && !p.queue.keyBusy(&b.job):
			b.runner = p.acceptOnCallerLocked(&b.job)
			p.unblockLocked(b, nil)
		case p.keyWaits == 0 && p.idle.Len() == 0 && p.workers.Len() >= p.settings.Max:
			return // the pool is full for everyone
		}
	}
}

func (p *Pool) unblockLocked(b *blockedSubmitter, refusal error) {
	p.blocked.Remove(&b.link)
	if b.callerRuns {
		p.keyWaits--
	}
	if refusal != nil {
		p.counts.rejected++
	}
	b.err = refusal
	close(b.decided)
}

package executor

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/poolhouse/poolhouse/executor/internal/queue"
	"github.com/poolhouse/poolhouse/internal/inspect"
)

// drainWatch is what a pool keeps for the registry's drain.
type drainWatch struct {
	pool         *Pool
	begun        bool
	lastAccepted instant
	warning      string
	watchers     []chan<- struct{}
	heard        busyness // by the watchers, last

	// The drain stops the pool after it has been quiet this long, and at the
	// deadline at the latest. Both are known only while limited is true.
	limited  bool
	quiet    time.Duration
	deadline instant
	givenUp  inspect.Loss
}

// busyness is how much a pool has left to do.
type busyness int

const (
	idle busyness = iota
	onlyReporting
	busy
)

func (p *Pool) busynessLocked() busyness {
	switch {
	case p.queue.Len() > 0 || p.workers.active() > 0:
		return busy
	case p.reporter.unreported > 0:
		return onlyReporting
	default:
		return idle
	}
}

// notice tells the watchers of a change. The fast paths need not call it, because the
// pool is busy both before and after them.
func (d *drainWatch) notice(now busyness) {
	if now != d.heard {
		d.heard = now
		d.signal()
	}
}

func (d *drainWatch) signal() {
	for _, watcher := range d.watchers {
		select {
		case watcher <- struct{}{}:
		default:
		}
	}
}

// horizon returns when the drain would stop the pool, as things stand.
func (d *drainWatch) horizon() instant {
	if !d.limited {
		return never
	}
	return min(d.lastAccepted.Add(d.quiet), d.deadline)
}

func (d *drainWatch) acceptedLocked() {
	p := d.pool
	d.lastAccepted = p.nowLocked()
	if warning := d.warning; warning != "" {
		d.warning = ""
		p.sched.afterUnlock(func() { p.log.warn(context.Background(), warning) })
	}
}

// giveUpLocked abandons a job that could not start before the horizon.
func (d *drainWatch) giveUpLocked(j job) {
	p := d.pool
	why := p.reporter.causeLocked(inspect.Shutdown)
	why.tooLate = true
	a := p.reporter.abandonForLocked(j, why)
	addToLoss(&d.givenUp, a)
	p.reporter.addLocked(a)
}

func addToLoss(loss *inspect.Loss, a abandoned) {
	switch a.kind {
	case inspect.Dropped:
		loss.Dropped++
	case inspect.Failed:
		loss.Retries++
	}
}

// comesTooLateLocked reports whether a job that was accepted now would be given up.
func (d *drainWatch) comesTooLateLocked(x *extras) bool {
	p := d.pool
	horizon := min(p.nowLocked().Add(d.quiet), d.deadline)
	return p.isDelayedLocked(x) && x.due >= horizon || d.rateHoldsUntilLocked(horizon)
}

func (d *drainWatch) rateHoldsUntilLocked(horizon instant) bool {
	p := d.pool
	return p.rate.limited() && !p.rate.allows(p.nowLocked()) && p.rate.next() >= horizon
}

// giveUpRateLimitedLocked ends the waits that the rate limit would drag past the horizon.
func (d *drainWatch) giveUpRateLimitedLocked() {
	p := d.pool
	for p.queue.Len() > 0 && d.rateHoldsUntilLocked(d.horizon()) {
		d.giveUpLocked(p.queue.PopAny())
	}
	if d.comesTooLateLocked(nil) {
		for w := range p.admission.waiters.all.All {
			w.decideLocked(p.refusalLocked(ErrShutdown, tooLateForDrain))
		}
	}
}

func (p poolInside) BeginDrain() {
	p.lock()
	defer p.scheduleAndUnlock()
	if !p.drain.begun {
		p.announceStoppingLocked()
		p.drain.begun, p.drain.lastAccepted = true, p.nowLocked()
	}
}

func (p poolInside) GiveUpAfter(quiet time.Duration, deadline time.Time) {
	p.lock()
	defer p.scheduleAndUnlock()
	d := &p.drain
	if d.limited = !deadline.IsZero(); !d.limited {
		return
	}
	d.quiet, d.deadline = max(quiet, 0), p.instantOf(deadline)
	p.queue.Advance(p.nowLocked())
	late := p.queue.DelayedUntil(d.horizon())
	slices.SortFunc(late, func(a, b *queue.Entry[extras]) int { return cmp.Compare(a.Job.Since, b.Job.Since) })
	for _, entry := range late {
		p.drain.giveUpLocked(p.queue.Remove(entry))
	}
}

func (p poolInside) Activity() inspect.Activity {
	p.lock()
	defer p.unlock()
	activity := inspect.Activity{
		Idle: p.busynessLocked() == idle, Queued: p.queue.Len(), Active: p.workers.active(),
		Reporting: p.reporter.unreported - p.reporter.returning,
		Accepted:  p.put.accepted, GivenUp: p.drain.givenUp,
		InTerminatedHook: p.state == Tidying && len(p.hooks.onTerminated) > 0,
	}
	if p.drain.begun {
		activity.LastAccepted = p.timeOf(p.drain.lastAccepted)
	}
	return activity
}

func (p poolInside) Notify(changed chan<- struct{}) (stop func()) {
	p.lock()
	defer p.unlock()
	p.drain.watchers = append(p.drain.watchers, changed)
	return func() {
		p.lock()
		defer p.unlock()
		p.drain.watchers = slices.DeleteFunc(p.drain.watchers, func(c chan<- struct{}) bool { return c == changed })
	}
}

func (p poolInside) WarnOnAccept(message string) {
	p.lock()
	defer p.unlock()
	p.drain.warning = message
}

func (p poolInside) Close() {
	p.lock()
	defer p.scheduleAndUnlock()
	p.moveToLocked(Shutdown)
}

func (p poolInside) Stop() (loss inspect.Loss) {
	p.lock()
	_, jobs := p.stopLocked()
	for _, a := range jobs {
		addToLoss(&loss, a)
	}
	loss.Cancelled = slices.DeleteFunc(p.workers.describeRunningLocked(), func(task inspect.Task) bool { return task.Stored })
	p.reporter.addLocked(jobs...)
	p.scheduleAndUnlock()
	sortLongestFirst(loss.Cancelled)
	return loss
}

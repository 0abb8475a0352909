package executor

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/poolhouse/poolhouse/executor/internal/queue"
	"github.com/poolhouse/poolhouse/internal/chans"
	"github.com/poolhouse/poolhouse/internal/inside"
	"github.com/poolhouse/poolhouse/internal/inspect"
)

// drainWatch is what a pool keeps for the registry's drain.
type drainWatch struct {
	drainClock // which restarts with each task that the pool accepts
	pool       *Pool
	// begun is true from the pool's drain on, and sourcesBegun from that of either source.
	begun, sourcesBegun bool
	warning             string
	watchers            []chan<- struct{}
	heard               busyness // by the watchers, last
	givenUp             inside.Loss
}

// drainClock says when a drain will stop some tasks: wait after since, and at the
// deadline at the latest. Both are known only while limited is true.
type drainClock struct {
	limited         bool
	wait            time.Duration
	since, deadline instant
}

func (c *drainClock) limit(p *Pool, wait time.Duration, deadline time.Time) {
	c.limited, c.wait, c.deadline = !deadline.IsZero(), max(wait, 0), p.instantOf(deadline)
}

// horizon returns when the drain would stop the tasks, as things stand.
func (c *drainClock) horizon() instant {
	if !c.limited {
		return never
	}
	return min(c.since.Add(c.wait), c.deadline)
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
		chans.Notify(watcher)
	}
}

// isPastHorizonLocked reports whether a delayed job is due only after a drain will have stopped it.
func (p *Pool) isPastHorizonLocked(x *extras) bool {
	s := x.submission()
	return p.drain.limited && x.due >= p.drain.horizon() || s != nil && s.source.limited && x.due >= s.source.horizon()
}

func (d *drainWatch) acceptedLocked() {
	p := d.pool
	d.since = p.nowLocked()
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

func addToLoss(loss *inside.Loss, a abandoned) {
	switch a.kind {
	case inside.Dropped:
		loss.Dropped++
	case inside.Failed:
		loss.Retries++
	}
}

// comesTooLateLocked reports whether a job that was accepted now would be given up.
func (d *drainWatch) comesTooLateLocked(x *extras) bool {
	p := d.pool
	horizon := min(p.nowLocked().Add(d.wait), d.deadline)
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

// BeginDrain implements [inside.Tasks].
func (p poolInside) BeginDrain(since time.Time) {
	p.lock()
	defer p.scheduleAndUnlock()
	if !p.drain.begun {
		p.announceStoppingLocked()
		p.drain.begun, p.drain.since = true, p.instantOf(since)
	}
}

// GiveUpAfter implements [inside.Tasks].
func (p poolInside) GiveUpAfter(wait time.Duration, deadline time.Time) {
	p.lock()
	defer p.scheduleAndUnlock()
	p.drain.limit(p.Pool, wait, deadline)
	p.giveUpDelayedLocked()
}

// giveUpDelayedLocked follows a change of a horizon.
func (p *Pool) giveUpDelayedLocked() {
	p.queue.Advance(p.nowLocked())
	late := p.queue.DelayedWhere(func(e *queue.Entry[extras]) bool { return p.isPastHorizonLocked(e.Job.Extras) })
	slices.SortFunc(late, func(a, b *queue.Entry[extras]) int { return cmp.Compare(a.Job.Since, b.Job.Since) })
	for _, entry := range late {
		p.drain.giveUpLocked(p.queue.Remove(entry))
	}
}

// Activity implements [inside.Tasks].
func (p poolInside) Activity() inside.Activity {
	p.lock()
	defer p.unlock()
	return inside.Activity{
		Idle: p.busynessLocked() == idle, Accepted: p.put.accepted, Since: p.timeOf(p.drain.since),
		Reporting: p.reporter.unreported - p.reporter.returning, GivenUp: p.drain.givenUp,
		InTerminatedHook: p.state == Tidying && len(p.hooks.onTerminated) > 0,
	}
}

// Notify sends on changed, without blocking, until stop is called. It does so whenever
// the pool turns idle or busy, is stopped, is left with nothing to do but report its
// drops, has reported the last of them, or has ended the last task of a source.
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

// WarnOnAccept logs message once, when the next task is accepted.
func (p poolInside) WarnOnAccept(message string) {
	p.lock()
	defer p.unlock()
	p.drain.warning = message
}

// Close is Shutdown without the wait.
func (p poolInside) Close() {
	p.lock()
	defer p.scheduleAndUnlock()
	p.moveToLocked(Shutdown)
}

// Stop implements [inside.Tasks]. It stops the pool as ShutdownNow does.
func (p poolInside) Stop() (loss inside.Loss) {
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

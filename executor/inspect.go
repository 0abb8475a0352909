package executor

import (
	"slices"
	"sync"
	"time"

	"github.com/poolhouse/poolhouse/internal/inspect"
)

func init() {
	inspect.Of = func(pool interface{ Prestart() }) inspect.Pool { return inspector{pool.(*Pool)} }
}

// inspector implements inspect.Pool, where its methods are documented.
type inspector struct{ *Pool }

// drainWatch is what a pool keeps for the registry's drain.
type drainWatch struct {
	begun        bool
	lastAccepted time.Time
	warning      string
	watchers     []chan<- struct{}
	wasIdle      bool // as the watchers last heard
}

func (p *Pool) acceptedWhileDrainingLocked() {
	p.drain.lastAccepted = time.Now()
	if p.drain.warning != "" {
		p.onUnlock.warning, p.drain.warning = p.drain.warning, ""
	}
}

// notifyWatchersLocked sees every change: the shortcuts need a busy worker, and leave one.
func (p *Pool) notifyWatchersLocked() {
	if idle := p.idleLocked(); idle != p.drain.wasIdle {
		p.drain.wasIdle = idle
		p.signalWatchersLocked()
	}
}

func (p *Pool) signalWatchersLocked() {
	for _, watcher := range p.drain.watchers {
		select {
		case watcher <- struct{}{}:
		default:
		}
	}
}

func (p inspector) BeginDrain() {
	p.lock()
	defer p.unlock()
	if !p.drain.begun {
		p.announceStoppingLocked()
		p.drain.begun, p.drain.lastAccepted = true, time.Now()
	}
}

func (p inspector) Activity() inspect.Activity {
	p.lock()
	defer p.unlock()
	return inspect.Activity{
		Idle: p.idleLocked(), Queued: p.queue.len(), Active: p.activeLocked(), Reporting: p.reporting,
		Accepted: p.gate.accepted, LastAccepted: p.drain.lastAccepted,
		InTerminatedHook: p.state == Tidying && len(p.hooks.onTerminated) > 0,
	}
}

func (p inspector) Notify(changed chan<- struct{}) (stop func()) {
	p.lock()
	defer p.unlock()
	p.drain.wasIdle = p.idleLocked()
	p.drain.watchers = append(p.drain.watchers, changed)
	return func() {
		p.lock()
		defer p.unlock()
		p.drain.watchers = slices.DeleteFunc(p.drain.watchers, func(c chan<- struct{}) bool { return c == changed })
	}
}

func (p inspector) WarnOnAccept(message string) {
	p.lock()
	defer p.unlock()
	p.drain.warning = message
}

func (p inspector) Close() {
	p.lock()
	defer p.unlock()
	p.advanceLocked(Shutdown)
}

func (p inspector) Stop() inspect.Loss {
	_, drops, cancelled := p.stop()
	p.reportDropsAside(drops)
	return inspect.Loss{Dropped: len(drops), Cancelled: longestFirst(cancelled)}
}

func (p inspector) WarnIfStuck(after time.Duration) {
	p.lock()
	defer p.unlock()
	if after != p.timing.stuckAfter {
		p.timing.stuckAfter, p.timing.stuckCheck = after, p.now()
		p.retimeLocked()
	}
}

func (p inspector) Observe() (stop func()) {
	add := func(observers int) {
		p.lock()
		defer p.unlock()
		p.timing.observers += observers
		p.retimeLocked()
	}
	add(1)
	return sync.OnceFunc(func() { add(-1) })
}

func (p inspector) Details() inspect.Details {
	p.mu.Lock()
	details := inspect.Details{
		Dropped: p.counts.dropped, Waited: p.timing.waited, Ran: p.timing.ran,
		Blocked: p.blocked.Len(), StuckAfter: p.timing.stuckAfter,
	}
	running := p.describeRunningLocked()
	p.mu.Unlock()
	details.Running = longestFirst(running)
	return details
}

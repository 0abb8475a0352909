package executor

import (
	"sync/atomic"

	"github.com/poolhouse/poolhouse/internal/inspect"
)

// tally counts and times a pool's tasks. It is guarded by Pool.mu.
//
// Tasks are timed only while the pool is watched, because reading the clock costs
// about as much as all the rest of a task's passage.
type tally struct {
	succeeded, failed, panicked uint64
	watched                     atomic.Bool // written under both locks
	observers                   int
	waited, ran                 inspect.Histogram
	names                       nameTable // filled only while there are observers

	watchedSince                              instant
	pool                                      *Pool
	rejected, retried, callerRan              uint64
	overflowed, overflowedKey, ranOnSubmitter uint64
	dropped                                   [inspect.DropReasons]uint64
	handedBack                                uint64 // stored tasks that left without an end
	stored                                    int    // stored tasks that are queued or running
}

// attemptEnded counts the runner's attempt. The time is 0 unless the pool is watched.
func (t *tally) attemptEnded(r *runner, now instant) {
	if r.err == nil && now == 0 { // small enough to be inlined
		t.succeeded++
	} else {
		t.countAndTime(r, now)
	}
}

func (t *tally) countAndTime(r *runner, now instant) {
	switch {
	case r.err == nil:
		t.succeeded++
	case r.outcome == handedBack, r.outcome == toBeRetried && r.job.Ticket.stored():
		t.handedBack++
	case r.outcome == toBeRetried:
	case r.outcome == panicked:
		t.panicked++
		fallthrough
	default:
		t.failed++
	}
	if now == 0 {
		return
	}
	ran := now.Sub(r.startedAt)
	t.ran.Add(ran)
	if t.observers == 0 {
		return
	}
	name := t.names.entry(r.job.Name)
	name.Ran.Add(ran)
	switch {
	case r.err == nil:
		name.Succeeded++
	case r.outcome == toBeRetried:
		name.Retried++
	case r.outcome != handedBack:
		name.Failed++
	}
}

func (t *tally) retryGivenUp(name string) {
	t.failed++
	if t.observers > 0 {
		t.names.entry(name).Failed++
	}
}

func (t *tally) nowIfWatchedLocked() instant {
	if !t.watched.Load() {
		return 0
	}
	return t.pool.nowLocked()
}

// retimeLocked turns the clocks on or off after a change in who needs them.
func (t *tally) retimeLocked() {
	p := t.pool
	watched := t.observers > 0 || p.stuck.after > 0
	if was := t.watched.Swap(watched); watched && !was {
		t.watchedSince = p.nowLocked()
		for r := range p.crew.running {
			r.startedAt = t.watchedSince
		}
	}
	p.gate.timed = watched || p.settings.QueueTimeout > 0
}

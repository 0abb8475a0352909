package executor

import (
	"cmp"
	"slices"
	"time"

	"github.com/poolhouse/poolhouse/executor/internal/list"
	"github.com/poolhouse/poolhouse/internal/chans"
)

// Nearly every deadlock is found at once, by the last task to join it. This file finds the
// others, from the pool's alarm, so that a blocked task needs no timer and never wakes.

const (
	// deadlockRecheck is how often a pool looks for those that arose later, as when Max is lowered.
	deadlockRecheck = time.Second
	// briefWait is the longest that a Get stays unknown to the search: see promise.brief.
	briefWait = 10 * time.Millisecond
)

// deadlockWatch is guarded by the pool's locks. Its times are 0 while nothing is due.
type deadlockWatch struct {
	blocked               list.List[blockedTask] // the tasks, of any pool, that wait for this one
	recheckAt, briefUntil instant
}

func (w *deadlockWatch) nextCheck() instant {
	return min(cmp.Or(w.recheckAt, never), cmp.Or(w.briefUntil, never))
}

func (p *Pool) watchBlocked(b *blockedTask) {
	p.lock()
	w := &p.deadlocks
	if w.blocked.PushBack(&b.inPool, b); w.recheckAt != 0 {
		p.unlock()
		return
	}
	w.recheckAt = p.nowLocked().Add(deadlockRecheck)
	p.scheduleAndUnlock()
}

func (p *Pool) forgetBlocked(b *blockedTask) {
	p.lock()
	defer p.unlock()
	p.deadlocks.blocked.Remove(&b.inPool)
}

func (p *Pool) checkForDeadlocksLocked() {
	w, now := &p.deadlocks, p.nowLocked()
	if w.briefUntil != 0 && w.briefUntil <= now {
		w.briefUntil = 0
		for r := range p.workers.running {
			if x := r.job.Extras; x.awaited() {
				x.promise.brief.close()
			}
		}
	}
	if w.recheckAt != 0 && w.recheckAt <= now {
		if w.recheckAt = 0; w.blocked.Len() > 0 {
			w.recheckAt = now.Add(deadlockRecheck)
			blocked := slices.Collect(w.blocked.All)
			p.sched.afterUnlock(func() { recheck(blocked) })
		}
	}
}

// recheck wakes a task to act on each deadlock that these are in.
func recheck(blocked []*blockedTask) {
	var latest deadlockSearch // that found one
	for _, b := range blocked {
		blockedTasks.mu.Lock()
		switch {
		case b.supposed != nil:
			chans.Notify(b.lookAgain)
		case blockedTasks.byGoroutine[b.goroutine] == b && !latest.reached[b.goroutine]:
			if search, why := b.findDeadlock(); why != "" {
				latest = search
				chans.Notify(search.best.lookAgain)
			}
		}
		blockedTasks.mu.Unlock()
	}
}

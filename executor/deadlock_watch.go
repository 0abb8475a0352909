package executor

import (
	"cmp"
	"slices"
	"time"

	"github.com/poolhouse/poolhouse/executor/internal/list"
	"github.com/poolhouse/poolhouse/internal/chans"
)

// Nearly every deadlock is found at once, by the last task to join it. This file finds the
// others, soon after the pool has changed, so that a blocked task needs no timer and never wakes.

const (
	// recheckPerTask is how long after a change the pool looks, for each task that waits for
	// it. Looking takes about a hundredth of that. It looks every longestRecheck in any case.
	recheckPerTask, longestRecheck = 100 * time.Microsecond, time.Second
	// briefWait is the longest that a Get stays unknown to the search: see promise.brief.
	briefWait = 10 * time.Millisecond
)

// deadlockWatch is guarded by the pool's locks. Its times are 0 while nothing is due.
type deadlockWatch struct {
	blocked               list.List[blockedTask] // the tasks, of any pool, that wait for this one
	recheckAt, briefUntil instant
	wayOut                *runner // see findDeadlock; guarded by blockedTasks.mu instead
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
	w.recheckAt = p.nowLocked().Add(longestRecheck)
	p.scheduleAndUnlock()
}

func (p *Pool) forgetBlocked(b *blockedTask) {
	p.lock()
	defer p.unlock()
	p.deadlocks.blocked.Remove(&b.inPool)
}

// watchForDeadlocksLocked follows each change to the pool.
func (p *Pool) watchForDeadlocksLocked() {
	w := &p.deadlocks
	switch {
	case w.blocked.Len() == 0:
		w.recheckAt = 0
	case w.recheckAt <= p.nowLocked():
		w.recheckAt = p.nowLocked().Add(longestRecheck)
		blocked := slices.Collect(w.blocked.All)
		p.sched.afterUnlock(func() { recheck(blocked) })
	default:
		w.recheckAt = min(w.recheckAt, p.nowLocked().Add(time.Duration(w.blocked.Len())*recheckPerTask))
	}
}

// endBriefWaitsLocked is for the alarm.
func (p *Pool) endBriefWaitsLocked() {
	if w := &p.deadlocks; w.briefUntil != 0 && w.briefUntil <= p.nowLocked() {
		w.briefUntil = 0
		for r := range p.workers.running {
			if x := r.job.Extras; x.awaited() {
				x.promise.brief.close()
			}
		}
	}
}

// recheck wakes a task to act on each deadlock that these are in.
func recheck(blocked []*blockedTask) {
	var latest deadlockSearch // that found one
	moving := map[*blockedTask]bool{}
	for _, b := range blocked {
		blockedTasks.mu.Lock()
		switch {
		case b.supposed != nil:
			chans.Notify(b.lookAgain)
		case blockedTasks.byGoroutine[b.goroutine] == b && !latest.reached[b.goroutine] && !moving[b]:
			if search, why := b.findDeadlock(moving); why != "" {
				latest = search
				chans.Notify(search.best.lookAgain)
			}
		}
		blockedTasks.mu.Unlock()
	}
}

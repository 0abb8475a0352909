package executor

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/poolhouse/poolhouse/executor/internal/queue"
	"github.com/poolhouse/poolhouse/internal/inside"
	"github.com/poolhouse/poolhouse/internal/inspect"
)

// door lets poolhouse's own packages reach a [poolInside], with inside.Of(pool).
type door = inside.Door[poolInside]

// poolInside is what they may do with a pool, and users may not. The methods for
// the stop are in drain.go and stophooks.go.
type poolInside struct{ *Pool }

// Source returns the way in for the scheduler and the store.
func (p poolInside) Source() *source { return &p.source }

// FlushLog writes the counts that the pool's throttled lines hold back, for a process that is about to end.
func (p poolInside) FlushLog() { p.log.close() }

// PauseForAll sets or lifts a hold that is apart from that of Pause.
func (p poolInside) PauseForAll(held bool) { p.setHold(pausedForAll, held) }

// IsPaused reports whether either pause holds the pool.
func (p poolInside) IsPaused() bool {
	p.lock()
	defer p.unlock()
	return p.holds&anyPause != 0
}

// SetDefaultMaxBackoff gives the Retry.MaxBackoff that the pool got because its
// configuration chose none, or 0.
func (p poolInside) SetDefaultMaxBackoff(d time.Duration) { p.defaultMaxBackoff.Store(int64(d)) }

// WarnIfStuck logs tasks that run longer than after. Zero turns that off.
func (p poolInside) WarnIfStuck(after time.Duration) {
	p.lock()
	defer p.scheduleAndUnlock()
	p.warnIfStuckLocked(after)
}

func (p poolInside) warnIfStuckLocked(after time.Duration) {
	if after != p.stuck.after {
		p.stuck.after, p.stuck.nextCheck = after, p.nowLocked()
		p.counters.retimeLocked()
	}
}

// Update is Reconfigure, Pause or Resume, and WarnIfStuck in one step, so that no other
// change falls between reading and writing. change runs under the locks.
func (p poolInside) Update(change func(s Settings, isPaused bool) (_ Settings, pause bool, stuckAfter time.Duration)) error {
	p.lock()
	defer p.scheduleAndUnlock()
	settings, pause, stuckAfter := change(*p.settings, p.holds&paused != 0)
	if p.holds &^= paused; pause {
		p.holds |= paused
	}
	p.warnIfStuckLocked(stuckAfter)
	return p.reconfigureLocked(settings)
}

// Observe times the pool's tasks, and counts them by name, until stop is called.
func (p poolInside) Observe() (stop func()) {
	add := func(observers int) {
		p.lock()
		defer p.scheduleAndUnlock()
		p.counters.observers += observers
		p.counters.retimeLocked()
	}
	add(1)
	return sync.OnceFunc(func() { add(-1) })
}

// Snapshot returns all that there is to know of the pool, from one instant.
func (p poolInside) Snapshot() (Settings, Stats, inspect.Details) {
	p.lock()
	c := &p.counters
	settings, stats := *p.settings, p.statsLocked()
	d := inspect.Details{
		Dropped: c.dropped, Waited: c.waited, Ran: c.ran, Running: p.workers.describeRunningLocked(),
		Blocked: p.admission.waiters.blocked, StuckAfter: p.stuck.after, Draining: p.drain.begun,
		Overflowed: c.overflowed, OverflowedKey: c.overflowedKey, RanOnSubmitter: c.ranOnSubmitter,
		Ready: p.queue.Ready(), Retrying: p.queue.Count(queue.Retry), RateLimited: p.rate.awaited,
		PausedForAll: p.holds&pausedForAll != 0, Stored: c.stored, Names: c.names.sorted(),
		Snoozing: p.queue.Count(queue.Snoozed), CrowdedOut: c.crowdedOut, Endings: c.endings,
	}
	d.SlowStart, d.SinceOverflow = p.limiter != nil && p.limiter.InSlowStart(), p.nowLocked().Sub(c.overflowedAt)
	if stats.BreakerOpen {
		d.BreakerOpenFor = p.nowLocked().Sub(p.breaker.OpenedAt())
		if next, certain := p.nextTrialLocked(); certain {
			d.NextTrial = next.Sub(p.nowLocked())
		}
	}
	d.WaitingForKey, d.BusiestKey, d.WaitingForBusiestKey = p.queue.BehindKeys()
	if oldest := p.queue.Oldest(); oldest != never && c.timed.Load() {
		d.OldestQueued = max(0, p.nowLocked().Sub(cmp.Or(oldest, c.timedSince)))
	}
	p.unlock()
	sortLongestFirst(d.Running)
	return settings, stats, d
}

func (ws *workerSet) describeRunningLocked() (tasks []inspect.Task) {
	now := ws.pool.counters.nowIfTimedLocked()
	for r := range ws.running {
		tasks = append(tasks, r.describe(now))
	}
	return tasks
}

func (r *runner) describe(now instant) inspect.Task {
	info := r.pool.infoOf(&r.job)
	task := inspect.Task{
		Name: info.Name, Key: info.Key, Worker: r.worker, Goroutine: r.goroutine.Load(),
		Stored: r.job.Extras.stored(), Scheduled: r.job.Extras.scheduled(),
	}
	if now != 0 {
		task.Age = now.Sub(r.startedAt)
	}
	return task
}

func sortLongestFirst(tasks []inspect.Task) {
	slices.SortStableFunc(tasks, func(a, b inspect.Task) int { return cmp.Compare(b.Age, a.Age) })
}

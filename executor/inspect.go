package executor

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/poolhouse/poolhouse/executor/internal/queue"
	"github.com/poolhouse/poolhouse/internal/inspect"
)

func init() {
	inspect.Of = func(pool interface{ Prestart() }) inspect.Pool { return poolInside{pool.(*Pool)} }
	inspect.DueAt = func(ctx context.Context) time.Time {
		if task := enclosingTask(ctx); task != nil && task.due != 0 {
			return task.runner.pool.timeOf(task.due)
		}
		return time.Time{}
	}
}

// inspector implements inspect.Pool, where its methods are documented. Those for
// the drain are in drain.go, and Submit is in submission.go.
type poolInside struct{ *Pool }

func (p poolInside) WarnIfStuck(after time.Duration) {
	p.lock()
	defer p.scheduleAndUnlock()
	if after != p.stuck.after {
		p.stuck.after, p.stuck.nextCheck = after, p.nowLocked()
		p.counters.retimeLocked()
	}
}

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

func (p poolInside) Details() inspect.Details {
	_, _, details := p.Snapshot()
	return details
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
		Stored: c.stored, Names: c.names.sorted(),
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
	task := inspect.Task{Name: info.Name, Key: info.Key, Worker: r.worker, Goroutine: r.goroutine.Load(), Stored: r.job.Extras.stored()}
	if now != 0 {
		task.Age = now.Sub(r.startedAt)
	}
	return task
}

func sortLongestFirst(tasks []inspect.Task) {
	slices.SortStableFunc(tasks, func(a, b inspect.Task) int { return cmp.Compare(b.Age, a.Age) })
}

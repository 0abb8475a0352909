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
	inspect.Of = func(pool interface{ Prestart() }) inspect.Pool { return inspector{pool.(*Pool)} }
	inspect.DueAt = func(ctx context.Context) time.Time {
		if task := enclosingTask(ctx); task != nil && task.due != 0 {
			return task.runner.pool.timeOf(task.due)
		}
		return time.Time{}
	}
}

// inspector implements inspect.Pool, where its methods are documented. Those for
// the drain are in drain.go, and Submit is in submission.go.
type inspector struct{ *Pool }

func (p inspector) WarnIfStuck(after time.Duration) {
	p.lock()
	defer p.scheduleAndUnlock()
	if after != p.stuck.after {
		p.stuck.after, p.stuck.nextCheck = after, p.nowLocked()
		p.tally.retimeLocked()
	}
}

func (p inspector) Observe() (stop func()) {
	add := func(observers int) {
		p.lock()
		defer p.scheduleAndUnlock()
		p.tally.observers += observers
		p.tally.retimeLocked()
	}
	add(1)
	return sync.OnceFunc(func() { add(-1) })
}

func (p inspector) Details() inspect.Details {
	_, _, details := p.Snapshot()
	return details
}

// Snapshot returns all that there is to know of the pool, from one instant.
func (p inspector) Snapshot() (Settings, Stats, inspect.Details) {
	p.lock()
	t := &p.tally
	settings, stats := *p.settings, p.statsLocked()
	d := inspect.Details{
		Dropped: t.dropped, Waited: t.waited, Ran: t.ran, Running: p.crew.describeRunningLocked(),
		Blocked: p.admission.waiters.blocked, StuckAfter: p.stuck.after, Draining: p.drain.begun,
		Overflowed: t.overflowed, OverflowedKey: t.overflowedKey, RanOnSubmitter: t.ranOnSubmitter,
		Ready: p.queue.Ready(), Retrying: p.queue.Count(queue.Retry), RateLimited: p.pace.awaited,
		Stored: t.stored, Names: t.names.sorted(),
	}
	d.WaitingForKey, d.BusiestKey, d.WaitingForBusiestKey = p.queue.BehindKeys()
	if oldest := p.queue.Oldest(); oldest != never && t.watched.Load() {
		d.OldestQueued = max(0, p.nowLocked().Sub(cmp.Or(oldest, t.watchedSince)))
	}
	p.unlock()
	sortLongestFirst(d.Running)
	return settings, stats, d
}

func (c *crew) describeRunningLocked() (tasks []inspect.Task) {
	now := c.pool.tally.nowIfWatchedLocked()
	for r := range c.running {
		tasks = append(tasks, r.describe(now))
	}
	return tasks
}

func (r *runner) describe(now instant) inspect.Task {
	info := r.pool.infoOf(&r.job)
	task := inspect.Task{Name: info.Name, Key: info.Key, Worker: r.worker, Goroutine: r.goroutine.Load(), Stored: r.job.Ticket.stored()}
	if now != 0 {
		task.Age = now.Sub(r.startedAt)
	}
	return task
}

func sortLongestFirst(tasks []inspect.Task) {
	slices.SortStableFunc(tasks, func(a, b inspect.Task) int { return cmp.Compare(b.Age, a.Age) })
}

package part

import (
	"context"
	"sync"
	"time"
)

const (
	// longestGrace is how long cancelled tasks are awaited, as in the registry's drain.
	longestGrace = time.Second
	// lookEvery is how often a stop checks whether the tasks have ended.
	lookEvery = 5 * time.Millisecond
)

// AwaitTasks is the stop of the fx hook that comes before those of the handlers'
// dependencies. It ends the fetching, and gives each pool's tasks their share of the
// drain's budget. Stored tasks that outlast it are cancelled, and go back to the store.
func (p *Part) AwaitTasks(ctx context.Context) {
	defer p.pools.PauseBudget()
	r := p.replica.Load()
	var pools sync.WaitGroup
	for name, settings := range p.pools.Config().Pools {
		switch {
		case settings.Durable && r != nil:
			deadline := p.pools.StopDeadline(ctx, name)
			pools.Go(func() {
				idle := func() bool { return !r.IsRunning(name) }
				if !waitUntil(ctx, deadline, idle) {
					r.CancelTasks(name)
					waitUntil(ctx, graceEnd(ctx), idle)
				}
			})
		case p.isRunningInMemory(name):
			deadline := p.pools.StopDeadline(ctx, name)
			// What is left then is the drain's to stop and to report.
			pools.Go(func() { waitUntil(ctx, deadline, func() bool { return !p.isRunningInMemory(name) }) })
		}
	}
	pools.Wait()
}

// isRunningInMemory is false once a pool has only tasks that wait for their time
// or for a resume. The drain decides whether those are worth waiting for.
func (p *Part) isRunningInMemory(name string) bool {
	p.mu.Lock()
	unfinished := p.inMemory.countByPool[name]
	p.mu.Unlock()
	if unfinished == 0 {
		return false
	}
	pool, err := p.pools.Get(name)
	if err != nil {
		return false
	}
	stats := pool.Stats()
	return stats.Active > 0 || stats.Queued > stats.Delayed && !stats.Paused
}

// graceEnd leaves at least half of ctx's time to the hooks that follow.
func graceEnd(ctx context.Context) time.Time {
	grace := longestGrace
	if limit, set := ctx.Deadline(); set {
		grace = min(grace, time.Until(limit)/2)
	}
	return time.Now().Add(grace)
}

// waitUntil reports whether the condition came true before the deadline and ctx's end.
func waitUntil(ctx context.Context, deadline time.Time, condition func() bool) bool {
	for !condition() {
		left := time.Until(deadline)
		if left <= 0 || ctx.Err() != nil {
			return false
		}
		time.Sleep(min(left, lookEvery))
	}
	return true
}

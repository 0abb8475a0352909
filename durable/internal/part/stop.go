package part

import (
	"context"
	"sync"
	"time"

	"github.com/poolhouse/poolhouse/internal/inspect"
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
		case p.hasTasksInMemory(name):
			deadline := p.pools.StopDeadline(ctx, name)
			pools.Go(func() { p.awaitInMemory(ctx, name, deadline) })
		}
	}
	pools.Wait()
}

func (p *Part) hasTasksInMemory(pool string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.inMemory.byPool[pool]) > 0
}

// awaitInMemory waits for the pool's tasks, but not for a delay or a retry that would
// end after the deadline. The drain reports those, and stops whatever is left.
func (p *Part) awaitInMemory(ctx context.Context, pool string, deadline time.Time) {
	var handles []inspect.Handle
	p.mu.Lock()
	p.inMemory.giveUpAt[pool] = deadline
	for task := range p.inMemory.byPool[pool] {
		if task.handle != nil {
			handles = append(handles, task.handle)
		}
	}
	p.mu.Unlock()
	for _, handle := range handles {
		handle.GiveUpAfter(deadline)
	}

	waitUntil(ctx, deadline, func() bool { return !p.hasTasksInMemory(pool) })

	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.inMemory.giveUpAt, pool)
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

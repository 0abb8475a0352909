package registry

import (
	"context"
	"slices"
	"time"

	"go.uber.org/zap"
)

// longestGrace is how long a drain waits for cancelled tasks to return.
const longestGrace = time.Second

const lateTaskWarning = "a task was accepted after the drain had returned, so what it needs may be closed: " +
	"its submitter stops too late; make that depend on the value given to lifecycle.DrainBefore, " +
	"or stop it before calling Drain"

// Drain begins the shutdown, and waits until all pools are idle at the same
// moment. They stay open meanwhile, because tasks submit to other pools, and
// those that finish in time stay open afterwards.
//
// The first call closes [executor.Stopping], and stops the pools that have
// waitForTasksToCompleteOnShutdown off. All calls share one budget: the longest
// awaitTermination, counted from the first. If ctx has a deadline, the call also
// leaves a fifth of the remaining time for whatever stops next; if ctx is
// cancelled, its time is up.
//
// A pool that still has work is stopped, as by [executor.Pool.ShutdownNow], when
// the time is up or when it has accepted nothing for its own awaitTermination.
// Drain waits up to a second for the cancelled tasks to return, and reports the
// loss as [ErrWorkLost]. Calls that begin later ignore that pool.
//
// A task or handler that calls Drain waits for itself until the time is up.
func (r *Registry) Drain(ctx context.Context) error {
	if ctx == nil {
		return errNilContext
	}
	d := r.joinDrain(ctx)
	d.wait()
	for _, m := range d.members {
		m.inside.WarnOnAccept(lateTaskWarning)
	}
	return d.report()
}

// Shutdown is [Registry.Drain], after which it closes every pool and, within the
// same budget, waits for their terminated hooks. It may follow a Drain, and may
// be repeated.
func (r *Registry) Shutdown(ctx context.Context) error {
	if ctx == nil {
		return errNilContext
	}
	d := r.joinDrain(ctx)
	d.wait()
	for _, m := range d.members {
		m.inside.Close()
	}
	d.wait() // for tasks accepted just before their pool closed
	d.awaitTermination()
	r.refusals.Close()
	return d.report()
}

// drain is one call of Drain or Shutdown.
type drain struct {
	registry *Registry
	ctx      context.Context
	members  []*member     // those that no drain had given up on when this one began
	deadline time.Time     // when pools with work are stopped; never before the call began
	cutFrom  time.Duration // the budget, if ctx's deadline brought that forward
}

func (r *Registry) joinDrain(ctx context.Context) *drain {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	if r.drainBegan.IsZero() {
		r.drainBegan = now
		r.beginDrainLocked()
	}

	d := &drain{registry: r, ctx: ctx}
	var budget time.Duration
	for _, m := range r.members() {
		budget = max(budget, m.config.AwaitTermination)
		if m.loss == nil {
			d.members = append(d.members, m)
		}
	}
	left := max(0, budget-now.Sub(r.drainBegan))
	if deadline, ok := ctx.Deadline(); ok {
		available := max(0, deadline.Sub(now))
		if usable := available - available/5; usable < left {
			left, d.cutFrom = usable, budget
		}
	}
	d.deadline = now.Add(left)
	return d
}

func (r *Registry) beginDrainLocked() {
	for _, m := range r.members() {
		m.rejectedBefore = m.pool.Stats().Rejected
	}
	for _, m := range r.members() {
		// Stop first, or workers that heed Stopping would go on to the queue.
		if !m.config.WaitForTasksToCompleteOnShutdown {
			if lost := m.inside.Stop(); lost.Dropped+len(lost.Cancelled) > 0 {
				r.log.Warn("pool stopped without finishing, as waitForTasksToCompleteOnShutdown is false",
					zap.String("pool", m.name), zap.Int("dropped", lost.Dropped), zap.Int("cancelled", len(lost.Cancelled)))
			}
		}
		m.inside.BeginDrain()
	}
}

// wait returns when every pool is idle, or stopped and past its grace.
func (d *drain) wait() {
	changed, stop := watch(d.members)
	defer stop()
	for {
		busy := survey(d.awaited())
		if len(busy) == 0 {
			return
		}
		timer := time.NewTimer(time.Until(d.stopOverdue(busy)))
		select {
		case <-changed:
		case <-timer.C:
		case <-d.ctx.Done():
		}
		timer.Stop()
	}
}

func (d *drain) awaited() []*member {
	d.registry.mu.Lock()
	defer d.registry.mu.Unlock()
	now := time.Now()
	return slices.DeleteFunc(slices.Clone(d.members), func(m *member) bool {
		return m.loss != nil && (d.ctx.Err() != nil || !now.Before(d.graceEnd(m.loss.stoppedAt)))
	})
}

// stopOverdue stops the pools whose time is up, and returns when to look again.
func (d *drain) stopOverdue(busy []*member) (next time.Time) {
	d.registry.mu.Lock()
	defer d.registry.mu.Unlock()
	now := time.Now()
	next = d.graceEnd(d.deadline)
	d.logCutLocked()
	for _, m := range busy {
		// Since the survey the pool may have finished, or restarted its clock.
		activity := m.inside.Activity()
		due := earlier(activity.LastAccepted.Add(m.config.AwaitTermination), d.deadline)
		if m.loss == nil && !activity.Idle && (d.ctx.Err() != nil || !now.Before(due)) {
			m.loss = &loss{stoppedAt: now}
			lost := m.inside.Stop()
			m.loss.dropped, m.loss.cancelled = lost.Dropped, lost.Cancelled
		}
		if m.loss != nil {
			due = d.graceEnd(m.loss.stoppedAt)
		}
		next = earlier(next, due)
	}
	return next
}

// logCutLocked is only for a drain that has work to wait for. Other cuts are
// common: fx undoes a failed start under the start's deadline.
func (d *drain) logCutLocked() {
	if r := d.registry; d.cutFrom > 0 && !r.cutLogged {
		r.cutLogged = true
		r.log.Warn("the stop deadline cuts awaitTermination short; under fx, add lifecycle.StopTimeout",
			zap.Duration("awaitTermination", d.cutFrom), zap.Duration("budget", d.deadline.Sub(r.drainBegan)))
	}
}

// graceEnd returns until when the tasks of a pool stopped at that time are awaited.
func (d *drain) graceEnd(stoppedAt time.Time) time.Time {
	// Graces do not add up when one pool's last tasks keep another busy.
	stoppedAt = earlier(stoppedAt, d.deadline)
	grace := longestGrace
	if deadline, ok := d.ctx.Deadline(); ok {
		grace = min(grace, max(0, deadline.Sub(stoppedAt)/2))
	}
	return stoppedAt.Add(grace)
}

// awaitTermination waits for the terminated hooks of the pools that are idle.
func (d *drain) awaitTermination() {
	ctx, cancel := context.WithDeadline(d.ctx, d.graceEnd(d.deadline))
	defer cancel()
	for _, m := range d.members {
		if m.inside.Activity().Idle && m.pool.AwaitTermination(ctx) != nil && m.inside.Activity().InTerminatedHook {
			d.registry.log.Warn("pool's terminated hook is still running", zap.String("pool", m.name))
		}
	}
}

func earlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}

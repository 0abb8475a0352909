package registry

import (
	"context"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/internal/inspect"
)

// drainMode says whether a drain waits for the pools' work.
type drainMode bool

const (
	withBudget    drainMode = true
	withoutBudget drainMode = false
)

// drain is one call of Drain or Shutdown.
type drain struct {
	registry *Registry
	ctx      context.Context
	limit    timeLimit // ctx's deadline
	log      drainLog
	began    time.Time
	deadline time.Time     // when pools with work are stopped; never before began
	cutFrom  time.Duration // the budget, if ctx's deadline has shortened it

	members []*member
	earlier map[*member]reported // what drains had reported before this one began
}

// reported is the part of a pool's loss that is not this drain's to report.
type reported struct {
	stop    bool
	givenUp inspect.Loss
}

// forcedStop records that a drain ran out of time for a pool.
type forcedStop struct {
	at       time.Time
	done     chan struct{} // closed once lost is set
	lost     inspect.Loss
	reported bool // guarded by Registry.mu
}

func (r *Registry) joinDrain(ctx context.Context, mode drainMode) *drain {
	d := &drain{
		registry: r, ctx: ctx, limit: limitOf(ctx), log: drainLog{logger: r.log},
		began: time.Now(), earlier: map[*member]reported{},
	}
	first, soonest := d.register(mode)
	d.logStart()
	if first {
		d.tellPartsAndPools()
	}
	<-r.shutdown.poolsTold
	for _, m := range d.members {
		m.inside.GiveUpAfter(r.configOf(m).AwaitTermination, soonest)
	}
	return d
}

// register sets the drain's deadline. It reports whether this is the registry's
// first drain, and returns the soonest deadline of those that are waiting.
func (d *drain) register(mode drainMode) (first bool, soonest time.Time) {
	r, state := d.registry, &d.registry.shutdown
	r.mu.Lock()
	defer r.mu.Unlock()
	state.startBudget(d.began)
	first, state.drained = !state.drained, true

	var budget time.Duration
	d.members = r.members()
	for _, m := range d.members {
		if mode == withBudget {
			budget = max(budget, r.configOf(m).AwaitTermination)
		}
		d.earlier[m] = reported{stop: m.stop != nil && m.stop.reported, givenUp: m.givenUpReported}
	}
	var cut bool
	if d.deadline, cut = state.deadline(d.began, budget, d.limit); cut {
		d.cutFrom = budget
	}

	soonest = d.deadline
	for _, other := range state.active {
		soonest = earlier(soonest, other.deadline)
	}
	state.active = append(state.active, d)
	return first, soonest
}

// leave lets tasks wait for as long as they like again, unless another drain is waiting.
func (d *drain) leave() {
	r := d.registry
	r.mu.Lock()
	r.shutdown.active = slices.DeleteFunc(r.shutdown.active, func(other *drain) bool { return other == d })
	last := len(r.shutdown.active) == 0
	r.mu.Unlock()
	if last {
		for _, m := range d.members {
			m.inside.GiveUpAfter(0, time.Time{})
		}
	}
}

func (d *drain) tellPartsAndPools() {
	r := d.registry
	defer close(r.shutdown.poolsTold)
	for _, part := range r.attachedParts() {
		part.BeginDrain()
	}
	for _, m := range d.members {
		m.rejectedBefore = m.pool.Stats().Rejected
	}
	for _, m := range d.members {
		// Stop comes first. Otherwise a task that returns on Stopping would free its
		// worker to start one of the queued tasks.
		if !r.configOf(m).WaitForTasksToCompleteOnShutdown {
			m.intendedLoss = m.inside.Stop()
			d.logIntendedStop(m)
		}
		m.inside.BeginDrain()
	}
}

// wait returns when every pool is idle, or has been stopped and waited for long enough.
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

// awaited leaves out the stopped pools that the drain has finished waiting for.
func (d *drain) awaited() []*member {
	return slices.DeleteFunc(slices.Clone(d.members), func(m *member) bool {
		stop := d.registry.stopOf(m)
		return stop != nil && d.hasPassed(d.waitAfterStop(m, stop))
	})
}

func (d *drain) hasPassed(t time.Time) bool { return d.ctx.Err() != nil || !time.Now().Before(t) }

// stopOverdue stops the pools whose time is up, and returns when to look again.
func (d *drain) stopOverdue(busy []*member) (next time.Time) {
	d.logCut()
	for i, m := range busy {
		// Look again, since the pool may have finished or accepted a task after the survey.
		activity := m.inside.Activity()
		due := earlier(activity.LastAccepted.Add(d.registry.configOf(m).AwaitTermination), d.deadline)
		if !activity.Idle && d.hasPassed(due) {
			d.registry.stopPool(m)
		}
		if stop := d.registry.stopOf(m); stop != nil {
			due = d.waitAfterStop(m, stop)
		}
		if i == 0 || due.Before(next) {
			next = due
		}
	}
	return next
}

// stopPool does nothing if a drain has stopped the pool already.
func (r *Registry) stopPool(m *member) {
	stop := &forcedStop{at: time.Now(), done: make(chan struct{})}
	r.mu.Lock()
	first := m.stop == nil
	if first {
		m.stop = stop
	}
	r.mu.Unlock()
	if first {
		defer close(stop.done)
		stop.lost = m.inside.Stop()
	}
}

// stopOf returns nil unless a drain has run out of time for the pool.
func (r *Registry) stopOf(m *member) *forcedStop {
	r.mu.Lock()
	stop := m.stop
	r.mu.Unlock()
	if stop != nil {
		<-stop.done
	}
	return stop
}

// waitAfterStop returns until when the drain waits for a pool that was stopped.
func (d *drain) waitAfterStop(m *member, stop *forcedStop) time.Time {
	// A pool may be stopped after the deadline, when another's last tasks kept it
	// busy. Counting from the deadline keeps such waits from adding up.
	stoppedAt := earlier(stop.at, d.deadline)
	if m.inside.Activity().Reporting > 0 {
		withoutLimit := max(longestGrace, d.registry.configOf(m).AwaitTermination)
		return stoppedAt.Add(d.limit.halfLeft(stoppedAt, withoutLimit))
	}
	return d.graceEnd(stoppedAt)
}

// graceEnd returns until when tasks that were cancelled at that time are awaited.
func (d *drain) graceEnd(cancelledAt time.Time) time.Time {
	return cancelledAt.Add(min(longestGrace, d.limit.halfLeft(cancelledAt, longestGrace)))
}

// awaitTermination waits for the terminated hooks of the pools that are idle.
func (d *drain) awaitTermination() {
	ctx, cancel := context.WithDeadline(d.ctx, d.graceEnd(d.deadline))
	defer cancel()
	for _, m := range d.members {
		if m.inside.Activity().Idle && m.pool.AwaitTermination(ctx) != nil && m.inside.Activity().InTerminatedHook {
			d.log.write(zap.WarnLevel, "pool's terminated hook is still running", zap.String("pool", m.name))
		}
	}
}

// finish logs the drain's end, and returns what it lost.
func (d *drain) finish() error {
	d.leave()
	err := d.reportLoss()
	d.log.write(zap.InfoLevel, "drain ended", zap.Duration("took", time.Since(d.began)), zap.Bool("lostWork", err != nil))
	d.log.flush(d.limit)
	return err
}

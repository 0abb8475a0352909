package registry

import (
	"context"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/internal/inside"
)

// This file is the one stop routine: stop feeding, wait for the tasks within the budget,
// cancel those that are left, and report. Its callers differ only in their scope.

// scope is the tasks that a drain is for: those of the source in that role, or allTasks.
type scope = inside.Role

const allTasks scope = inside.Roles

// longestGrace is how long a drain waits for cancelled tasks to return.
const longestGrace = time.Second

// shutdownState is what all the drains of a registry share. Registry.mu guards it.
type shutdownState struct {
	feedingStopped chan struct{} // never changes; closed when the sources have been told
	budget         budget
	scopes         [allTasks + 1]*scopeState // each is nil until its first drain
	lostWork       bool                      // whether any drain has lost work
	cutLogged      bool
	closed         bool
}

// hasBegun is true from the first drain of any scope. From then on no setting changes.
func (s *shutdownState) hasBegun() bool { return !s.budget.began.IsZero() }

// scopeState is what the drains of one scope share.
type scopeState struct {
	targets []*target     // one for each pool
	told    chan struct{} // closed when the first drain has told the targets
	active  []*drain      // the drains that are waiting
}

// target is a scope's tasks on one pool.
type target struct {
	*member
	inside.Tasks
	await      time.Duration // the pool's awaitTermination
	mustFinish bool          // its waitForTasksToCompleteOnShutdown

	// The first drain sets these before it closes scopeState.told.
	rejectedBefore uint64      // Stats.Rejected when the drain began
	intendedLoss   inside.Loss // what it cost that the tasks need not finish

	// Guarded by Registry.mu.
	stop            *forcedStop // set when a drain runs out of time for the tasks
	givenUpReported inside.Loss // the part of Activity.GivenUp that drains have reported
}

// forcedStop records that a drain ran out of time for a target.
type forcedStop struct {
	at       time.Time
	done     chan struct{} // closed once lost is set
	lost     inside.Loss
	reported bool // guarded by Registry.mu
}

func (r *Registry) targetsOf(scope scope) (targets []*target) {
	for _, m := range r.members() {
		cfg := r.configOf(m)
		t := &target{member: m, Tasks: inside.Of(m.pool), await: cfg.AwaitTermination, mustFinish: cfg.WaitForTasksToCompleteOnShutdown}
		if scope != allTasks {
			t.Tasks = inside.Of(m.pool).Source(scope)
		}
		targets = append(targets, t)
	}
	return targets
}

// drainMode says whether a drain waits for the tasks.
type drainMode bool

const (
	withBudget    drainMode = true
	withoutBudget drainMode = false
)

// drain is one run of the routine: beginDrain, wait and finish.
type drain struct {
	*scopeState
	scope    scope
	registry *Registry
	ctx      context.Context
	limit    timeLimit // ctx's deadline
	log      drainLog

	began, budgetBegan time.Time
	deadline           time.Time            // when the tasks that are left are stopped; never before began
	cutFrom            time.Duration        // the whole budget if ctx's deadline has shortened it, otherwise 0
	earlier            map[*target]reported // what drains had reported before this one began
	done               map[*target]bool     // see awaited
}

// beginDrain stops the feeding and tells the tasks. If another drain is doing either
// already, it waits until that has.
func (r *Registry) beginDrain(ctx context.Context, scope scope, mode drainMode) *drain {
	d := &drain{
		scope: scope, registry: r, ctx: ctx, limit: limitOf(ctx), log: drainLog{logger: r.log},
		began: time.Now(), earlier: map[*target]reported{}, done: map[*target]bool{},
	}
	firstOfAll, firstInScope := d.register(mode)
	if scope == allTasks {
		d.logStart()
	}
	if firstOfAll {
		for _, source := range r.attachedSources() {
			awaitBriefly(aside(source.StopFeeding))
		}
		close(r.shutdown.feedingStopped)
	}
	<-r.shutdown.feedingStopped
	if firstInScope {
		d.tellTargets()
	}
	<-d.told
	d.limitWaits()
	return d
}

// register gives the drain its targets and its deadline.
func (d *drain) register(mode drainMode) (firstOfAll, firstInScope bool) {
	r, state := d.registry, &d.registry.shutdown
	r.mu.Lock()
	defer r.mu.Unlock()
	firstOfAll, firstInScope = !state.hasBegun(), state.scopes[d.scope] == nil
	if firstInScope {
		state.scopes[d.scope] = &scopeState{targets: r.targetsOf(d.scope), told: make(chan struct{})}
	}
	d.scopeState = state.scopes[d.scope]
	d.active = append(d.active, d)

	var whole time.Duration
	for _, t := range d.targets {
		if mode == withBudget {
			whole = max(whole, t.await)
		}
		d.earlier[t] = reported{stop: t.stop != nil && t.stop.reported, givenUp: t.givenUpReported}
	}
	state.budget.run(d.began)
	if firstInScope && d.scope == allTasks {
		state.budget.keepASecond(d.began, whole)
	}
	var cut bool
	if d.deadline, cut = state.budget.deadline(d.began, whole, d.limit); cut {
		d.cutFrom = whole
	}
	d.budgetBegan = state.budget.began
	return firstOfAll, firstInScope
}

func (d *drain) tellTargets() {
	defer close(d.told)
	for _, t := range d.targets {
		t.rejectedBefore = t.pool.Stats().Rejected
	}
	for _, t := range d.targets {
		// Stop comes first. Otherwise a task that returns on Stopping would free its
		// worker to start one of the queued tasks.
		if !t.mustFinish {
			if d.scope == allTasks && t.Activity().Idle { // Stop would log as Close does: see closePools
				awaitBriefly(aside(inside.Of(t.pool).Close))
			}
			t.intendedLoss = t.Stop()
			d.logIntendedStop(t)
		}
		if d.scope == allTasks {
			t.BeginDrain(time.Now())
		} else {
			t.BeginDrain(d.budgetBegan) // a source's tasks heard of the stop with the first drain
		}
	}
}

// limitWaits has the targets give up the tasks that would wait past the soonest
// deadline of the scope's drains. With no drain, tasks may wait as long as they
// like. It repeats if a drain has begun or ended meanwhile, so that the last one wins.
func (d *drain) limitWaits() {
	for {
		soonest := d.soonestDeadline()
		for _, t := range d.targets {
			t.GiveUpAfter(t.await, soonest)
		}
		if soonest.Equal(d.soonestDeadline()) {
			return
		}
	}
}

// soonestDeadline returns the zero time if no drain of the scope is under way.
func (d *drain) soonestDeadline() (soonest time.Time) {
	d.registry.mu.Lock()
	defer d.registry.mu.Unlock()
	for i, other := range d.active {
		if i == 0 || other.deadline.Before(soonest) {
			soonest = other.deadline
		}
	}
	return soonest
}

// wait returns when every target is idle, or has been stopped and waited for long enough.
func (d *drain) wait() {
	changed, stop := watch(d.targets)
	defer stop()
	for {
		busy := busyAmong(d.awaited())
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

// awaited leaves out the targets that the drain has finished waiting for.
func (d *drain) awaited() []*target {
	return slices.DeleteFunc(slices.Clone(d.targets), func(t *target) bool {
		// A source stops before the server does. Under traffic its pools might never be idle
		// together, so each is done once it has been idle. Its later tasks are the next drain's.
		if d.scope != allTasks && !d.done[t] && t.Activity().Idle {
			d.done[t] = true
			t.GiveUpAfter(0, time.Time{})
		}
		stop := d.stopOf(t)
		return d.done[t] || stop != nil && d.hasPassed(d.waitAfterStop(t, stop))
	})
}

func (d *drain) hasPassed(at time.Time) bool { return d.ctx.Err() != nil || !time.Now().Before(at) }

// stopOverdue stops the targets whose time is up, and returns when to look again.
func (d *drain) stopOverdue(busy []*target) (next time.Time) {
	d.logCut()
	for i, t := range busy {
		// Look again, since the target may have finished or accepted a task meanwhile.
		activity := t.Activity()
		due := earlier(activity.Since.Add(t.await), d.deadline)
		if !activity.Idle && d.hasPassed(due) {
			d.forceStop(t)
		}
		if stop := d.stopOf(t); stop != nil {
			due = d.waitAfterStop(t, stop)
		}
		if i == 0 || due.Before(next) {
			next = due
		}
	}
	return next
}

// forceStop does nothing if a drain has stopped the target already.
func (d *drain) forceStop(t *target) {
	stop := &forcedStop{at: time.Now(), done: make(chan struct{})}
	d.registry.mu.Lock()
	first := t.stop == nil
	if first {
		t.stop = stop
	}
	d.registry.mu.Unlock()
	if first {
		defer close(stop.done)
		stop.lost = t.Stop()
	}
}

// stopOf returns nil unless a drain has run out of time for the target.
func (d *drain) stopOf(t *target) *forcedStop {
	d.registry.mu.Lock()
	stop := t.stop
	d.registry.mu.Unlock()
	if stop != nil {
		<-stop.done
	}
	return stop
}

// waitAfterStop returns until when the drain waits for a target that was stopped.
func (d *drain) waitAfterStop(t *target, stop *forcedStop) time.Time {
	// A target may be stopped after the deadline, when another's last tasks kept it
	// busy. Counting from the deadline keeps such waits from adding up.
	stoppedAt := earlier(stop.at, d.deadline)
	if t.Activity().Reporting > 0 {
		return stoppedAt.Add(d.limit.halfLeft(stoppedAt, max(longestGrace, t.await)))
	}
	return d.graceEnd(stoppedAt)
}

// graceEnd returns until when tasks that were cancelled at that time are awaited.
func (d *drain) graceEnd(cancelledAt time.Time) time.Time {
	return cancelledAt.Add(min(longestGrace, d.limit.halfLeft(cancelledAt, longestGrace)))
}

// finish logs and returns what the drain has lost.
func (d *drain) finish() error {
	r, state := d.registry, &d.registry.shutdown
	r.mu.Lock()
	d.active = slices.DeleteFunc(d.active, func(other *drain) bool { return other == d })
	r.mu.Unlock()
	d.limitWaits()
	err := d.reportLoss()

	r.mu.Lock()
	// A stop can have several drains, and people judge it by the last line of its log.
	state.lostWork = state.lostWork || err != nil
	lostWork := state.lostWork
	if state.scopes[allTasks] == nil {
		// The hooks up to the next drain, such as a slow server's, must not use the pools' time.
		state.budget.pausedAt = time.Now()
	}
	r.mu.Unlock()
	if d.scope == allTasks {
		d.log.write(zap.InfoLevel, "drain ended", zap.Duration("took", time.Since(d.began)), zap.Bool("lostWork", lostWork))
	}
	if d.log.written != nil {
		d.awaitLogger(d.log.written)
	}
	return err
}

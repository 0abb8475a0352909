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
	cutFrom  time.Duration // the whole budget if ctx's deadline has shortened it, otherwise 0

	members []*member
	earlier map[*member]reported // what drains had reported before this one began
}

// reported is the part of a pool's loss that an earlier drain has reported.
type reported struct {
	stop    bool // whether that includes the pool's forcedStop
	givenUp inspect.Loss
}

// joinDrain begins a drain, and logs its start. The registry's first drain also
// tells the parts and pools, and the others wait until it has.
func (r *Registry) joinDrain(ctx context.Context, mode drainMode) *drain {
	d := &drain{
		registry: r, ctx: ctx, limit: limitOf(ctx), log: drainLog{logger: r.log},
		began: time.Now(), earlier: map[*member]reported{},
	}
	first := d.register(mode)
	d.logStart()
	if first {
		d.tellPartsAndPools()
	}
	<-r.shutdown.poolsTold
	r.limitWaits()
	return d
}

// register sets the drain's deadline. It reports whether this is the registry's first drain.
func (d *drain) register(mode drainMode) (first bool) {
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
	if first {
		state.keepASecond(d.began, budget)
	}
	var cut bool
	if d.deadline, cut = state.deadline(d.began, budget, d.limit); cut {
		d.cutFrom = budget
	}
	state.active = append(state.active, d)
	return first
}

func (d *drain) leave() {
	r := d.registry
	r.mu.Lock()
	r.shutdown.active = slices.DeleteFunc(r.shutdown.active, func(other *drain) bool { return other == d })
	r.mu.Unlock()
	r.limitWaits()
}

// limitWaits has the pools give up the tasks that would wait past the soonest
// deadline of the drains under way. With no drain, tasks may wait as long as they
// like. It repeats if a drain has begun or ended meanwhile, so that the last one wins.
func (r *Registry) limitWaits() {
	for {
		soonest := r.soonestDeadline()
		for _, m := range r.members() {
			m.inside.GiveUpAfter(r.configOf(m).AwaitTermination, soonest)
		}
		if soonest.Equal(r.soonestDeadline()) {
			return
		}
	}
}

// soonestDeadline returns the zero time if no drain is under way.
func (r *Registry) soonestDeadline() (soonest time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for i, d := range r.shutdown.active {
		if i == 0 || d.deadline.Before(soonest) {
			soonest = d.deadline
		}
	}
	return soonest
}

func (d *drain) tellPartsAndPools() {
	r := d.registry
	defer close(r.shutdown.poolsTold)
	for _, part := range r.attachedParts() {
		awaitBriefly(aside(part.BeginDrain))
	}
	for _, m := range d.members {
		m.rejectedBefore = m.pool.Stats().Rejected
	}
	for _, m := range d.members {
		// Stop comes first. Otherwise a task that returns on Stopping would free its
		// worker to start one of the queued tasks.
		if !r.configOf(m).WaitForTasksToCompleteOnShutdown {
			if m.inside.Activity().Idle { // Stop would log as Close does: see closePools
				awaitBriefly(aside(m.inside.Close))
			}
			m.intendedLoss = m.inside.Stop()
			d.logIntendedStop(m)
		}
		m.inside.BeginDrain()
	}
}

// closePools closes them aside, because an idle pool logs the warnings that it has
// held back as it closes.
func (d *drain) closePools() {
	var calls []func()
	for _, m := range d.members {
		calls = append(calls, m.inside.Close)
	}
	d.awaitLogger(aside(calls...))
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
	lostWork := d.registry.recordLoss(err != nil)
	d.log.write(zap.InfoLevel, "drain ended", zap.Duration("took", time.Since(d.began)), zap.Bool("lostWork", lostWork))
	d.awaitLogger(d.log.written)
	return err
}

// recordLoss reports whether this drain or an earlier one has lost work. A stop can
// have several drains, and people judge it by the last line of its log.
func (r *Registry) recordLoss(lost bool) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.shutdown.lostWork = r.shutdown.lostWork || lost
	return r.shutdown.lostWork
}

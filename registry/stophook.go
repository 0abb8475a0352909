package registry

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/inside"
)

// This file is the wait that comes before each stop hook of an application, so that
// nothing closes under a task. Unlike a drain, it leaves the tasks to go on when it ends.

const (
	// producerTime limits the waits during which something outside the pools submits, all
	// together. The pools may never be idle then, and the hook that ends it is still to come.
	producerTime = 3 * time.Second
	// overtime is how long a hook waits for a pool that has used up its awaitTermination.
	overtime = time.Second
	// lastWarning is how long before fx's time-out the coming loss is logged.
	lastWarning = 250 * time.Millisecond
)

// hookWaits is what the waits share. Hooks run one after another, so it needs no lock.
type hookWaits struct {
	inside.StopHooks
	// left is what remains of four fifths of fx's time-out, and leftForProducers of producerTime.
	left, leftForProducers time.Duration

	// Guarded by Registry.mu.
	alarm  *time.Timer // nil without a time-out
	latest string      // the hook that was last let run
}

func (h *hookWaits) cancelAlarm() {
	if h.alarm != nil {
		h.alarm.Stop()
	}
}

// BeforeStopHook waits until the pools are idle, or the hook with that name must go ahead
// of them. It returns [ErrWorkLost] if it had to cancel a scheduled run.
//
// If the hook may close what the drop handlers need, and tasks that they would get are
// still queued, it drains the pools. The final drain would come too late to save those.
func (r registryInside) BeforeStopHook(ctx context.Context, hook string, mayCloseHandlers bool) error {
	w := r.beginHookWait(ctx, hook)
	w.wait()
	if w.extendForFollowUps() {
		w.wait()
	}
	var drainErr error
	if mayCloseHandlers && !w.sawProducer && slices.ContainsFunc(w.targets, func(t *target) bool { return t.mustFinish && t.activity().MayCallDropHandlers }) {
		drainErr = r.Drain(ctx)
	}
	return errors.Join(w.finish(), drainErr)
}

// hookWait is the wait before one hook.
type hookWait struct {
	*hookWaits
	registry *Registry
	ctx      context.Context
	limit    timeLimit
	log      drainLog
	hook     string
	targets  []*target

	began, deadline time.Time
	sawProducer     bool
	// now is when the wait last looked. Each pool's time runs only while it is awaited.
	now      time.Time
	timeLeft map[*target]time.Duration
	ranOutAt map[*target]time.Time
	lost     []error
}

func (r *Registry) beginHookWait(ctx context.Context, hook string) *hookWait {
	state, now := &r.shutdown, time.Now()
	w := &hookWait{
		hookWaits: &state.hooks, registry: r, ctx: ctx, hook: hook, limit: limitOf(ctx), log: drainLog{logger: r.log.With(zap.String("hook", hook))},
		began: now, now: now, timeLeft: map[*target]time.Duration{}, ranOutAt: map[*target]time.Time{},
	}
	r.mu.Lock()
	r.beginStopLocked()
	w.targets = state.targets
	r.mu.Unlock()
	state.stopFeeding()

	first := w.Begun.Load() == 0
	if first {
		w.beginFirst()
	}
	select {
	case <-w.Produced: // from before the wait, as by the last hook
	default:
	}
	w.deadline = now.Add(w.limit.cut(now, w.left))
	for _, t := range w.targets {
		if w.timeLeft[t], w.ranOutAt[t] = t.await-t.waited, now; w.timeLeft[t] <= 0 && !first {
			w.timeLeft[t] = overtime
		}
	}
	return w
}

func (w *hookWait) beginFirst() {
	r := w.registry
	w.left, w.leftForProducers, w.Produced = w.limit.cut(w.began, math.MaxInt64), producerTime, make(chan struct{}, 1)
	var pools []*executor.Pool
	for _, t := range w.targets {
		pools = append(pools, t.pool)
	}
	for _, pool := range pools {
		inside.Of(pool).FollowStopHooks(&w.StopHooks, pools)
	}
	for _, pool := range pools {
		inside.Of(pool).BeginDrain()
	}
	if w.limit.set {
		timeout := w.limit.at.Sub(w.began)
		r.mu.Lock()
		defer r.mu.Unlock()
		w.alarm = time.AfterFunc(time.Until(w.limit.at)-min(lastWarning, timeout/10), func() { survive(r.warnOfTimeout) })
	}
}

func (w *hookWait) wait() {
	changed, stop := watch(w.targets)
	defer stop()
	for {
		awaited, next := w.survey()
		if len(awaited) == 0 {
			return
		}
		if w.log.written == nil {
			w.log.write(zap.InfoLevel, "stop hook waits for the pools", zap.Strings("busy", workOf(awaited)))
		}
		produced := w.Produced
		if w.sawProducer {
			produced = nil
		}
		timer := time.NewTimer(time.Until(next))
		select {
		case <-changed:
		case <-timer.C:
		case <-produced:
			w.sawProducer = true
		case <-w.ctx.Done():
		}
		timer.Stop()
		w.charge(awaited)
		if w.ctx.Err() != nil {
			return
		}
	}
}

// survey returns the pools to wait for, and when to look again.
func (w *hookWait) survey() (awaited []*target, next time.Time) {
	open := slices.DeleteFunc(slices.Clone(w.targets), func(t *target) bool { return w.registry.stopOf(t) != nil })
	for _, t := range open {
		if activity := t.activity(); activity.SourceTasks > 0 && t.awaitSourcesTo.IsZero() && !w.worksBefore(w.endFor(t), activity) {
			w.cancelSources(t)
		}
	}
	next = w.now.Add(math.MaxInt64)
	awaited = busyAmong(open, func(t *target, activity inside.Activity) bool {
		end := w.endFor(t)
		if activity.SourceTasks > 0 && t.awaitSourcesTo.After(end) {
			end, activity.NextWork = t.awaitSourcesTo, w.now
		}
		// A producer is no reason to go ahead of the sources' tasks, since no more of those come.
		if w.sawProducer && activity.SourceTasks == 0 {
			end = earlier(end, w.began.Add(w.leftForProducers))
		}
		if !w.worksBefore(end, activity) {
			return false
		}
		next = earlier(next, end)
		return true
	})
	return awaited, next
}

// endFor returns when the pool's time would be up, if it were awaited from now on.
func (w *hookWait) endFor(t *target) time.Time {
	if !t.mustFinish {
		return w.now
	}
	return earlier(w.now.Add(w.timeLeft[t]), w.deadline)
}

func (w *hookWait) worksBefore(end time.Time, activity inside.Activity) bool {
	return !activity.Idle && w.now.Before(end) && activity.NextWork.Before(end)
}

// charge takes the time since the last look from the pools that were awaited.
func (w *hookWait) charge(awaited []*target) {
	now := time.Now()
	for _, t := range awaited {
		t.waited += now.Sub(w.now)
		w.timeLeft[t] -= now.Sub(w.now)
		w.ranOutAt[t] = now
	}
	w.now = now
}

// extendForFollowUps gives overtime to the pools that ran out of time while others went
// on, and have taken tasks since. Or a pool with a short awaitTermination would always
// lose the last follow-up of one with a long one.
func (w *hookWait) extendForFollowUps() (extended bool) {
	for _, t := range w.targets {
		if ranOut := w.ranOutAt[t]; w.timeLeft[t] <= 0 && ranOut.Before(w.now) && t.activity().Since.After(ranOut) {
			w.timeLeft[t], extended = overtime, true
		}
	}
	return extended
}

// cancelSources cancels the scheduled runs and stored tasks that would outlast the pool's time.
func (w *hookWait) cancelSources(t *target) {
	runs := inside.Of(t.pool).Source().Stop()
	t.awaitSourcesTo = w.limit.graceEnd(w.now)
	if !t.mustFinish { // as in a drain, they get the pool's time to return
		t.awaitSourcesTo = w.limit.graceEnd(earlier(w.now.Add(t.await), w.deadline))
		for _, run := range runs {
			w.log.write(zap.WarnLevel, "scheduled run cancelled, as waitForTasksToCompleteOnShutdown is false",
				zap.String("schedule", run.Name), zap.String("pool", t.name))
		}
	} else if lost := nameRuns(t.name, runs); lost != "" {
		w.log.workLost([]string{t.name}, []string{lost})
		w.lost = append(w.lost, fmt.Errorf("%w: %s", ErrWorkLost, lost))
	}
}

func (w *hookWait) finish() error {
	took := time.Since(w.began)
	if w.left = max(0, w.left-took); w.sawProducer {
		w.leftForProducers -= took
	}
	if busy := workOf(w.targets); len(busy) > 0 {
		w.log.write(zap.InfoLevel, "stop hook goes ahead of unfinished tasks",
			zap.Strings("busy", busy), zap.Duration("waited", took), zap.Bool("stillSubmitting", w.sawProducer))
	}
	if w.log.written != nil {
		awaitBriefly(w.log.written)
	}
	r := w.registry
	r.mu.Lock()
	defer r.mu.Unlock()
	r.shutdown.lostWork = r.shutdown.lostWork || len(w.lost) > 0
	r.shutdown.budget, w.latest = nil, w.hook
	w.Begun.Add(1)
	return errors.Join(w.lost...)
}

// warnOfTimeout says what is about to be lost, because fx is about to skip the hooks that
// remain. fx.App.Run then exits at once, and tells no module.
func (r *Registry) warnOfTimeout() {
	r.mu.Lock()
	targets, hook, reportsItself := r.shutdown.targets, r.shutdown.hooks.latest, len(r.shutdown.active) > 0
	r.mu.Unlock()
	if reportsItself {
		return
	}
	var pools, atStake []string
	for _, t := range targets {
		r.mu.Lock()
		before := t.reported
		r.mu.Unlock()
		_, stats, details := inside.Of(t.pool).Snapshot()
		if !before.stop && stats.Active+stats.Queued > details.Stored {
			pools, atStake = append(pools, t.name), append(atStake, countsOf(t.name, stats))
		}
		if loss := (targetLoss{overtaken: t.overtakenSince(before, t.activity())}); !loss.isNothing() {
			pools, atStake = append(pools, t.name), append(atStake, fmt.Sprintf("pool %q: %v", t.name, &loss))
		}
	}
	if len(pools) > 0 {
		r.log.Error("fx's stop timeout is about to pass before the pools are drained, and their tasks will be lost; "+
			"give the slow stop hook a shorter deadline of its own",
			zap.String("hook", hook), zap.Strings("pools", slices.Compact(pools)), zap.Strings("lost", atStake))
	}
}

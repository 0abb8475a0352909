package registry

import (
	"slices"
	"time"

	"github.com/poolhouse/poolhouse/internal/inspect"
)

// longestGrace is how long a drain waits for cancelled tasks to return.
const longestGrace = time.Second

// forcedStop records that a drain ran out of time for a pool.
type forcedStop struct {
	at       time.Time
	done     chan struct{} // closed once lost is set
	lost     inspect.Loss
	reported bool // guarded by Registry.mu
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

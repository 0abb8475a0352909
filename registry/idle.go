package registry

import (
	"context"
	"errors"

	"github.com/poolhouse/poolhouse/internal/inside"
)

var errNilContext = errors.New("registry: the context is nil")

// WaitIdle waits until all pools are idle at the same moment, so it also covers
// the tasks that tasks submit. A pool with a task that is delayed, paused or waiting
// to retry is not idle. WaitIdle changes nothing, and returns ctx's error if that
// ends first.
func (r *Registry) WaitIdle(ctx context.Context) error {
	if ctx == nil {
		return errNilContext
	}
	for {
		targets := r.targets()
		changed, stop := watch(targets)
		idle := len(busyAmong(targets, hasWork)) == 0
		if !idle {
			select {
			case <-changed:
			case <-ctx.Done():
			}
		}
		stop()
		// A pool that Apply added meanwhile may have been given the work.
		if idle && len(r.members()) == len(targets) {
			return nil
		}
		if !idle && ctx.Err() != nil {
			return ctx.Err()
		}
	}
}

// watch returns a channel that receives after any of the targets has turned idle or busy.
func watch(targets []*target) (changed <-chan struct{}, stop func()) {
	signal := make(chan struct{}, 1)
	stops := make([]func(), len(targets))
	for i, t := range targets {
		stops[i] = inside.Of(t.pool).Notify(signal)
	}
	return signal, func() {
		for _, stop := range stops {
			stop()
		}
	}
}

func hasWork(_ *target, activity inside.Activity) bool { return !activity.Idle }

// busyAmong returns the targets that are busy. It returns none only if there was a
// moment when all were idle.
//
// One pass over the pools is not enough: a task in a pool that the pass has yet to
// reach may submit to a pool that it has already found idle, and then end. But if
// two passes find every pool idle, and no task was accepted in between, then all
// were idle when the first pass ended.
func busyAmong(targets []*target, isBusy func(*target, inside.Activity) bool) (busy []*target) {
	var previous uint64
	for pass := 0; ; pass++ {
		var accepted uint64
		for _, t := range targets {
			activity := t.activity()
			accepted += activity.Accepted
			if isBusy(t, activity) {
				busy = append(busy, t)
			}
		}
		if len(busy) > 0 || pass > 0 && accepted == previous {
			return busy
		}
		previous = accepted
	}
}

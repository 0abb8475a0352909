// Package throttle turns a flood of events into few log lines that still
// account for every event.
package throttle

import (
	"sync"
	"time"
)

// Interval is the shortest time between two reports of one Throttle.
const Interval = 10 * time.Second

// Throttle reports the first event at once, and those that follow within
// [Interval] together when it has passed.
type Throttle[E any] struct {
	report func(count int, latest E)

	mu       sync.Mutex
	reported time.Time
	count    int
	latest   E
	timer    *time.Timer
	closed   bool
}

// New returns a Throttle that calls report, never under a lock.
func New[E any](report func(count int, latest E)) *Throttle[E] {
	return &Throttle[E]{report: report}
}

// Add records count events, of which latest is the last.
func (t *Throttle[E]) Add(count int, latest E) {
	t.mu.Lock()
	t.count += count
	t.latest = latest
	// Abs, because a Throttle that outlives a synctest bubble sees time jump back.
	wait := Interval - time.Since(t.reported).Abs()
	if wait <= 0 {
		t.reportAndUnlock()
		return
	}
	if t.timer == nil && !t.closed {
		t.timer = time.AfterFunc(wait, func() {
			t.mu.Lock()
			t.reportAndUnlock()
		})
	}
	t.mu.Unlock()
}

// Close reports what is held back and gives up timers: from now on, events
// held back are reported with the first one after the interval.
func (t *Throttle[E]) Close() {
	t.mu.Lock()
	t.closed = true
	t.reportAndUnlock()
}

// CloseIfEmpty is Close if no event is held back, and reports whether that was so.
func (t *Throttle[E]) CloseIfEmpty() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.closed = t.closed || t.count == 0
	return t.count == 0
}

func (t *Throttle[E]) reportAndUnlock() {
	if t.timer != nil {
		t.timer.Stop()
		t.timer = nil
	}
	var none E
	count, latest := t.count, t.latest
	t.count, t.latest = 0, none
	if count > 0 {
		t.reported = time.Now()
	}
	t.mu.Unlock()
	if count > 0 {
		t.report(count, latest)
	}
}

//go:build unix

package chaos

import (
	"fmt"
	"slices"
	"time"
)

// work is a task, by its number, or a firing, by the Unix second that it is for.
type work struct {
	Task   int
	Second int64
}

func (w work) isFiring() bool { return w.Second != 0 }

func (w work) String() string {
	if w.isFiring() {
		return "the firing for " + time.Unix(w.Second, 0).Format(time.TimeOnly)
	}
	return fmt.Sprint("task ", w.Task)
}

type eventKind string

const (
	ready       eventKind = "ready"
	stored      eventKind = "stored" // Run returned nil
	started     eventKind = "started"
	finished    eventKind = "finished"
	interrupted eventKind = "interrupted"
)

// event is what a replica reports.
type event struct {
	Kind eventKind
	Work work
	At   time.Time
	// Began is when the handler or Run was called. It tells apart two runs of the same work on one replica.
	Began time.Time
}

// run is one call of a handler. Until that returns, its state is started.
type run struct {
	replica      int
	state        eventKind
	began, ended time.Time
}

func (r run) String() string {
	if r.state == started {
		return fmt.Sprintf("replica %d from %s, never ended", r.replica, clock(r.began))
	}
	return fmt.Sprintf("replica %d from %s, %s at %s", r.replica, clock(r.began), r.state, clock(r.ended))
}

func clock(t time.Time) string { return t.Format("15:04:05.000") }

type faultKind string

const (
	kill        faultKind = "SIGKILL"
	terminate   faultKind = "SIGTERM"
	longFreeze  faultKind = "SIGSTOP for longer than the lease"
	shortFreeze faultKind = "SIGSTOP for a moment"
	resize      faultKind = "resize"
	outage      faultKind = "restart of the database"
)

type fault struct {
	kind         faultKind
	replica      int // 0 for an outage
	began, ended time.Time
}

func (f fault) String() string {
	text := fmt.Sprintf("%s to %s: %s", clock(f.began), clock(f.ended), f.kind)
	if f.kind == outage {
		return text
	}
	return fmt.Sprintf("%s, replica %d", text, f.replica)
}

// history is everything that happened. Each process has a replica number of its own.
type history struct {
	ready  []int
	stored []work
	keyed  []event // the calls of Run that gave a key, and returned nil
	runs   map[work][]run
	faults []fault
}

func (h *history) add(replica int, e event) {
	switch e.Kind {
	case ready:
		h.ready = append(h.ready, replica)
	case storedWithKey:
		if keyOf(e.Work.Task) != "" {
			h.keyed = append(h.keyed, e)
		}
		fallthrough
	case stored:
		h.stored = append(h.stored, e.Work)
	case started:
		h.runs[e.Work] = append(h.runs[e.Work], run{replica: replica, state: started, began: e.Began})
	case finished, interrupted:
		runs := h.runs[e.Work]
		i := slices.IndexFunc(runs, func(r run) bool { return r.replica == replica && r.began.Equal(e.Began) })
		runs[i].state, runs[i].ended = e.Kind, e.At
	}
}

// runningOn returns the work that the replica has started and not ended.
func (h *history) runningOn(replica int) (running []work) {
	for w, runs := range h.runs {
		if slices.ContainsFunc(runs, func(r run) bool { return r.replica == replica && r.state == started }) {
			running = append(running, w)
		}
	}
	return running
}

func (h *history) hasFinished(w work) bool {
	return slices.ContainsFunc(h.runs[w], func(r run) bool { return r.state == finished })
}

// firings returns the seconds whose firings have started, in order.
func (h *history) firings() (seconds []int64) {
	for w := range h.runs {
		if w.isFiring() {
			seconds = append(seconds, w.Second)
		}
	}
	slices.Sort(seconds)
	return seconds
}

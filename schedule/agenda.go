package schedule

import (
	"cmp"
	"container/heap"
	"slices"
	"strings"
	"time"
)

// clockCheck is the longest sleep while a schedule is on the wall clock. A timer
// notices neither a step of that clock nor the time that the machine slept.
const clockCheck = time.Minute

// moment is one instant as both clocks show it.
type moment struct {
	wall   time.Time // compares by the wall clock
	steady time.Time // compares by the monotonic clock
}

// onWall returns what the wall clock shows at a time of the monotonic clock. Unless
// the wall clock has been set, it uses the wall reading that the time itself carries.
// That keeps a fixed rate's due times exactly one period apart.
func (m moment) onWall(steady time.Time) time.Time {
	converted := m.wall.Add(steady.Sub(m.steady))
	if own := steady.Round(0); own.Sub(converted).Abs() < time.Second {
		return own
	}
	return converted
}

// agenda holds the planned firings, and the timer that wakes for the earliest.
// Scheduler.mu guards it.
type agenda struct {
	// Times of the two clocks cannot be compared, so each clock has a heap.
	wall, steady entryHeap
	// wallShift is added to the wall clock. Tests step the clock with it.
	wallShift time.Duration
	lastWall  time.Time // the wall clock at the last call of setTimer
	timer     *time.Timer
	wake      func()
}

func (a *agenda) now() moment {
	now := time.Now()
	return moment{wall: now.Round(0).Add(a.wallShift), steady: now}
}

func (a *agenda) heapOf(e *entry) *entryHeap {
	if e.onWallClock() {
		return &a.wall
	}
	return &a.steady
}

// plan sets the entry's next firing. The zero time takes it off the agenda, which
// must be done before its timing changes.
func (a *agenda) plan(e *entry, next time.Time) {
	if !e.next.IsZero() {
		heap.Remove(a.heapOf(e), e.position)
	}
	if e.next = next; !next.IsZero() {
		heap.Push(a.heapOf(e), e)
	}
}

// planOnWall plans the entry's first firing after that time of the wall clock.
func (a *agenda) planOnWall(e *entry, from time.Time) {
	a.plan(e, e.fired.firstUnfired(e.timing, from))
	e.plannedFrom = from
}

// firstDue returns an entry whose firing has come, or nil.
func (a *agenda) firstDue(now moment) *entry {
	switch {
	case len(a.wall) > 0 && !a.wall[0].next.After(now.wall):
		return a.wall[0]
	case len(a.steady) > 0 && !a.steady[0].next.After(now.steady):
		return a.steady[0]
	default:
		return nil
	}
}

// setTimer makes the timer wake for the earliest firing, or stops it if there is none.
func (a *agenda) setTimer() {
	now := a.now()
	if now.wall.Before(a.lastWall) {
		// The clock was set back, so times that had passed are ahead again.
		for _, e := range slices.Clone(a.wall) {
			if now.wall.Before(e.plannedFrom) {
				a.planOnWall(e, now.wall)
			}
		}
	}
	a.lastWall = now.wall

	waits := make([]time.Duration, 0, 2)
	if len(a.wall) > 0 {
		waits = append(waits, min(clockCheck, a.wall[0].next.Sub(now.wall)))
	}
	if len(a.steady) > 0 {
		waits = append(waits, a.steady[0].next.Sub(now.steady))
	}
	switch {
	case len(waits) > 0 && a.timer == nil:
		a.timer = time.AfterFunc(slices.Min(waits), a.wake)
	case len(waits) > 0:
		a.timer.Reset(slices.Min(waits))
	case a.timer != nil:
		a.timer.Stop()
	}
}

// entryHeap is a [heap.Interface] with the earliest firing first.
type entryHeap []*entry

func (h *entryHeap) Len() int { return len(*h) }

func (h *entryHeap) Less(i, j int) bool {
	a, b := (*h)[i], (*h)[j]
	return cmp.Or(a.next.Compare(b.next), strings.Compare(a.name, b.name)) < 0
}

func (h *entryHeap) Swap(i, j int) {
	entries := *h
	entries[i], entries[j] = entries[j], entries[i]
	entries[i].position, entries[j].position = i, j
}

func (h *entryHeap) Push(value any) {
	e := value.(*entry)
	e.position = len(*h)
	*h = append(*h, e)
}

func (h *entryHeap) Pop() any {
	last := len(*h) - 1
	e := (*h)[last]
	*h = slices.Delete(*h, last, last+1)
	return e
}

package history

import (
	"iter"
	"sort"
	"time"
)

// Window is a run of samples, oldest first. Its methods need at least one.
type Window []Sample

// Add returns the window with one more sample, and without those that are then
// older than [Length]. Like append, it may write into w's spare capacity.
func (w Window) Add(s Sample) Window {
	// A sample can be overtaken between the moment it is taken and this call.
	for len(w) > 0 && w.End().At.After(s.At) {
		w = w[: len(w)-1 : len(w)-1]
	}
	w = append(w, s)
	return w.Since(s.At.Add(-Length))
}

// Start returns the oldest sample.
func (w Window) Start() *Sample { return &w[0] }

// End returns the newest sample.
func (w Window) End() *Sample { return &w[len(w)-1] }

// Duration is the time from the oldest sample to the newest.
func (w Window) Duration() time.Duration { return w.End().At.Sub(w.Start().At) }

// Counts returns what happened during the window.
func (w Window) Counts() Counts { return w.End().since(&w.Start().Counts) }

// PerSecond turns a count from this window into a rate. It is 0 if no time has passed.
func (w Window) PerSecond(count float64) float64 {
	if w.Duration() <= 0 {
		return 0
	}
	return count / w.Duration().Seconds()
}

// Since returns the samples from that time on, and at least the newest.
func (w Window) Since(t time.Time) Window {
	return w[sort.Search(len(w)-1, func(i int) bool { return !w[i].At.Before(t) }):]
}

// Last returns the shortest end of the window that covers d, or else all of it.
func (w Window) Last(d time.Duration) Window {
	return w.Holding(d, func(Counts) bool { return true })
}

// Holding is like Last, but reaches further back until there is enough in the
// window. That lets a pool with few tasks be judged by more than the last one.
func (w Window) Holding(d time.Duration, enough func(Counts) bool) Window {
	tooShort := sort.Search(len(w), func(i int) bool { return w[i:].Duration() < d || !enough(w[i:].Counts()) })
	return w[max(0, tooShort-1):]
}

// While returns the longest end of the window in which every sample meets the
// condition. If the newest does not, it returns only that one.
func (w Window) While(holds func(*Sample) bool) Window {
	start := len(w)
	for start > 0 && holds(&w[start-1]) {
		start--
	}
	return w[min(start, len(w)-1):]
}

// Any reports whether a sample meets the condition.
func (w Window) Any(holds func(*Sample) bool) bool {
	for i := range w {
		if holds(&w[i]) {
			return true
		}
	}
	return false
}

// Steps yields each pair of neighbouring samples as a window.
func (w Window) Steps() iter.Seq[Window] {
	return func(yield func(Window) bool) {
		for i := range len(w) - 1 {
			if !yield(w[i : i+2]) {
				return
			}
		}
	}
}

// Thirds cuts the window into three that adjoin. Some are empty of time if it has
// fewer than three steps.
func (w Window) Thirds() [3]Window {
	steps := len(w) - 1
	a, b := steps/3, 2*steps/3
	return [3]Window{w[:a+1], w[a : b+1], w[b:]}
}

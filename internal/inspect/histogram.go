package inspect

import "time"

// Bounds are the inclusive upper bounds of a [Histogram]'s buckets.
var Bounds = [...]time.Duration{
	100 * time.Microsecond, 500 * time.Microsecond,
	time.Millisecond, 5 * time.Millisecond, 10 * time.Millisecond, 25 * time.Millisecond, 50 * time.Millisecond,
	100 * time.Millisecond, 250 * time.Millisecond, 500 * time.Millisecond,
	time.Second, 2500 * time.Millisecond, 5 * time.Second, 10 * time.Second, 30 * time.Second,
	time.Minute, 5 * time.Minute,
}

// Histogram counts durations. A pool fills it under a lock that it holds
// anyway, which is far cheaper than a concurrent histogram.
type Histogram struct {
	// Counts is not cumulative. The last is for durations above every bound.
	Counts [len(Bounds) + 1]uint64
	// Seconds is the sum. As a Duration it would overflow within days on a long queue.
	Seconds float64
}

// Add counts one duration.
func (h *Histogram) Add(d time.Duration) {
	bucket := 0
	for bucket < len(Bounds) && d > Bounds[bucket] {
		bucket++
	}
	h.Counts[bucket]++
	h.Seconds += float64(d) / float64(time.Second)
}

// Count returns how many durations were added.
func (h *Histogram) Count() (total uint64) {
	for _, count := range h.Counts {
		total += count
	}
	return total
}

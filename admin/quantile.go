package admin

import "github.com/poolhouse/poolhouse/internal/inspect"

// quantile estimates the seconds that the given share of a histogram's durations
// stay within. The result always lies in the same bucket as the true value.
//
// Prometheus assumes that durations are spread evenly over their bucket. That
// makes the median 0.75 s where every task takes 1 s. Here the histogram's sum
// tells whether they sit low or high in their buckets.
func quantile(h *inspect.Histogram, share float64) float64 {
	if h.Count() == 0 {
		return 0
	}
	// Had every duration been at the bottom of its bucket, the sum would be least.
	// At the top, it would be spread more.
	var least, spread float64
	for bucket := range inspect.Bounds {
		bottom, width := extentOf(bucket)
		least += float64(h.Counts[bucket]) * bottom
		spread += float64(h.Counts[bucket]) * width
	}
	// Durations above the last bound can be of any length, so then the sum tells nothing.
	height, beyond := 0.5, float64(h.Counts[len(inspect.Bounds)])
	if beyond == 0 {
		height = min(1, max(0, (h.Seconds-least)/spread))
	}

	rank := share * float64(h.Count())
	for bucket := range inspect.Bounds {
		count := float64(h.Counts[bucket])
		if rank <= count {
			// Spread the bucket's durations evenly around that height, as widely as it allows.
			bottom, width := extentOf(bucket)
			return bottom + width*(height+(2*rank/count-1)*min(height, 1-height))
		}
		rank -= count
	}
	meanBeyond := (h.Seconds - least - height*spread) / beyond
	return max(meanBeyond, inspect.Bounds[len(inspect.Bounds)-1].Seconds())
}

// extentOf returns where a bucket starts and how wide it is, in seconds.
func extentOf(bucket int) (bottom, width float64) {
	if bucket > 0 {
		bottom = inspect.Bounds[bucket-1].Seconds()
	}
	return bottom, inspect.Bounds[bucket].Seconds() - bottom
}

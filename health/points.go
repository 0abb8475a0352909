package health

import (
	"time"

	"github.com/poolhouse/poolhouse/health/internal/history"
)

// coarseStep is the length of a point that is more than a minute old.
const coarseStep = 10 * time.Second

// pointsOf cuts a history into the points of a chart.
func pointsOf(w history.Window) []Point {
	points := []Point{}
	start, end := 0, w.End().At
	for i := 1; i < len(w); i++ {
		age := end.Sub(w[i].At)
		switch {
		case i == len(w)-1:
		case age < history.Interval/2:
			continue // the rest is too short to give a rate of its own
		case age > lately && w[i].At.Truncate(coarseStep).Equal(w[i-1].At.Truncate(coarseStep)):
			continue // cutting by the clock keeps old points the same from one report to the next
		}
		if step := w[start : i+1]; step.Duration() > 0 {
			points = append(points, pointOf(step))
			start = i
		}
	}
	return points
}

func pointOf(w history.Window) Point {
	counts := w.Counts()
	point := Point{
		Time:      w.End().At.UTC(),
		Seconds:   w.Duration().Seconds(),
		Completed: significant(w.PerSecond(counts.Completed)),
		Failed:    significant(w.PerSecond(counts.Failed)),
		Refused:   significant(w.PerSecond(counts.Refused)),
		CallerRan: significant(w.PerSecond(counts.RanOnSubmitter)),
		Retried:   significant(w.PerSecond(counts.Retried)),
		Waited:    mean(counts.Waited, counts.Started),
		Ran:       mean(counts.Ran, counts.Ended),
	}
	for i := min(1, len(w)-1); i < len(w); i++ {
		point.Active = max(point.Active, int(w[i].Active))
		point.Queued = max(point.Queued, int(w[i].Queued))
		point.Backlog = max(point.Backlog, int(w[i].Backlog))
	}
	return point
}

func mean(sum, count float64) *float64 {
	if count == 0 {
		return nil
	}
	m := significant(sum / count)
	return &m
}

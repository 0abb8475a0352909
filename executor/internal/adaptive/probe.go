package adaptive

import (
	"math"
	"time"
)

// probe measures the baseline under a lower limit.
type probe struct {
	underWay bool
	next     time.Time
	// limit is the one to go back to, and afterwards the one that it went back to.
	limit float64
	// above is the cohort of the lowest limit so far that may have waited.
	above cohort
	// running is how many tasks ran when it last measured the baseline.
	running float64
}

// period is the time between two probes. It is one of a few values, so that replicas agree on it.
func (l *Limiter) period() time.Duration {
	period := 30 * time.Second
	for period.Seconds() < min(200*l.runTime, 1e8) {
		period *= 2
	}
	return period
}

// probeIfDue goes by the wall clock. Replicas that probed one by one would each measure
// the waiting that the others cause.
func (l *Limiter) probeIfDue(now time.Time) {
	if now.Before(l.probe.next) {
		return
	}
	period := l.period()
	if !l.probe.next.IsZero() {
		l.swing.fade()
	}
	// A load that just fits would pile up during a probe, which is worth it only if calls wait.
	needed := l.last.busy > 0.95*l.last.allowed || l.last.saturated() && l.slowdown(l.last, 1) > 1.05
	if needed && !l.probe.underWay && now.Sub(l.probe.next) < period/20 {
		l.halve()
	}
	l.probe.next = now.Add(period - now.Sub(now.Truncate(period)))
}

// halve begins a probe, or takes it further.
func (l *Limiter) halve() {
	if !l.probe.underWay {
		l.probe.underWay, l.probe.limit, l.probe.above, l.streak = true, l.limit, l.last, 0
	}
	l.set(math.Floor(l.limit / 2))
	l.endCohort()
}

// abandonProbe also forgets the last cohort, so that no probe begins without a newer one.
func (l *Limiter) abandonProbe() {
	if l.probe.underWay {
		l.set(l.probe.limit)
	}
	l.probe.underWay, l.last = false, cohort{}
}

func (l *Limiter) judgeProbe(c cohort) {
	switch fewer := l.probe.above.running() / c.running(); {
	case l.Limit() == l.least, !c.saturated():
	case fewer > 1.5 && l.probe.above.times.over(c.times, 0.5) > 0.7*fewer:
		// Fewer tasks have cost no throughput, so these may have waited too.
		l.probe.above = c
		l.halve()
		return
	case fewer < 3 && l.slowdown(c, 1) > 1.25:
		// The dependency is slower, or other replicas have yet to back off.
		l.halve()
		return
	}
	if c.times.over(l.baseline, 2) > 1.5 {
		l.streak = 6 // slower calls need more workers for the same load, so the steps begin long
	}
	l.baseline.learn(c.times)
	limit := l.probe.limit
	if l.wanted(l.last, limit, 2) < limit && c.saturated() { // otherwise the backlog has gone, and the two cannot be compared
		above := l.probe.above
		limit, l.slowStart = max(l.wanted(l.last, l.last.running(), 0), l.wanted(above, above.running(), 0)), false
	}
	l.set(limit)
	l.probe = probe{limit: l.limit, running: c.running()} // the next is planned anew, since the period may have changed
}

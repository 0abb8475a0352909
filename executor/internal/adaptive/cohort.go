package adaptive

import (
	"math"
	"time"
)

// cohort is a run of attempts, chosen by their start. Chosen by their end, they would
// favour the quick ones, and mix those of two limits.
type cohort struct {
	id               int
	began, filled    time.Time // when its first and last attempt started
	started, pending int
	void             int // how many have ended without a run time that counts
	times            sample
	patience         float64 // the most seconds that one attempt counts for
	// While it filled, busy added up the running tasks and allowed the limit, each times the seconds.
	busy, allowed float64
	reached       bool // whether the limit was
}

// running is the mean number of tasks that ran while it filled.
func (c *cohort) running() float64 { return c.busy / c.filled.Sub(c.began).Seconds() }

// saturated reports whether the limit, rather than the arrivals, decided that number.
func (c *cohort) saturated() bool { return c.busy > 0.75*c.allowed }

func (c *cohort) add(ran float64, outcome Outcome) {
	switch {
	case outcome == Succeeded && ran >= trivial && c.patience > 0:
		c.times.add(min(ran, c.patience), 1)
	case ran > c.patience:
		return // it stays pending, as it would in a cohort that was judged sooner
	default:
		c.void++
	}
	c.pending--
}

// isEnough reports whether the cohort can tell run times to within a few percent, or has taken too long.
func (l *Limiter) isEnough(c *cohort, now time.Time) bool {
	runTimes, precision := 1.0, 0.08
	if l.probe.underWay {
		runTimes, precision = 5, 0.05
	}
	took := now.Sub(c.began)
	if c.started < 10 || took.Seconds() < runTimes*max(l.runTime, 0.01) {
		return false
	}
	return took > l.period()/30 || float64(c.started-c.void) >= max(20, l.baseline.variance()/precision/precision)
}

// endCohort begins the next one.
func (l *Limiter) endCohort() (ended cohort) {
	ended, l.current = l.current, cohort{id: l.current.id + 1}
	return ended
}

func (l *Limiter) judge(c cohort) {
	// Those that have not ended are slow if most of the others have succeeded. If not, they may be failing.
	if c.times.count < max(5, float64(c.pending)) {
		l.abandonProbe()
		return
	}
	c.times.add(c.patience, c.pending)
	if l.probe.underWay {
		l.judgeProbe(c)
		return
	}
	l.swing.compare(l.last, c)
	l.last = c
	muchQuicker := c.times.over(l.baseline, -2) < 0.75
	if c.times.over(l.baseline, -4) < 1 || l.isAsGoodAsAProbe(c) { // waiting never makes calls quicker
		l.baseline.learn(c.times)
	}
	l.streak++
	if !c.reached || l.slowdown(c, 0) > 1.1 || l.overload.ceiling > 0 {
		l.streak = 0
	}
	switch step := 0.35 * (l.wanted(c, l.limit, 0) - l.limit); {
	case muchQuicker && c.saturated() && !l.slowStart && l.swing.size == 0: // the baseline that it has just set includes its wait
		l.halve()
	case step > 0 && !c.reached, step < 0 && !c.saturated():
	case l.slowdown(c, 2) > 1.5 && l.wanted(c, l.limit, 2) < l.limit-1:
		l.slowStart = false
		l.halve()
	case l.slowStart:
	case l.streak > 2:
		// There is more room than there was. A small limit gains a worker, and soon each step is a twentieth longer.
		l.set(l.limit + max(step, min(1, 4/l.limit), l.limit*min(0.05*float64(l.streak-4), 0.5)))
	default:
		// A smaller rise in run time calls for a quarter fewer at most. If that does not cure it,
		// the dependency is slower, and the next probe will tell.
		l.set(max(l.limit+step, min(l.limit, 0.75*l.probe.limit)))
	}
}

// isAsGoodAsAProbe is true for a cohort with as few tasks as one, or as the first baseline, which is crude.
func (l *Limiter) isAsGoodAsAProbe(c cohort) bool {
	return l.Limit() == l.least || !c.saturated() && (c.running() <= max(4, l.probe.running) || l.baseline.count == firstBaseline)
}

// slowdown returns how many times as long as without waiting the cohort's calls took, less that many standard errors.
func (l *Limiter) slowdown(c cohort, errors float64) float64 {
	return c.times.over(l.baseline, errors) / math.Exp(l.swing.size)
}

// wanted returns the limit that the cohort calls for, if it ran that many tasks and its
// run time is lower by that many standard errors. The square root leaves a few tasks
// waiting, and is what makes replicas share the dependency evenly.
func (l *Limiter) wanted(c cohort, running, errors float64) float64 {
	// The quick calls among uneven ones exaggerate a wait, and replicas' baselines then differ more.
	unevenness := min(l.baseline.variance(), 1)
	return running*min((1.05+0.05*unevenness)/l.slowdown(c, errors), 1.25) + (0.4+0.2*unevenness)*math.Sqrt(running)
}

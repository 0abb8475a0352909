// Package adaptive finds how many tasks may run at once before more of them only wait for
// whatever they call. It has no lock and reads no clock.
//
// Beyond that point, run times grow in step with the number of tasks. So a [Limiter] compares
// them with a baseline, the run time without waiting, and keeps them a little above it:
//
//   - Each cohort of attempts moves the limit a step.
//   - A probe halves the limit for a moment, to measure the baseline. Only that tells a
//     dependency that has become slower from one that has become fuller.
//   - In a slow start, as in TCP, each quick success raises the limit.
//   - Time-outs and requests to back off cut the limit, and cap it for a while.
package adaptive

import (
	"math"
	"time"
)

// Outcome is what the end of an attempt says about the dependency.
type Outcome uint8

const (
	// Unknown is an end that says nothing of its load, such as an ordinary error.
	Unknown Outcome = iota
	// Succeeded makes the run time count.
	Succeeded
	// Overloaded is a time-out or a request to back off.
	Overloaded
	// CutShort is an end by a deadline that may have been nearly spent before the start.
	CutShort
)

const (
	// trivial is the run time, in seconds, below which a task cannot have waited for anything.
	trivial = 100e-6
	// longest is how many mean run times one attempt counts for at most, and is waited for.
	longest = 4
	// firstBaseline is how many run times make the baseline that a pool starts with.
	firstBaseline = 8
)

// Limiter keeps the limit of one pool. Make one with [New].
type Limiter struct {
	least, most int
	limit       float64
	slowStart   bool
	streak      int // how many cohorts in a row have reached the limit without waiting

	runTime  float64 // the mean, in seconds
	baseline sample
	swing    swing
	// current is being measured. last is the latest that was judged outside a probe.
	current, last cohort
	probe         probe
	overload      overload

	running   int
	changedAt time.Time // when an attempt last started or ended
	stalls    int       // how often the limit has been raised since one last ended
}

// Attempt is what the limiter needs back at an attempt's end.
type Attempt struct {
	started       time.Time
	running, cuts int
	cohort        int // its cohort's id, or -1
}

// New returns a limiter that begins at its lower bound.
func New(least, most int) *Limiter {
	l := &Limiter{slowStart: true}
	l.SetBounds(least, most)
	return l
}

// SetBounds keeps what has been learnt. The limit is at least 1.
func (l *Limiter) SetBounds(least, most int) {
	heldUp := l.Limit() == l.least && max(least, 1) < l.least
	l.least, l.most = max(least, 1), most
	l.set(l.limit)
	if heldUp && l.last.saturated() {
		l.halve() // no probe could go lower, so the baseline may be far too high
	}
}

// Limit returns how many tasks may run.
func (l *Limiter) Limit() int { return int(math.Round(l.limit)) }

// InSlowStart reports whether the limit is still low only because nothing has called for more.
func (l *Limiter) InSlowStart() bool { return l.slowStart }

// CanRelieve reports whether calls have lately succeeded, and a lower limit could still cure those that are overloaded.
func (l *Limiter) CanRelieve(now time.Time) bool {
	return l.Limit() > l.least && now.Sub(l.overload.lastSuccess).Seconds() < longest*l.runTime
}

func (l *Limiter) set(limit float64) {
	if l.overload.ceiling > 0 {
		limit = min(limit, l.overload.ceiling)
	}
	l.limit = max(float64(l.least), min(limit, float64(l.most), math.MaxInt32))
}

// Start notes an attempt that makes that many run.
func (l *Limiter) Start(now time.Time, running int) Attempt {
	l.count(now, running)
	a, c := Attempt{now, running, l.overload.cuts, -1}, &l.current
	if c.filled.IsZero() {
		if c.started == 0 {
			c.began, c.patience = now, longest*l.runTime
		}
		a.cohort, c.started, c.pending, c.reached = c.id, c.started+1, c.pending+1, c.reached || running >= l.Limit()
		if l.isEnough(c, now) {
			c.filled = now
		}
	}
	return a
}

// End notes the end of an attempt, after which that many run.
func (l *Limiter) End(a Attempt, now time.Time, running int, outcome Outcome) {
	l.count(now, running)
	l.stalls = 0
	ran := now.Sub(a.started).Seconds()
	if outcome == CutShort && ran > 2*l.runTime && l.runTime > 0 {
		outcome = Overloaded
	}
	if a.cohort == l.current.id {
		l.current.add(ran, outcome)
	}
	if outcome == Succeeded {
		l.succeeded(a, ran)
	}
	l.weighOverload(a, now, outcome)
	l.Advance(now)
}

func (l *Limiter) count(now time.Time, running int) {
	if c := &l.current; c.started > 0 && c.filled.IsZero() {
		passed := now.Sub(l.changedAt).Seconds()
		c.busy, c.allowed = c.busy+passed*float64(l.running), c.allowed+passed*float64(l.Limit())
	}
	l.running, l.changedAt = running, now
}

func (l *Limiter) succeeded(a Attempt, ran float64) {
	quick := l.baseline.count < firstBaseline
	switch {
	case ran < trivial:
	case quick:
		l.baseline.add(ran, 1)
		l.runTime += (ran - l.runTime) / l.baseline.count
	default:
		l.runTime += (min(ran, longest*l.runTime) - l.runTime) / 32
		quick = l.slowStart && math.Log(ran) < l.baseline.mean()+l.swing.size+max(0.4, math.Sqrt(l.baseline.variance()))
	}
	// It shows that there is room for as many as ran beside it, so twice that is worth a try.
	if l.slowStart && quick && !l.probe.underWay && a.cuts == l.overload.cuts {
		l.set(max(l.limit, min(l.limit+2, float64(2*a.running+4))))
	}
}

// Advance does what has become due by now. End calls it too.
func (l *Limiter) Advance(now time.Time) {
	l.overload.advance(now)
	if at, stalls := l.StallsAt(); stalls && !now.Before(at) {
		l.count(now, l.running)
		l.stalls++
		l.set(l.limit + 1)
	}
	l.probeIfDue(now)
	if c := &l.current; !c.filled.IsZero() && (c.pending == 0 || now.Sub(c.filled).Seconds() >= c.patience) {
		l.judge(l.endCohort())
	}
}

// StallsAt returns when Advance raises the limit by one, unless an attempt ends first. A few
// tasks that hang would otherwise stop a pool that is still small for ever.
func (l *Limiter) StallsAt() (_ time.Time, stalls bool) {
	if l.running < l.Limit() || l.Limit() >= l.most {
		return time.Time{}, false
	}
	return l.changedAt.Add(seconds(max(5, 10*l.runTime) * float64(l.stalls+1))), true
}

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }

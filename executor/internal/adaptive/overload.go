package adaptive

import (
	"math"
	"time"
)

// overload weighs time-outs and requests to back off. A few are stray, and more cut the limit.
type overload struct {
	// Only the attempts that started after the latest cut show whether that was enough. excess is
	// how many more of them were overloaded than 8% would be, and succeeded whether any did.
	cuts      int
	excess    float64
	succeeded bool

	// lastSuccess is when an attempt last succeeded, and beside how many.
	lastSuccess time.Time
	beside      int
	// ceiling, if not 0, caps the limit until then. former is the last that ran out, at lifted.
	ceiling, former float64
	until, lifted   time.Time
}

func (o *overload) advance(now time.Time) {
	if o.ceiling > 0 && !now.Before(o.until) {
		o.ceiling, o.former, o.lifted = 0, o.ceiling, now
	}
}

func (l *Limiter) weighOverload(a Attempt, now time.Time, outcome Outcome) {
	o := &l.overload
	if outcome == Succeeded {
		o.lastSuccess, o.beside = now, a.running
	}
	switch {
	case a.cuts != o.cuts:
	case outcome == Succeeded:
		o.excess, o.succeeded = max(0, o.excess-0.08), true
	case outcome == Overloaded:
		o.excess++
		if o.excess > 4+l.limit/8 {
			l.abandonProbe()
			l.cut(now, min(l.Limit(), max(a.running, l.running+1, o.beside)))
		}
	}
}

// cut takes a tenth off the tasks that were too many, or half if none has succeeded since the
// last cut. The cause may be an outage or a hiccup, which says nothing of the dependency's size,
// so a slow start soon wins back what was cut. Only a ceiling that is met twice is kept for long.
func (l *Limiter) cut(now time.Time, tooMany int) {
	o, limit := &l.overload, max(float64(l.least), min(float64(tooMany-1), math.Round(0.9*float64(tooMany))))
	if !o.succeeded {
		limit = float64(tooMany / 2)
	}
	again := o.succeeded && limit > float64(l.least) && math.Abs(limit-o.former) <= max(1, 0.2*o.former) && now.Sub(o.lifted).Seconds() < 200*l.runTime
	switch {
	case again:
		o.ceiling, o.until = limit, now.Add(seconds(100*l.runTime))
	case o.succeeded:
		o.ceiling, o.until = limit, now.Add(seconds(min(20*l.runTime, 20)))
	case now.Sub(o.lastSuccess).Seconds() > longest*l.runTime:
		o.ceiling = 0
	}
	l.slowStart, l.streak = !again, 0
	o.cuts, o.excess, o.succeeded = o.cuts+1, 0, false
	l.endCohort()
	l.set(limit)
}

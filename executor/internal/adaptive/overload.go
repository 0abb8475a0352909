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

	lastSuccess time.Time
	// ceiling, if not 0, caps the limit until then.
	ceiling float64
	until   time.Time
}

func (l *Limiter) weighOverload(a Attempt, now time.Time, outcome Outcome) {
	o := &l.overload
	if outcome == Succeeded {
		o.lastSuccess = now
	}
	switch {
	case a.cuts != o.cuts:
	case outcome == Succeeded:
		o.excess, o.succeeded = max(0, o.excess-0.08), true
	case outcome == Overloaded:
		if o.excess++; o.excess > 4+l.limit/8 {
			l.abandonProbe()
			l.cut(now, min(l.Limit(), max(a.running, l.running+1)))
		}
	}
}

// cut takes a tenth off the tasks that were too many. If none has succeeded since the last
// cut, this may be an outage, which says nothing of the dependency's size. So a slow start
// then wins back what was cut.
func (l *Limiter) cut(now time.Time, tooMany int) {
	o, limit := &l.overload, min(float64(tooMany-1), math.Round(0.9*float64(tooMany)))
	atBottom := limit <= float64(l.least)
	switch {
	case o.succeeded && !atBottom:
		o.ceiling, o.until = limit, now.Add(seconds(100*l.runTime))
	case o.succeeded:
		o.ceiling, o.until = float64(l.least), now.Add(seconds(min(100*l.runTime, 30)))
	case now.Sub(o.lastSuccess).Seconds() > longest*l.runTime:
		o.ceiling = 0
	}
	l.slowStart, l.clear = !o.succeeded || atBottom, 0
	o.cuts, o.excess, o.succeeded = o.cuts+1, 0, false
	l.endCohort()
	l.set(limit)
}

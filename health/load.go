package health

import (
	"fmt"
	"math"
	"time"

	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/health/internal/history"
)

// load is the work that a pool is offered. A delayed task is part of it once it is due.
type load struct {
	// rate is in attempts per second. It is steady if they keep coming, and otherwise
	// the mean of a burst or two over the history.
	rate   float64
	steady bool
	// young is true if the rate is that of an overload which has only just begun.
	young bool
	runTime
}

// runTime is how long an attempt takes.
type runTime struct {
	seconds float64
	// atLeast is true if that is only the age of tasks that are still running.
	atLeast bool
}

// busy is how many workers the load keeps busy, by Little's law.
func (l load) busy() float64 { return l.rate * l.seconds }

// String reads like "340 tasks/s × 70 ms".
func (l load) String() string {
	return fmt.Sprintf("%s tasks/s × %s%s", number(l.rate), when(l.atLeast, "at least "), seconds(l.seconds))
}

func (e *exam) measureLoad() load {
	l := load{runTime: e.runTime()}
	// A long window gives the most exact rate. A shorter one wins if the load has risen.
	for _, d := range []time.Duration{history.Length, lately, recently} {
		window := e.all.Last(d)
		began := afterFirstOffer(window)
		if rate := offeredRate(began); (isSteady(window) || d == recently && isSteady(began)) && rate > 1.1*l.rate {
			l.rate, l.steady = rate, true
		}
	}
	if !l.steady {
		l.rate = e.all.Counts().CameDue / max(e.all.Duration(), lately).Seconds()
	}
	if young := e.youngOverload(); young != nil {
		l.rate, l.steady, l.young = max(l.rate, offeredRate(young)), true, true
	}
	// A retry that has expired is part of the load too, so it is the ends that count.
	if c := e.sound.Last(lately).Counts(); c.Ended > c.Retried+c.Snoozes {
		l.rate *= 1 + (c.FailedAttempts+c.Snoozes)/(c.Ended-c.Retried-c.Snoozes)
	}
	return l
}

// youngOverload returns the end of the history that shows the rate of an overload which began
// within the last seconds and has not let up, or nil. Until it does, it is no burst.
func (e *exam) youngOverload() history.Window {
	before := e.fair.Last(lately).Start().Overload()
	w := e.fair.While(func(s *history.Sample) bool { return s.Overload() > before })
	if w.End().Overload() == before || w.Duration() >= recently {
		return nil
	}
	const longEnough = history.Interval / 2
	drained := func(s *history.Sample) bool { return s.Blocked == 0 && (s.Due == 0 || 2*s.Due < w.Start().Due) }
	// The tasks of a burst that came all at once are as old as its overflow.
	atOnce := w.Counts().NoRoom() == 0 && (2*e.SinceOverflow >= e.OldestQueued || e.OldestQueued < 10*time.Millisecond)
	if w.Any(drained) || (atOnce || e.SinceOverflow > history.Interval) && e.fair.Last(history.Interval).Counts().Expired == 0 {
		return nil
	}
	if w.Duration() < longEnough {
		return e.fair.Last(longEnough)
	}
	return w
}

// isSteady reports whether each third of the window has a fair share of its submissions.
func isSteady(w history.Window) bool {
	for _, third := range w.Thirds() {
		if offered := third.Counts().CameDue; offered == 0 || third.PerSecond(offered) < offeredRate(w)/2 {
			return false
		}
	}
	return true
}

// afterFirstOffer leaves out the time before the load began. For bursts, it also
// leaves a window with as many bursts as gaps, if the window ends with a burst.
func afterFirstOffer(w history.Window) history.Window {
	before := w.Start().CameDue
	return w.While(func(s *history.Sample) bool { return s.CameDue > before })
}

func offeredRate(w history.Window) float64 { return w.PerSecond(w.Counts().CameDue) }

// enoughAttempts is how many attempts make a mean that can be trusted.
const enoughAttempts = 20

func hasEnoughAttempts(c history.Counts) bool { return c.Ended >= enoughAttempts }

func (e *exam) runTime() runTime {
	window := e.sound
	switch {
	case hasEnoughAttempts(e.fair.Counts()) && len(e.fair) <= len(e.sound):
		window = e.fair // leaves out the attempts that were stuck
	case len(e.sound) < len(e.all) && !hasEnoughAttempts(e.sound.Counts()):
		return runTime{seconds: e.pace.seconds}
	}
	counts := window.Holding(recently, func(c history.Counts) bool { return c.Ended >= 10*enoughAttempts }).Counts()
	var mean float64
	if counts.Ended > 0 {
		mean = counts.Ran / counts.Ended
	}
	if total := e.all.End(); counts.Late > 0 { // deadlines have cut attempts short
		mean = max(mean, total.GoodSeconds/max(total.Good, 1))
	}
	if recent := window.Holding(recently, hasEnoughAttempts).Counts(); hasEnoughAttempts(recent) {
		return runTime{seconds: max(mean, recent.Ran/recent.Ended)}
	}
	// The first attempts to end are the quick ones, so the running ones count too.
	if len(e.Running) > 0 && e.Running[0].Age.Seconds() > mean {
		return runTime{seconds: e.Running[0].Age.Seconds(), atLeast: true}
	}
	return runTime{seconds: mean}
}

// troubled returns the history from when the queue began to fill, before the pool
// first lacked room. If it never has, that is from when the queue was last empty.
func (e *exam) troubled() history.Window {
	start := 0
	for i := 1; i < len(e.fair); i++ {
		if e.fair[i-1:i+1].Counts().Overload() > 0 {
			break
		}
		if e.fair[i].Queued == 0 {
			start = i
		}
	}
	return e.fair[start:]
}

// bursts describes how unevenly tasks arrive.
type bursts struct {
	// largest is the most tasks that would have waited at once.
	largest float64
	// uneven is true if tasks do not arrive like clockwork.
	uneven bool
}

// measureBursts replays the troubled history against a pool that starts `service`
// tasks a second.
func (e *exam) measureBursts(l load, service float64) (b bursts) {
	const noise = 2 // a count is off by one at each end of its interval
	var waiting float64
	for step := range e.troubled().Steps() {
		offered, length := step.Counts().CameDue, step.Duration().Seconds()
		// together is the tasks that came at once, as far as the samples can tell.
		var together float64
		usual := l.rate * max(length, history.Interval.Seconds())
		if offered > 1.5*usual+noise {
			together = offered
		}
		spike, usualSpike := float64(step.End().Spike), l.rate*history.ProbeInterval.Seconds()
		if spike > 2*usualSpike+noise {
			together = max(together, spike)
		}
		b.uneven = b.uneven || offered > 1.1*usual+noise/2 || spike > 1.1*usualSpike+noise/2
		b.largest = max(b.largest, waiting+together)
		waiting = max(0, waiting+offered-service*length)
		b.largest = max(b.largest, waiting)
	}
	return b
}

// perSecond is +Inf for no limit.
func perSecond(limit executor.Rate) float64 {
	if limit.Tasks == 0 {
		return math.Inf(1)
	}
	return float64(limit.Tasks) / limit.Per.Seconds()
}

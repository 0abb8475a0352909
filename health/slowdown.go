package health

import (
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/health/internal/history"
)

// This file finds that what the tasks call has become slower, or is full. More workers may only add to its load.

// pace is how long the attempts that succeeded took, and with how many workers.
type pace struct{ attempts, seconds, variance, workers float64 }

func paceOf(w history.Window) pace {
	counts := w.Counts()
	if counts.Good == 0 {
		return pace{}
	}
	var workers float64
	for i := 1; i < len(w); i++ {
		workers += (w[i].Good - w[i-1].Good) * float64(w[i].Workers)
	}
	mean := counts.GoodSeconds / counts.Good
	return pace{counts.Good, mean, max(0, counts.GoodSquares/counts.Good-mean*mean), workers / counts.Good}
}

// slowerThan allows for chance, and for the jitter of tasks that take next to no time.
func (p pace) slowerThan(other pace) bool {
	chance := 3 * math.Sqrt(max(p.variance, other.variance)/p.attempts+other.variance/other.attempts)
	return min(p.attempts, other.attempts) >= enoughAttempts && p.seconds > 1.1*other.seconds+chance+time.Millisecond.Seconds()
}

// measurePace sets the latest pace beside the usual one, which is that of the rest of the history.
// While the latest is slower, the usual one stands, so that a slowdown never becomes usual.
func (e *exam) measurePace(usual pace) {
	latest := e.all.Holding(recently, func(c history.Counts) bool { return c.Good >= enoughAttempts })
	e.pace, e.usual = paceOf(latest), usual
	if usual.attempts > 0 && e.hasMoreWorkers() {
		// A small rise after workers were added needs all the time since to show.
		since := e.all.While(func(s *history.Sample) bool { return int(s.Workers) == e.Stats.Workers })
		if long := paceOf(since); long.slowerThan(usual) && !long.slowerThan(e.pace) && !e.pace.slowerThan(long) {
			e.pace = long
		} else if since.Duration() < 5*lately {
			return
		}
	}
	if e.pace.slowerThan(usual) {
		return
	}
	// Neither a warm-up is usual, nor the quick tasks that deadlines have spared, nor a slowdown that is over.
	before := e.all[:len(e.all)-len(latest)+1].While(func(s *history.Sample) bool { return s.Good > e.all.Start().Good })
	if earlier := paceOf(before); earlier.attempts >= enoughAttempts && before.Counts().Late == 0 && !earlier.slowerThan(usual) {
		e.usual = earlier
	}
}

// hasMoreWorkers reports whether some have been added since the usual pace.
func (e *exam) hasMoreWorkers() bool { return float64(e.Stats.Workers) > 1.15*e.usual.workers }

func (e *exam) hasSlowed() bool {
	return e.pace.slowerThan(e.usual) && e.pace.seconds >= 1.5*e.usual.seconds
}

// workersOnlyWait reports whether the run time has risen since workers were added.
func (e *exam) workersOnlyWait() bool {
	return e.pace.slowerThan(e.usual) && e.hasMoreWorkers()
}

func (e *exam) slowdown() string {
	if !e.hasSlowed() || e.all.Last(lately).Counts().Good == 0 {
		return ""
	}
	return fmt.Sprintf("The run time has risen from %s to %s: what the tasks call is slower, or overloaded.", seconds(e.usual.seconds), seconds(e.pace.seconds))
}

// keepsBelowMax reports whether an adaptive pool has found no use for all of its workers.
func (e *exam) keepsBelowMax() bool {
	w, atMax := e.fair.Last(lately), 0
	for i := range w {
		if int(w[i].Limit) == e.Config.Max {
			atMax++
		}
	}
	// Its first steps can overshoot to max.
	return 2*atMax < len(w) || w.Duration() < recently && e.hasSlowed()
}

// mayOnlyWait reports whether there is a sign that more workers would add no throughput.
func (e *exam) mayOnlyWait() bool {
	if e.Config.Growth == executor.Adaptive {
		return e.keepsBelowMax()
	}
	return e.hasSlowed() || e.workersOnlyWait()
}

// adviseWorkers is for a pool that would need more if its run time stayed as it is. If that has
// risen, only trying can tell whether more would help, and growth: adaptive does so.
func (e *exam) adviseWorkers(s size) (advice []Advice) {
	switch adaptive := e.Config.Growth == executor.Adaptive; {
	case !e.mayOnlyWait():
		return e.raiseWorkers(s)
	case adaptive && e.Stats.Limit < 2*e.Config.Core && e.Config.Core > 1:
		return []Advice{e.lowerCore()}
	case adaptive:
		return []Advice{{Text: fmt.Sprintf("The pool has kept to %s, and adds more only while that adds throughput. "+
			"If it stays behind, submit fewer tasks, or give what they call more capacity.", counted(e.Stats.Limit, "worker"))}}
	}
	advice = append(advice, Advice{"growth", "adaptive", fmt.Sprintf(
		"Set growth to adaptive: the run time has risen from %s to %s, so more workers may only wait, and the pool then finds how many help.",
		seconds(e.usual.seconds), seconds(e.pace.seconds))})
	if e.Config.Core > 1 {
		advice = append(advice, e.lowerCore())
	}
	switch {
	case s.workers > e.Config.Max && !e.workersOnlyWait():
		advice = append(advice, raise("max", s.workers, s.why))
	case e.MaxFollowsCore && e.Config.Core > 1:
		advice = append(advice, Advice{"max", strconv.Itoa(e.Config.Max), fmt.Sprintf("Set max to %d, as it is now, or it would follow core.", e.Config.Max)})
	}
	return advice
}

func (e *exam) lowerCore() Advice {
	return Advice{"core", "1", fmt.Sprintf("Lower core to 1, with max as it is: the adaptive limit never goes below core, and needs room to try fewer than %s.",
		counted(e.Stats.Limit, "worker"))}
}

package health

import (
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/health/internal/history"
)

// This file finds trouble in what the tasks call. More workers only add to its load.

func (e *exam) breakerOpen() *finding {
	if !e.Stats.BreakerOpen {
		return nil
	}
	next := "A trial is due or under way."
	if e.NextTrial > 0 {
		next = fmt.Sprintf("The next trial is in %s.", span(e.NextTrial))
	}
	found := hindrance(BreakerOpen, sentences(
		fmt.Sprintf("The breaker opened %s, and holds %s.", ago(e.now, e.now.Add(-e.BreakerOpenFor)), tasks(e.Stats.Queued+int(e.all.End().Backlog))),
		next, e.lastError(), e.alsoRefusing()),
		Advice{Text: "Bring back what the tasks call. The pool goes on by itself once a trial succeeds."})
	found.outage = true
	return found
}

// outage finds a pool whose retries cannot help, because every attempt fails.
func (e *exam) outage() *finding {
	const enoughTasks = 10
	counts := e.all.Last(lately).Counts()
	// Retries that expire have had no chance to succeed.
	if e.FailedInARow < enoughTasks || counts.FailedAttempts == 0 || counts.Expired > 0 && !e.RetryIsFutile {
		return nil
	}
	advice := Advice{"breaker", "on", "Set breaker to on: during an outage, tasks then wait instead of using up their attempts."}
	if e.Config.Breaker != (executor.Breaker{}) {
		advice = Advice{Text: "Bring back what the tasks call. The breaker opens once it has seen its minimum of attempts."}
	}
	found := hindrance(Failing, sentences(
		fmt.Sprintf("Every attempt fails: %s have had one since the last success.", tasks(e.FailedInARow)), e.lastError(), e.alsoRefusing()), advice)
	found.outage = true
	return found
}

// mayBeOutage is true before [exam.outage] can tell: while attempts fail, or may yet all time out, and none succeeds.
func (e *exam) mayBeOutage() bool {
	if e.Ran.Count() == 0 {
		return e.Config.TaskTimeout > 0 && len(e.Running) > 0
	}
	return e.FailedInARow > 0 && e.RetryIsFutile && e.all.Last(history.Interval).Counts().Good == 0
}

// pace is how long the attempts that succeeded took, and with how many workers.
type pace struct{ attempts, seconds, workers float64 }

func paceOf(w history.Window) pace {
	var workers float64
	for i := 1; i < len(w); i++ {
		workers += (w[i].Good - w[i-1].Good) * float64(w[i].Workers)
	}
	counts := w.Counts()
	return pace{counts.Good, counts.GoodSeconds / max(counts.Good, 1), workers / max(counts.Good, 1)}
}

// slowerThan allows for chance, and for the jitter of tasks that take next to no time.
func (p pace) slowerThan(usual pace) bool {
	return min(p.attempts, usual.attempts) >= enoughAttempts &&
		p.seconds > time.Millisecond.Seconds()+usual.seconds*(1.1+3*math.Sqrt(1/p.attempts+1/usual.attempts))
}

// measurePace sets the latest pace beside the usual one, which is that of the rest of the history.
// While the latest is slower, the usual one stands, so that a slowdown never becomes usual.
func (e *exam) measurePace(usual pace) {
	latest := e.all.Holding(recently, func(c history.Counts) bool { return c.Good >= enoughAttempts })
	if e.pace, e.usual = paceOf(latest), usual; e.pace.attempts < enoughAttempts || e.pace.slowerThan(usual) {
		return
	}
	before := e.all[:len(e.all)-len(latest)+1]
	if e.usual = paceOf(before); e.usual.attempts < enoughAttempts || before.Counts().Late > 0 { // deadlines spare only the quick ones
		e.usual = usual
	} else if usual.attempts > 0 { // the history may still have a slowdown that is over
		e.usual.seconds = min(e.usual.seconds, max(usual.seconds, e.pace.seconds))
	}
}

func (e *exam) hasSlowedBy(factor float64) bool {
	return e.pace.slowerThan(e.usual) && e.pace.seconds >= factor*e.usual.seconds
}

// workersOnlyWait reports whether the run time has risen since workers were added.
func (e *exam) workersOnlyWait() bool {
	return e.hasSlowedBy(1) && float64(e.Stats.Workers) > 1.15*e.usual.workers
}

func (e *exam) slowdown() string {
	if !e.hasSlowedBy(1.5) || e.all.Last(lately).Counts().Good == 0 {
		return ""
	}
	return fmt.Sprintf("The run time has risen from %s to %s: what the tasks call is slower, or overloaded.", seconds(e.usual.seconds), seconds(e.pace.seconds))
}

// keepsBelowMax reports whether an adaptive pool has found no use for all of its workers.
func (e *exam) keepsBelowMax() bool {
	if e.Config.Growth != executor.Adaptive {
		return false
	}
	w, atMax := e.troubled().Last(lately), 0
	for i := range w {
		if int(w[i].Limit) == e.Config.Max {
			atMax++
		}
	}
	// Its first steps can overshoot to max.
	return 2*atMax < len(w) || w.Duration() < recently && e.hasSlowedBy(1.5)
}

// mayOnlyWait reports whether there is a sign that more workers would add no throughput.
func (e *exam) mayOnlyWait() bool {
	if e.Config.Growth == executor.Adaptive {
		return e.keepsBelowMax()
	}
	return e.hasSlowedBy(1.5) || e.workersOnlyWait()
}

// adviseWorkers is for a pool that would need more if its run time stayed as it is. If that has
// risen, only trying can tell whether more would help, and growth: adaptive does so.
func (e *exam) adviseWorkers(s size) (advice []Advice) {
	switch {
	case e.keepsBelowMax() && e.Stats.Limit < 2*e.Config.Core && e.Config.Core > 1:
		return []Advice{e.lowerCore()}
	case e.keepsBelowMax():
		return []Advice{{Text: fmt.Sprintf("The pool uses %s now, and adds more only while that adds throughput. "+
			"If it stays behind, submit fewer tasks, or give what they call more capacity.", counted(e.Stats.Limit, "worker"))}}
	case !e.mayOnlyWait():
		return e.raiseWorkers(s)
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

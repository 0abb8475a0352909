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
	// Retries that are due, but wait behind first attempts, would fail as those do.
	futile := e.RetryIsFutile || e.Retrying > e.Stats.Delayed && !e.retriesExpire()
	if e.FailedInARow < enoughTasks || !futile || e.all.Last(lately).Counts().FailedAttempts == 0 {
		return nil
	}
	advice := Advice{"breaker", "on", "Set breaker to on: during an outage, tasks then wait instead of using up their attempts."}
	if e.Config.Breaker != (executor.Breaker{}) {
		advice = Advice{Text: fmt.Sprintf("Bring back what the tasks call. The breaker opens only once it has seen %s, which is its minimum.", tasks(e.Config.Breaker.Minimum))}
	}
	found := hindrance(Failing, sentences(
		fmt.Sprintf("Every attempt fails: %s have had one since the last success.", tasks(e.FailedInARow)), e.lastError(), e.alsoRefusing()), advice)
	found.outage = true
	return found
}

// mayBeOutage is true while no attempt succeeds, although [exam.outage] cannot tell yet.
func (e *exam) mayBeOutage() bool {
	switch counts := e.all.Holding(history.Interval, func(c history.Counts) bool { return c.Ended > 0 }).Counts(); {
	case e.Ran.Count() == 0: // they may all be about to time out
		return e.Config.TaskTimeout > 0 && len(e.Running) > 0
	case counts.Good > 0 || counts.Ended == 0:
		return false
	case counts.Late > 0: // it is not the queue's fault if they have had the time that they used to need
		return e.usual.attempts > 0 && counts.Ran/counts.Ended > 1.5*e.usual.seconds
	}
	return e.FailedInARow > 0 && (e.RetryIsFutile || !e.retriesExpire())
}

// retriesExpire reports whether they get no chance to succeed.
func (e *exam) retriesExpire() bool {
	return e.ExpiredRetries > 0 && e.all.Last(lately).Counts().Expired > 0
}

// pace is how long the attempts that succeeded took, and with how many workers.
type pace struct{ attempts, seconds, variance, workers float64 }

func paceOf(w history.Window) pace {
	var workers float64
	for i := 1; i < len(w); i++ {
		workers += (w[i].Good - w[i-1].Good) * float64(w[i].Workers)
	}
	counts := w.Counts()
	n := max(counts.Good, 1)
	mean := counts.GoodSeconds / n
	return pace{counts.Good, mean, max(0, counts.GoodSquares/n-mean*mean), workers / n}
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
	if float64(e.Stats.Workers) > moreWorkers*usual.workers && usual.attempts > 0 {
		// A small rise after workers were added needs all the time since to show.
		since := e.all.While(func(s *history.Sample) bool { return int(s.Workers) == e.Stats.Workers })
		if long := paceOf(since); long.slowerThan(usual) && !long.slowerThan(e.pace) && !e.pace.slowerThan(long) {
			e.pace = long
		} else if since.Duration() < 5*lately {
			return
		}
	}
	// Neither a warm-up is usual, nor the quick tasks that deadlines have spared, nor a slowdown that is over.
	before := e.all[:len(e.all)-len(latest)+1].While(func(s *history.Sample) bool { return s.Good > e.all.Start().Good })
	if earlier := paceOf(before); earlier.attempts >= enoughAttempts && before.Counts().Late == 0 && !earlier.slowerThan(usual) && !e.pace.slowerThan(usual) {
		e.usual = earlier
	}
}

// moreWorkers is how many times as many count as workers that were added.
const moreWorkers = 1.15

func (e *exam) hasSlowedBy(factor float64) bool {
	return e.pace.slowerThan(e.usual) && e.pace.seconds >= factor*e.usual.seconds
}

// workersOnlyWait reports whether the run time has risen since workers were added.
func (e *exam) workersOnlyWait() bool {
	return e.hasSlowedBy(1) && float64(e.Stats.Workers) > moreWorkers*e.usual.workers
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
	w, atMax := e.fair.Last(lately), 0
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
		return []Advice{{Text: fmt.Sprintf("The pool has kept to %s, and adds more only while that adds throughput. "+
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

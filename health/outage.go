package health

import (
	"fmt"

	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/health/internal/history"
)

// This file finds an outage of what the tasks call.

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

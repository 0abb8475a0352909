package health

import (
	"fmt"
	"time"

	"github.com/poolhouse/poolhouse/health/internal/history"
)

// catchingUp finds a pool that is large enough, but still has the tasks that piled
// up before a reload or a hindrance. Until they are gone it stays hindered, or they
// would earn it advice to grow again.
func (e *exam) catchingUp() *finding {
	waiting := e.due() + e.Blocked
	if !e.startsAfresh || e.Stored > 0 || e.Blocked == 0 && waiting <= e.Stats.Workers || e.heldByKeys() {
		return nil
	}
	// A pool that has time to spare is not behind, whatever this instant shows.
	step, s, l := e.all.Last(history.Interval), e.size(), e.measureLoad()
	counts := step.Counts()
	flatOut := busyWorkers(step) >= nearly*float64(s.workers) || counts.Started+1 >= nearly*s.rate*step.Duration().Seconds()
	if e.wasCatchingUp && !flatOut || l.rate > 0.95*s.service(l) {
		return nil
	}

	verdict, symptom := Queueing, ""
	switch {
	case e.wasCatchingUp && counts.Refused > 0:
		verdict, symptom = Refusing, "Until then some tasks are refused or dropped."
	case e.Blocked > 0:
		verdict, symptom = Saturated, "Until then submitters wait for room."
	case e.heldByRate():
		verdict, symptom = RateLimited, e.rateCause()
	}
	found := hindrance(verdict, sentences(
		fmt.Sprintf("The pool can carry its load, and is working off what piled up earlier: %s to go.", tasks(waiting)), symptom))
	// The last of the pile keeps the workers busy a little longer.
	found.catchingUp, found.aftermath = true, min(time.Duration(3*l.seconds*float64(time.Second)), recently)
	return found
}

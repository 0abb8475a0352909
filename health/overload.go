package health

import (
	"fmt"
	"strconv"
	"time"

	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/health/internal/history"
)

const (
	// nearly is the share from which a queue counts as full, and workers as all busy.
	nearly = 0.9
	// fullForAdvice is how long a queue must stay full, with nothing refused, to get advice.
	fullForAdvice = 5 * time.Second
)

// overloaded finds a pool that has no room for its tasks.
func (e *exam) overloaded() *finding {
	verdict, symptom := e.overloadSymptom()
	past := e.lastOverload
	staysFull := e.isFull() && e.fullFor() >= fullForAdvice
	switch {
	case verdict != "" && (e.fair.Last(history.Interval).Counts().Overload() > 0 || staysFull || e.Blocked > 0 || past.provisional):
		found := e.explain(verdict, symptom)
		found.overloaded = true
		return found
	case staysFull:
		return e.explain(Saturated, e.fullness())
	case !past.at.IsZero() && e.now.Sub(past.at) < lately:
		// Between two bursts the pool looks idle, so what was seen during one stands.
		return find(past.Verdict, sentences(past.Reason, "This was last seen "+ago(e.now, past.at)+"."), past.Advice...)
	case verdict != "":
		return e.explain(verdict, symptom)
	case e.isFull():
		return find(Saturated, sentences(e.fullness(), e.times()))
	}
	return nil
}

func (e *exam) fullness() string {
	return fmt.Sprintf("Workers and queue are full, with %s running and %s queued.", tasks(e.Stats.Active), whole(e.Stats.Queued))
}

// overloadSymptom says what has recently happened to submissions that found no room.
func (e *exam) overloadSymptom() (Verdict, string) {
	recent := e.fair.Last(recently)
	if counts := recent.Counts(); counts.Refused > 0 {
		how := "refused or dropped"
		if counts.Late == counts.Refused {
			how = "lost, as their callers' deadlines pass while they wait"
		} else if counts.Expired-counts.Late == counts.Refused {
			how = fmt.Sprintf("dropped after the queueTimeout of %s", span(e.Config.QueueTimeout))
		}
		return Refusing, fmt.Sprintf("Tasks are being %s: %s in %s.", how, whole(int(counts.Refused)), span(max(recent.Duration(), time.Second).Round(time.Second)))
	}
	counts := e.fair.Last(lately).Holding(recently, func(c history.Counts) bool { return c.Offered >= 50 }).Counts()
	often := counts.Slowed() > tolerated*counts.Offered && counts.Slowed() >= 3 && recent.Counts().Slowed() > 0
	blockedFor := e.fair.While(func(s *history.Sample) bool { return s.Blocked > 0 }).Duration()
	switch {
	case often && counts.RanOnSubmitter >= counts.Slowed()/2:
		return Saturated, fmt.Sprintf("Callers are being slowed down: %s of tasks run on their callers, because the pool is full.", percent(counts.RanOnSubmitter/counts.Offered))
	case e.Blocked > 0 && (often || blockedFor >= history.Interval):
		return Saturated, fmt.Sprintf("Callers are being slowed down: the pool is full, with %s waiting for room.", counted(e.Blocked, "submitter"))
	case often:
		return Saturated, fmt.Sprintf("Callers are being slowed down: %s of them wait for room.", percent(counts.Slowed()/counts.Offered))
	}
	return "", ""
}

// isFull reports whether the workers are busy and the queue has been full for more
// than a moment. A hand-off pool has no queue to fill.
func (e *exam) isFull() bool {
	atMax := min(e.Stats.Active, e.Stats.Workers) >= e.Stats.Limit
	lasting := e.OldestQueued >= time.Second || busyWorkers(e.all.Last(recently)) >= nearly*float64(e.Stats.Limit)
	return atMax && lasting && e.Stored == 0 && e.fills(e.due()) && e.fullFor() >= history.Interval
}

// fills reports whether that many tasks nearly fill the queue.
func (e *exam) fills(queued int) bool {
	capacity := e.Config.QueueCapacity
	return capacity > 0 && capacity != executor.Unbounded && float64(queued) >= nearly*float64(capacity)
}

func (e *exam) fullFor() time.Duration {
	return e.fair.While(func(s *history.Sample) bool { return e.fills(int(s.Due)) }).Duration()
}

// explain adds the cause and the cure to a symptom of too much work.
func (e *exam) explain(verdict Verdict, symptom string) *finding {
	if e.stalledFor(history.Interval, 2) {
		oldest := e.Running[0]
		return find(verdict, sentences(symptom, fmt.Sprintf("The workers are held up: %s has run for %s, where such tasks take up to %s.",
			label(oldest), span(oldest.Age), span(e.usualTime(oldest)))), e.stuckAdvice(oldest))
	}
	load := e.measureLoad()
	switch {
	case e.overflowsByKey():
		return find(verdict, sentences(symptom, e.keyCause()), e.keyAdvice(load)...)
	case e.overflowsByDelay():
		cause := fmt.Sprintf("Tasks that are not yet due need room in the queue, which holds %s of them. More workers will not help.", whole(e.Stats.Delayed))
		return find(verdict, sentences(symptom, cause, when(e.Retrying > 0, e.lastError())), e.roomForDelayed())
	}
	advice := e.resize(load)
	if len(advice) == 0 && verdict == Saturated && e.Blocked == 0 && !e.heldByRate() {
		return find(Queueing, sentences(symptom, "The workers can carry the load, so the queue will shrink.", e.times()))
	}
	found := find(verdict, sentences(symptom, when(e.heldByRate() || e.Config.QueueCapacity == 0 && !e.isHandOff(), e.rateCause()), e.times()), advice...)
	found.provisional = load.young
	return found
}

// withPastAdvice keeps the advice of an overload for as long as it is in the
// history, since the burst or peak that caused it may well come again.
func (e *exam) withPastAdvice(found *finding) *finding {
	past := e.lastOverload
	if len(found.Advice) > 0 || past.at.IsZero() || e.now.Sub(past.at) >= history.Length {
		return found
	}
	return find(found.Verdict, sentences(found.Reason, fmt.Sprintf("The pool was %s %s.", past.Verdict, ago(e.now, past.at))), past.Advice...)
}

// overflowsByDelay reports whether the room is taken by tasks that are not due.
func (e *exam) overflowsByDelay() bool {
	if e.isHandOff() && e.Stats.LargestWorkers < e.Config.Max {
		return true // only a delayed task is refused while a worker could be started
	}
	return 2*e.Stats.Delayed > max(e.Stats.Queued, e.Config.QueueCapacity)
}

// roomForDelayed scales the queue by the share of submissions that did not fit.
func (e *exam) roomForDelayed() Advice {
	counts := e.troubled().Counts()
	held := float64(max(e.Config.QueueCapacity, e.Stats.Queued, 1))
	needed := max(2*held, held*counts.Offered/max(counts.Offered-counts.NoRoom(), held))
	return raise("queueCapacity", roundUp(spare*needed),
		fmt.Sprintf("a task takes up room until it is due, and %s of submissions found none", percent(counts.NoRoom()/max(counts.Offered, 1))))
}

// heldByKeys reports whether the queued tasks wait for their keys, not for workers.
func (e *exam) heldByKeys() bool {
	held := e.dueBehindKey()
	return held > 0 && (e.Ready == 0 || 3*min(held, e.WaitingForBusiestKey) >= 2*e.due())
}

// dueBehindKey counts the queued tasks that only their key holds up. WaitingForKey
// also counts those that are not yet due.
func (e *exam) dueBehindKey() int { return e.due() - e.Ready }

// overflowsByKey reports whether keys are why the pool has too much work.
func (e *exam) overflowsByKey() bool {
	counts := e.fair.Last(recently).Counts()
	if counts.OverflowedKey > counts.NoRoom()/2 {
		return true
	}
	// A few tasks behind their key do not explain a full queue.
	return e.heldByKeys() && !e.heldByRate() && (counts.NoRoom() == 0 || 2*e.dueBehindKey() >= e.Config.QueueCapacity)
}

func (e *exam) keyCause() string {
	together := "one"
	if e.Config.MaxPerKey > 1 {
		together = whole(e.Config.MaxPerKey)
	}
	rule := "Tasks with one key run " + together + " at a time, so more workers will not help."
	if e.WaitingForBusiestKey == 0 {
		return sentences("Some key had more tasks than queueCapacityPerKey allows.", rule)
	}
	return sentences(fmt.Sprintf("Key %s holds up %s of the %s queued.", quoted(e.BusiestKey), whole(e.WaitingForBusiestKey), tasks(e.Stats.Queued)), rule)
}

// keyAdvice makes room for a key's bursts. No setting helps a key that has more
// work than one worker can do.
func (e *exam) keyAdvice(l load) []Advice {
	counts := e.fair.Last(recently).Counts()
	clears := l.steady && l.busy() < nearly || e.keysClearedSinceOverflow()
	if share := min(e.Config.QueueCapacity/4, e.WaitingForBusiestKey/2); share > 0 && !clears && e.fills(e.Stats.Queued) && e.fair.Last(lately).Counts().CrowdedOut > 0 {
		return []Advice{{"queueCapacityPerKey", strconv.Itoa(share), fmt.Sprintf("Set queueCapacityPerKey to %d, "+
			"so that busy keys cannot crowd out the others. They themselves need quicker tasks, or to be split.", share)}}
	}
	if counts.NoRoom() == 0 || !clears {
		return []Advice{{Text: sentences("More workers will not help: use finer keys, or make these tasks quicker.",
			when(e.Config.QueueCapacityPerKey == 0, "A queueCapacityPerKey would keep one key from crowding out the others."))}}
	}

	const why = "a key's tasks come in bursts, which clear in between"
	perKey := counts.OverflowedKey > counts.NoRoom()/2
	room := e.Config.QueueCapacity
	if perKey {
		room = e.Config.QueueCapacityPerKey
	}
	needed := roundUp(spare * (float64(room) + longestOverflow(e.troubled())))
	var advice []Advice
	if perKey {
		advice = append(advice, raise("queueCapacityPerKey", needed, why))
	}
	if needed > e.Config.QueueCapacity {
		advice = append(advice, raise("queueCapacity", needed, why))
	}
	return advice
}

// keysClearedSinceOverflow reports whether the tasks behind a key have all run at
// some time after the pool first lacked room.
func (e *exam) keysClearedSinceOverflow() bool {
	first := e.fair.Start().NoRoom()
	return e.fair.Last(lately).Any(func(s *history.Sample) bool { return s.DueBehindKey == 0 && s.NoRoom() > first })
}

// longestOverflow is the most submissions that found no room before the queue was
// next seen empty.
func longestOverflow(w history.Window) (most float64) {
	var run float64
	for step := range w.Steps() {
		run += step.Counts().NoRoom()
		most = max(most, run)
		if step.End().Due == 0 {
			run = 0
		}
	}
	return most
}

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
	flatOut := busyWorkers(step) >= nearly*float64(min(s.workers, int(step.Start().Limit))) || counts.Started+1 >= nearly*s.rate*step.Duration().Seconds()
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

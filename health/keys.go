package health

import (
	"fmt"

	"github.com/poolhouse/poolhouse/health/internal/history"
)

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
	const rule = "Tasks with one key run one at a time, so more workers will not help."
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

package health

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/health/internal/history"
	"github.com/poolhouse/poolhouse/internal/sizing"
)

// spare is the margin in every advised number. A pool that only just carries its
// load never clears the queue that it has built up.
const (
	spare     = 1.25
	withSpare = ", and a quarter to spare"
)

// clearWithin is how soon the advice should get rid of a pile of waiting work.
const clearWithin = time.Minute

// size is the part of a pool's settings that decides how much it can start.
type size struct {
	workers int
	// why is the arithmetic behind workers, or "" if that is what the pool has.
	why string
	// rate is the rate limit per second, and +Inf if there is none.
	rate float64
}

// service is how many attempts a second a pool of this size can start.
func (s size) service(l load) float64 {
	return min(s.rate, float64(s.workers)/max(l.seconds, 1e-9))
}

func (s *size) needs(workers int, why string) {
	if workers > s.workers {
		s.workers, s.why = workers, why
	}
}

// resize returns the changes that let the pool carry the load.
func (e *exam) resize(l load) []Advice {
	batch := !l.steady && e.fullFor() >= fullForAdvice && !e.heldByRate()
	if batch {
		l.rate = 0 // one batch has no rate
	}
	s := e.sizeFor(l)
	if l.young && !e.heldByRate() && s.why == "" && e.Stats.Active >= s.workers {
		s.needs(2*s.workers, "tasks keep coming faster than the workers take them")
	}
	if s.why != "" && (l.young || e.mayOnlyWait()) { // a longer queue would fill too
		return e.adviseSize(s, l)
	}
	b := e.measureBursts(l, s.service(l))
	timeout := e.meetQueueTimeout(&s, l, b)
	if e.isHandOff() {
		e.sizeForHandOff(&s, l, b)
		return e.adviseSize(s, l)
	}

	counts := e.troubled().Counts()
	noRoom := counts.NoRoom() > 0
	expiresUnexplained := counts.Expired > 0 && s.why == "" && timeout == nil && !e.heldByRate()
	if batch || expiresUnexplained {
		e.sizeForHeldTasks(&s, l)
	}
	var queue []Advice
	if noRoom || e.Config.QueueTimeout > 0 {
		queue = e.adviseQueue(s, l, b, noRoom && !e.raisesLimit(s))
	}
	return slices.Concat(e.adviseSize(s, l), queue, timeout)
}

// raisesLimit reports whether a pool of that size could start more than this one ever can.
func (e *exam) raisesLimit(s size) bool {
	return s.workers > e.Config.Max || s.rate > perSecond(e.Config.RateLimit)
}

// meetQueueTimeout adds the workers that start a burst before it expires. Where
// the rate limit forbids that, it advises a longer queueTimeout.
func (e *exam) meetQueueTimeout(s *size, l load, b bursts) []Advice {
	timeout := e.Config.QueueTimeout.Seconds()
	burst, limit := tasks(int(b.largest)), "the queueTimeout"
	if counts := e.fair.Last(lately).Counts(); counts.Late > 0 && b.largest <= s.rate*counts.LateSeconds/counts.Late {
		timeout, limit = max(counts.LateSeconds/counts.Late-l.seconds, l.seconds), "their callers' patience"
	}
	switch {
	case timeout == 0 || b.largest <= s.service(l)*timeout:
		return nil
	case b.largest > s.rate*timeout:
		wait := roundUpDuration(spare * b.largest / s.service(l))
		return []Advice{{"queueTimeout", wait.String(), fmt.Sprintf("Raise queueTimeout to %v: under the rateLimit, a burst of %s takes %s to start%s.",
			wait, burst, seconds(b.largest/s.service(l)), withSpare)}}
	}
	s.needs(roundUp(spare*b.largest*l.seconds/timeout),
		fmt.Sprintf("a burst of %s × %s must start within %s of %s%s", burst, seconds(l.seconds), limit, seconds(timeout), withSpare))
	return nil
}

// sizeForHandOff adds a worker for every task of the pool's busiest moment.
func (e *exam) sizeForHandOff(s *size, l load, b bursts) {
	const why = "with no queue, every task of a burst needs a worker"
	if b.uneven {
		// With random arrivals, the number of running tasks varies by its square root.
		s.needs(roundUp(spare*(l.busy()+max(b.largest, 4*math.Sqrt(l.busy())))), fmt.Sprintf("%v, and %s", l, why))
	}
	if !e.raisesLimit(*s) {
		s.needs(roundUp(1.5*float64(e.Config.Max)), why)
	}
}

// sizeForHeldTasks is for tasks that wait too long although few more come. It
// adds the workers that clear the queue in time, and at least doubles them.
func (e *exam) sizeForHeldTasks(s *size, l load) {
	held := e.Stats.Active + e.Stats.Queued
	wanted := max(2*s.workers, roundUp(float64(held)*l.seconds/clearWithin.Seconds()))
	s.needs(max(s.workers+1, min(held, wanted)),
		fmt.Sprintf("the pool holds %s that take %s%s each", tasks(held), when(l.atLeast, "at least "), seconds(l.seconds)))
}

// size returns what the pool can start without filling its queue.
func (e *exam) size() size {
	s := size{workers: e.Stats.Limit, rate: perSecond(e.Config.RateLimit)}
	switch {
	case e.SlowStart:
		s.workers = e.Config.Max
	case e.growsOnlyWhenFull():
		s.workers = max(e.Config.Core, 1)
	}
	return s
}

// isHandOff reports whether the pool has no queue and can do without one. Under a
// rate limit it cannot, since tasks must wait for their turn.
func (e *exam) isHandOff() bool {
	return e.Config.QueueCapacity == 0 && e.Config.RateLimit.Tasks == 0
}

// sizeFor returns a size that carries the load's mean rate.
func (e *exam) sizeFor(l load) size {
	s := e.size()
	margin, marginText := spare, withSpare
	// Submitters that are slowed down offer little more than the pool takes, so
	// the true load is unknown.
	counts := e.fair.Last(recently).Counts()
	if counts.Slowed() > tolerated*counts.Offered && l.rate < 1.5*(size{workers: e.Config.Max, rate: s.rate}).service(l) {
		margin, marginText = 2, ", doubled because slowed callers hide part of the load"
	}
	if counts.Late > 0 {
		margin, marginText = 2, ", doubled because deadlines cut the slower tasks short"
	}
	if toClear := 1 + float64(e.Blocked)/clearWithin.Seconds()/l.rate; l.steady && toClear > margin {
		margin, marginText = toClear, fmt.Sprintf(", and more to let in the %s within %s", counted(e.Blocked, "waiting submitter"), span(clearWithin))
	}
	if l.rate > nearly*s.rate {
		s.rate = margin * significant(l.rate)
	}
	if l.busy() > nearly*float64(s.workers) {
		s.needs(sizing.Workers(margin*significant(l.rate), time.Duration(math.Round(significant(l.seconds)*1e9))), l.String()+marginText)
	}
	return s
}

// growsOnlyWhenFull reports whether tasks queue as soon as the core workers are busy.
func (e *exam) growsOnlyWhenFull() bool {
	return e.Config.Growth == executor.QueueFirst && !e.isHandOff() && !e.Config.Durable
}

func (e *exam) adviseSize(s size, l load) (advice []Advice) {
	if s.rate > perSecond(e.Config.RateLimit) {
		limit := fmt.Sprintf("%d/s", roundUp(s.rate))
		if s.rate < 5 {
			limit = fmt.Sprintf("%d/m", roundUp(60*s.rate))
		}
		advice = append(advice, Advice{"rateLimit", limit,
			fmt.Sprintf("Raise rateLimit to %s, if what the tasks call allows it: %s tasks/s arrive. If not, submit fewer.", limit, number(l.rate))})
	}
	if s.why == "" {
		return advice
	}
	return append(advice, e.adviseWorkers(s)...)
}

func (e *exam) raiseWorkers(s size) (advice []Advice) {
	why := s.why
	if s.workers > e.Config.Max {
		advice = append(advice, raise("max", s.workers, why))
		why = ""
	}
	if e.growsOnlyWhenFull() {
		if why != "" {
			why += "; "
		}
		advice = append(advice, raise("core", s.workers, why+"workers beyond core start only when the queue is full"))
	}
	return advice
}

// adviseQueue advises a queue that holds the bursts. If the queue is the only
// thing to change, it must grow even when the samples show no burst.
func (e *exam) adviseQueue(s size, l load, b bursts, mustGrow bool) []Advice {
	capacity := float64(e.Config.QueueCapacity)
	needed, why := spare*b.largest, fmt.Sprintf("it must hold a burst of %s%s", tasks(int(math.Round(b.largest))), withSpare)
	// With random arrivals, the chance that n tasks wait is about utilisation^n.
	// This n makes it one in twenty thousand.
	random := -10 / math.Log(min(l.rate/s.service(l), nearly))
	clears := e.fair.Last(recently).Any(func(s *history.Sample) bool { return s.Due == 0 }) // or workers are what it lacks
	if b.uneven && random > needed && (clears || !e.raisesLimit(s)) {
		needed, why = random, "tasks arrive unevenly, and must wait while all workers happen to be busy"
	}
	if mustGrow && needed <= spare*capacity {
		needed, why = max(2*capacity, 10), "the workers keep up on average, but tasks come in bursts that overflow the queue"
	}
	if needed <= capacity {
		return nil
	}
	return []Advice{raise("queueCapacity", roundUp(needed), why)}
}

func raise(key string, value int, why string) Advice {
	return Advice{Key: key, Value: strconv.Itoa(value), Text: fmt.Sprintf("Raise %s to %d: %s.", key, value, why)}
}

// roundUp ignores the last bits of floating-point error, which would make 100 into 101.
func roundUp(x float64) int { return int(math.Ceil(min(x, math.MaxInt32-1) - 1e-6)) }

// roundUpDuration gives a duration that is easy to read and to type.
func roundUpDuration(seconds float64) time.Duration {
	unit := time.Second
	switch {
	case seconds < 1:
		unit = 10 * time.Millisecond
	case seconds > 600:
		unit = time.Minute
	}
	return time.Duration(max(1, roundUp(seconds/unit.Seconds()))) * unit
}

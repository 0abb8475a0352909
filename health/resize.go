package health

import (
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/sizing"
)

// spare is the margin in every advised number. A pool that only just carries its
// load never clears the queue that it has built up.
const (
	spare     = 1.25
	withSpare = ", and a quarter to spare"
)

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
	s := e.sizeFor(l)
	b := e.measureBursts(l, s.service(l))
	counts := e.troubled().Counts()
	noRoom := counts.NoRoom() > 0
	raised := func() bool { return s.workers > e.Config.Max || s.rate > perSecond(e.Config.RateLimit) }

	if timeout := e.Config.QueueTimeout; timeout > 0 && b.largest > s.service(l)*timeout.Seconds() {
		if b.largest > s.rate*timeout.Seconds() {
			wait := roundUpDuration(spare * b.largest / s.service(l))
			return append(e.adviseSize(s, l), append(e.adviseQueue(s, l, b, false), Advice{"queueTimeout", wait.String(),
				fmt.Sprintf("Raise queueTimeout to %v: under the rateLimit, a burst of %s takes that long to start%s.", wait, tasks(int(b.largest)), withSpare)})...)
		}
		s.needs(roundUp(spare*b.largest*l.seconds/timeout.Seconds()),
			fmt.Sprintf("a burst of %s × %s must start within the queueTimeout of %s%s", tasks(int(b.largest)), seconds(l.seconds), span(timeout), withSpare))
	}
	if e.Config.QueueCapacity == 0 && !e.heldByRate() {
		// A hand-off pool needs a worker for every task of its busiest moment.
		if b.uneven {
			s.needs(roundUp(spare*(l.busy()+max(b.largest, 4*math.Sqrt(l.busy())))), fmt.Sprintf("%v, and with no queue every task of a burst needs a worker", l))
		}
		if !raised() {
			s.needs(roundUp(1.5*float64(e.Config.Max)), "with no queue, every task of a burst needs a worker")
		}
		return e.adviseSize(s, l)
	}

	queue := e.adviseQueue(s, l, b, noRoom && !raised())
	if !noRoom && s.why == "" && !raised() {
		if e.heldByRate() {
			return nil // the queue holds the tasks, and the limit lets them through in time
		}
		// The queue is full or tasks expire in it, although few more are coming.
		held := e.Stats.Active + e.Stats.Queued
		s.needs(max(min(2*s.workers, held), s.workers+1, min(held, roundUp(float64(held)*l.seconds/lately.Seconds()))),
			fmt.Sprintf("the pool holds %s that take %s%s each", tasks(held), when(l.atLeast, "at least "), seconds(l.seconds)))
		queue = nil
	}
	return append(e.adviseSize(s, l), queue...)
}

// sizeFor returns a size that carries the load's mean rate.
func (e *exam) sizeFor(l load) size {
	s := size{workers: e.Config.Max, rate: perSecond(e.Config.RateLimit)}
	if e.growsOnlyWhenFull() {
		s.workers = max(e.Config.Core, 1)
	}
	margin, marginText := spare, withSpare
	// Submitters that are slowed down offer little more than the pool takes, so
	// the true load is unknown.
	counts := e.fair.Last(recently).Counts()
	if counts.Slowed() > tolerated*counts.Offered && l.rate < 1.5*(size{workers: e.Config.Max, rate: s.rate}).service(l) {
		margin, marginText = 2, ", doubled because slowed callers hide part of the load"
	}
	if l.rate > nearly*s.rate {
		s.rate = margin * l.rate
	}
	if l.busy() > nearly*float64(s.workers) {
		s.needs(sizing.Workers(margin*significant(l.rate), time.Duration(math.Round(significant(l.seconds)*1e9))), l.String()+marginText)
	}
	return s
}

// growsOnlyWhenFull reports whether tasks queue as soon as the core workers are busy.
func (e *exam) growsOnlyWhenFull() bool {
	return e.Config.Growth == executor.QueueFirst && e.Config.QueueCapacity > 0 && !e.Config.Durable
}

func (e *exam) adviseSize(s size, l load) (advice []Advice) {
	if s.rate > perSecond(e.Config.RateLimit) {
		limit := fmt.Sprintf("%d/s", roundUp(s.rate))
		if s.rate < 5 {
			limit = fmt.Sprintf("%d/m", roundUp(60*s.rate))
		}
		advice = append(advice, Advice{"rateLimit", limit,
			fmt.Sprintf("Raise rateLimit to %s, if what the tasks call allows it: %s tasks/s arrive. Otherwise submit fewer.", limit, number(l.rate))})
	}
	if s.why == "" {
		return advice
	}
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
	if b.uneven && random > needed {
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

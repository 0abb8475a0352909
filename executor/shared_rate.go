package executor

import (
	"slices"
	"time"

	"github.com/poolhouse/poolhouse/internal/inside"
)

// A durable pool shares its rate limit with other replicas. The store deals out turns, each
// a moment at which one task may start, and the pool starts none without one.

// sharedRate is guarded by the pool's locks.
type sharedRate struct {
	turns   []instant // earliest first
	lacking chan<- struct{}
}

func (s *sharedRate) next() instant {
	if len(s.turns) == 0 {
		return never
	}
	return s.turns[0]
}

// dropLapsed forgets the turns that are so late that the starts would come in a bunch, but
// leaves that many however old they are.
func (l *rateLimiter) dropLapsed(now instant, keep int) {
	lasts := min(max(scale(l.interval, float64(l.burst)), 50*time.Millisecond), 2*time.Second)
	for s := l.shared; len(s.turns) > keep && s.turns[0].Add(lasts) < now; {
		s.turns = s.turns[1:]
	}
}

// dropLapsedTurnsLocked keeps one for a task that waits for a worker. To ask for another
// each time would waste the other replicas' share.
func (p *Pool) dropLapsedTurnsLocked() {
	if p.rate.shared != nil {
		p.rate.dropLapsed(p.nowLocked(), min(p.wantedStartsLocked(), 1))
	}
}

// lackingTurnsLocked returns how many more the pool could use. It wants one even with no
// worker free, since a task may also start on its caller.
func (p *Pool) lackingTurnsLocked() int {
	if p.rate.shared == nil || !p.rate.limited() {
		return 0
	}
	return min(p.wantedStartsLocked(), max(p.limitLocked()-p.workers.active(), 1)) - len(p.rate.shared.turns)
}

// capacityLocked is QueueCapacity, unless that is too small for a burst to wait in while its
// turns are fetched. A pool without a queue would otherwise refuse every closure.
func (p *Pool) capacityLocked() int {
	if p.rate.shared == nil || !p.rate.limited() || p.holds != 0 || p.nowLocked() < p.rate.next() {
		return p.settings.QueueCapacity
	}
	return max(p.settings.QueueCapacity, min(p.rate.burst, p.limitLocked()-p.workers.active()))
}

// ShareRate has the pool start tasks only on the turns that it is given, and send on lacking,
// without blocking, when it needs some. With nil, it keeps to its rate by itself again.
func (src *source) ShareRate(lacking chan<- struct{}) {
	p := src.pool
	p.lock()
	defer p.scheduleAndUnlock()
	if lacking == nil {
		p.rate.shared, p.rate.awaited = nil, false
	} else if p.rate.shared == nil {
		p.rate.shared = &sharedRate{lacking: lacking}
	}
}

// LackingTurns is the demand of the tasks that the pool has already. Only Tasks, Interval and Burst are set.
func (src *source) LackingTurns() inside.Demand {
	p := src.pool
	p.lock()
	defer p.unlock()
	return inside.Demand{Tasks: max(p.lackingTurnsLocked(), 0), Interval: p.rate.interval, Burst: p.rate.burst}
}

// GiveTurns lets one task start at each of the times.
func (src *source) GiveTurns(times []time.Time) {
	p := src.pool
	p.lock()
	defer p.scheduleAndUnlock()
	if shared := p.rate.shared; shared != nil && p.rate.limited() {
		for _, at := range times {
			shared.turns = append(shared.turns, p.instantOf(at))
		}
		slices.Sort(shared.turns)
	}
}

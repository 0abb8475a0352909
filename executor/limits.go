package executor

import (
	"errors"
	"fmt"
	"math"
	"time"
)

// This file has all that keeps a task that is ready from starting: the holds, the limit
// on workers, and the rate limit. whereToStartLocked and Demand apply the three.

// holds is a set of reasons to start no task. Each has its own bit, so lifting one
// leaves the others.
type holds uint8

const (
	paused       holds = 1 << iota // by Pool.Pause, which the key paused also calls
	pausedForAll                   // by durable.Pause, in a pool that is not durable
	byBreaker                      // while it is open, unless a trial is due

	anyPause = paused | pausedForAll
)

// String says why the pool is held.
func (h holds) String() string {
	if h&anyPause != 0 {
		return "the pool is paused"
	}
	return "the breaker is open"
}

func (p *Pool) setHold(reason holds, held bool) {
	p.lock()
	defer p.scheduleAndUnlock()
	if held {
		p.holds |= reason
	} else {
		p.holds &^= reason
	}
}

// wholeLimitLocked returns how many tasks may run on workers, or in their place.
func (p *Pool) wholeLimitLocked() int {
	if p.limiter != nil {
		return p.limiter.Limit()
	}
	return p.settings.Max
}

// limitLocked returns how many workers there may be.
func (p *Pool) limitLocked() int { return max(0, p.wholeLimitLocked()-p.workers.strays) }

// wantedStartsLocked counts the tasks that wait for no more than a worker and the rate. All blocked
// submitters count as one, since they may be waiting for a key.
func (p *Pool) wantedStartsLocked() int {
	if p.holds != 0 {
		return 0
	}
	wanted := p.queue.Ready() + min(p.admission.waiters.all.Len(), 1)
	if p.isBreakerOpenLocked() {
		return min(wanted, 1)
	}
	return wanted
}

// heldUntilLocked returns a time before which the rate limit or the breaker lets no task start. It may have passed.
func (p *Pool) heldUntilLocked() (until instant) {
	if p.rate.limited() && !p.rate.allows(p.nowLocked()) {
		until = p.rate.next()
	}
	if trial, certain := p.nextTrialLocked(); certain {
		until = max(until, trial)
	}
	return until
}

// Rate limits how often a pool starts attempts, on workers and on callers alike.
// The zero value is no limit.
type Rate struct {
	// Tasks attempts may start in each Per, evenly spaced.
	Tasks int
	Per   time.Duration
	// Burst is how many may start together after a quiet time. 0 means 1.
	Burst int
}

func (r Rate) validate() error {
	switch {
	case r.Tasks < 0 || r.Per < 0 || r.Burst < 0:
		return fmt.Errorf("rateLimit is %+v; no part of it may be negative", r)
	case (r.Tasks == 0) != (r.Per == 0):
		return errors.New("rateLimit needs both Tasks and Per, or neither")
	default:
		return nil
	}
}

// mostCatchUp bounds the starts that come together after a late alarm, so that a
// process that was frozen does not flood whoever the limit protects.
const mostCatchUp = 100 * time.Millisecond

// rateLimiter keeps to a [Rate]. Each start books one interval of time, and a start is
// allowed while fewer than burst are booked ahead. It counts intervals rather than adding
// them up, because a burst of long ones may be more than a Duration holds.
type rateLimiter struct {
	interval      time.Duration // 0 without a limit
	burst, booked int
	bookedFrom    instant
	// awaited is true while the alarm is set for the next start. If it rings late,
	// lateBy lets the starts that it missed be made up.
	awaited bool
	lateBy  time.Duration
	// shared is nil unless the starts come from the store. The bookings then only predict them.
	shared *sharedRate
}

func (l *rateLimiter) limited() bool { return l.interval > 0 }

// setRate carries over the starts that are booked, so that a reload grants no extra burst.
func (l *rateLimiter) setRate(rate Rate, now instant) {
	var booked float64
	if l.limited() {
		booked = l.bookedAt(now)
	}
	if *l = (rateLimiter{shared: l.shared}); l.shared != nil {
		l.shared.turns = nil
	}
	if rate.Tasks == 0 {
		return
	}
	l.interval = (rate.Per-1)/time.Duration(rate.Tasks) + 1 // rounded up, so never too fast
	l.burst = max(rate.Burst, 1)
	booked = min(booked, float64(l.burst))
	l.booked = int(math.Ceil(booked))
	l.bookedFrom = now - instant(scale(l.interval, float64(l.booked)-booked))
}

// bookedAt returns how many intervals are still booked at that time.
func (l *rateLimiter) bookedAt(now instant) float64 {
	return max(0, float64(l.booked)-float64(now.Sub(l.bookedFrom))/float64(l.interval))
}

// next returns the earliest time at which this pool's own starts allow another.
func (l *rateLimiter) next() instant {
	mustPass := time.Duration(max(0, l.booked-l.burst+1))
	if mustPass > math.MaxInt64/l.interval {
		return never
	}
	return l.bookedFrom.Add(mustPass * l.interval)
}

// allowedFrom returns the earliest time at which a task may start, as far as is known.
func (l *rateLimiter) allowedFrom() instant {
	if l.shared != nil {
		return l.shared.next()
	}
	return l.next()
}

func (l *rateLimiter) allows(now instant) bool { return now >= l.allowedFrom() }

// settledAt returns the limiter without the intervals that have passed by then.
func (l *rateLimiter) settledAt(at instant) rateLimiter {
	settled := *l
	if passed := max(0, at.Sub(l.bookedFrom)/l.interval); int64(passed) < int64(l.booked) {
		settled.booked, settled.bookedFrom = l.booked-int(passed), l.bookedFrom.Add(passed*l.interval)
	} else {
		settled.booked, settled.bookedFrom = 0, max(at, l.bookedFrom)
	}
	return settled
}

func (l *rateLimiter) spend(now instant) {
	l.noteLateness(now)
	*l = l.settledAt(now - instant(l.lateBy))
	if l.booked++; l.shared != nil {
		l.shared.turns = l.shared.turns[1:]
		l.dropLapsed(now, 0)
	}
}

func (l *rateLimiter) noteLateness(now instant) {
	if l.awaited {
		l.awaited, l.lateBy = false, max(0, min(now.Sub(l.next()), mostCatchUp))
	}
}

// await returns when the alarm must ring so that a wanted start is not missed.
func (l *rateLimiter) await(wanted bool, now instant) instant {
	switch {
	case !wanted:
		l.awaited, l.lateBy = false, 0
	case l.allows(now): // the start waits for a worker, and not for the rate
		l.noteLateness(now)
	default:
		l.awaited = true
		return l.allowedFrom()
	}
	return never
}

// scale multiplies d by a factor that is not negative, without overflowing.
func scale(d time.Duration, factor float64) time.Duration {
	if d == 0 {
		return 0
	}
	if scaled := float64(d) * factor; scaled < math.MaxInt64 {
		return time.Duration(scaled)
	}
	return math.MaxInt64
}

package executor

import (
	"errors"
	"fmt"
	"math"
	"time"
)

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

// pace holds back starts, for a pause or for the rate limit. Each start books one
// interval of time, and a start is allowed while little enough is booked ahead.
type pace struct {
	paused      bool
	interval    time.Duration // 0 without a limit
	mayBook     time.Duration // how far ahead; 0 with a burst of 1
	bookedUntil instant
	// awaited is true while the alarm is set for the next start. If it rings late,
	// lateBy lets the starts that it missed be made up.
	awaited bool
	lateBy  time.Duration
}

func (c *pace) limited() bool { return c.interval > 0 }

func (c *pace) setPaused(paused bool) {
	if paused {
		c.awaited, c.lateBy = false, 0
	}
	c.paused = paused
}

// setRate carries over the starts that are booked, so that a reload grants no extra burst.
func (c *pace) setRate(rate Rate, now instant) {
	var booked float64
	if c.limited() && c.bookedUntil > now {
		booked = float64(c.bookedUntil.Sub(now)) / float64(c.interval)
	}
	*c = pace{paused: c.paused}
	if rate.Tasks == 0 {
		return
	}
	burst := float64(max(rate.Burst, 1))
	c.interval = (rate.Per-1)/time.Duration(rate.Tasks) + 1 // rounded up, so never too fast
	c.mayBook = scale(c.interval, burst-1)
	c.bookedUntil = now.Add(scale(c.interval, min(booked, burst)))
}

// next returns the earliest time at which the rate allows a start.
func (c *pace) next() instant { return c.bookedUntil - instant(c.mayBook) }

func (c *pace) allows(now instant) bool { return now >= c.next() }

func (c *pace) spend(now instant) {
	c.noteLateness(now)
	c.bookedUntil = max(c.bookedUntil, now-instant(c.lateBy)).Add(c.interval)
}

func (c *pace) noteLateness(now instant) {
	if c.awaited {
		c.awaited, c.lateBy = false, min(now.Sub(c.next()), mostCatchUp)
	}
}

// await returns when the alarm must ring so that a wanted start is not missed.
func (c *pace) await(wanted bool, now instant) instant {
	switch {
	case !wanted || c.paused:
		c.awaited, c.lateBy = false, 0
	case c.allows(now): // the start waits for a worker, and not for the rate
		c.noteLateness(now)
	default:
		c.awaited = true
		return c.next()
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

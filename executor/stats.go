package executor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/poolhouse/poolhouse/internal/inspect"
)

// Stats is a pool at one instant. In every snapshot,
//
//	Accepted = Queued + Active + Succeeded + Failed + Dropped
type Stats struct {
	// State is the pool's stage in life.
	State State

	// Workers is how many there are, busy or idle, and LargestWorkers the most
	// there have been at once.
	Workers, LargestWorkers int
	// Active is how many tasks are running, on workers or on their callers.
	Active int
	// Queued is how many tasks wait: for a worker, their key, their time, the rate
	// limit, the breaker or the end of a pause.
	Queued int

	// Accepted and Rejected count the submissions that the pool took and
	// refused: for lack of room, after shutdown, or when a wait for room ended.
	Accepted, Rejected uint64
	// Succeeded, Failed and Dropped count how the accepted tasks ended.
	Succeeded, Failed, Dropped uint64
	// CallerRan counts the attempts run by [CallerRuns] or [Future.Join].
	CallerRan uint64
	// Panicked counts the failed tasks that panicked.
	Panicked uint64

	// Delayed is how many of the queued tasks wait for their due time, their retry or the end of a snooze.
	Delayed int
	// Retried counts the attempts that started after a task's first.
	Retried uint64
	// Paused is true between [Pool.Pause] and [Pool.Resume].
	Paused bool

	// Limit is how many workers may be busy: Max, or what an [Adaptive] pool has chosen.
	Limit int
	// BreakerOpen is true from when the [Breaker] opens until it closes, also during a trial.
	BreakerOpen bool
}

// Stats returns a consistent snapshot.
func (p *Pool) Stats() Stats {
	p.lock()
	defer p.unlock()
	return p.statsLocked()
}

func (p *Pool) statsLocked() Stats {
	c := &p.counters
	stats := Stats{
		State:          p.state,
		Workers:        p.workers.all.Len(),
		LargestWorkers: p.workers.largest,
		Active:         p.workers.active(),
		Queued:         p.queue.Len(),
		Accepted:       p.put.accepted - c.handedBack,
		Rejected:       c.rejected,
		Succeeded:      c.succeeded,
		Failed:         c.failed,
		CallerRan:      c.callerRan,
		Panicked:       c.panicked,
		Delayed:        p.queue.Delayed(),
		Retried:        c.retried,
		Paused:         p.holds&paused != 0,
		Limit:          p.wholeLimitLocked(),
		BreakerOpen:    p.isBreakerOpenLocked(),
	}
	for _, count := range c.dropped {
		stats.Dropped += count
	}
	return stats
}

// counters count and time a pool's tasks. Pool.mu guards them.
//
// Tasks are timed only while someone needs the times, because reading the clock costs
// about as much as all the rest of a task's passage.
type counters struct {
	succeeded, failed, panicked uint64
	timed                       atomic.Bool // written under both locks
	observers                   int
	waited, ran                 inspect.Histogram
	names                       nameTable // filled only while there are observers

	timedSince, overflowedAt                  instant
	pool                                      *Pool
	rejected, retried, callerRan              uint64
	overflowed, overflowedKey, ranOnSubmitter uint64
	dropped                                   [inspect.DropReasons]uint64
	handedBack                                uint64 // stored tasks that left without an end
	stored                                    int    // stored tasks that are queued or running
	numbered                                  uint32 // see Pool.numberLocked
	crowdedOut                                uint64
	endings                                   inspect.Endings // kept only while the pool is timed
}

// attemptEnded counts the runner's attempt. The time is 0 unless the pool is timed.
func (c *counters) attemptEnded(r *runner, now instant) {
	if r.err == nil && now == 0 { // small enough to be inlined
		c.succeeded++
	} else {
		c.countAndTime(r, now)
	}
}

func (c *counters) countAndTime(r *runner, now instant) {
	switch {
	case r.err == nil:
		c.succeeded++
	case r.outcome == handedBack, r.outcome.runsAgain() && r.job.Extras.stored():
		c.handedBack++
	case r.outcome.runsAgain():
	case r.outcome == panicked:
		c.panicked++
		fallthrough
	default:
		c.failed++
	}
	if now == 0 {
		return
	}
	ran := now.Sub(r.startedAt)
	c.ran.Add(ran)
	if c.observers == 0 {
		return
	}
	name := c.names.entry(r.job.Name)
	name.Ran.Add(ran)
	switch {
	case r.err == nil:
		name.Succeeded++
		c.endings.AddGood(ran)
	case r.outcome == snoozed:
		c.endings.Snoozes++
	case r.outcome == toBeRetried:
		name.Retried++
		c.failedInARow(r)
	case r.outcome == handedBack:
	case r.signs.late && c.lostByWaiting(waitOf(&r.job, r.startedAt), ran):
		name.Failed, name.Excused = name.Failed+1, name.Excused+1
		c.endings.AddLate(now.Sub(r.job.Since))
	case r.signs.cancelled && !r.signs.late:
		name.Failed, name.Excused = name.Failed+1, name.Excused+1
	default:
		name.Failed++
		c.failedInARow(r)
	}
}

// lostByWaiting reports whether an attempt that met its submitter's deadline had too little time left, rather than ran too long.
func (c *counters) lostByWaiting(waited, ran time.Duration) bool {
	return waited > ran || waited > 0 && ran.Seconds()*float64(c.endings.Good) <= c.endings.GoodSeconds
}

func (c *counters) failedInARow(r *runner) {
	isRetry := r.job.Extras.attempt() > 1
	if !isRetry && !r.signs.blameless {
		c.endings.FailedInARow++
	}
	c.endings.RetryIsFutile = c.endings.RetryIsFutile || isRetry || r.signs.overloaded
}

// waitOf returns how long the job had been due by then, or 0 if that is not worth the name or not known.
func waitOf(j *job, then instant) time.Duration {
	if wait := then.Sub(j.Since); j.Since != 0 && wait >= time.Millisecond {
		return wait
	}
	return 0
}

func (c *counters) retryGivenUp(name string, reason inspect.DropReason) {
	c.failed++
	if c.observers == 0 {
		return
	}
	stats := c.names.entry(name)
	stats.Failed++
	if reason != inspect.Shutdown {
		stats.Excused++
	}
	if reason == inspect.QueueTimeout {
		c.endings.ExpiredRetries++
	}
}

// noteIfLate is for a task that was cancelled in the queue. It runs unlocked, since it asks the submitter's context why.
func (c *counters) noteIfLate(why *abandonError, waited time.Duration) {
	var late bool
	if _ = try(func() { late = errors.Is(why, context.DeadlineExceeded) }); late {
		c.pool.mu.Lock()
		defer c.pool.mu.Unlock()
		c.endings.AddLate(waited)
	}
}

func (c *counters) nowIfTimedLocked() instant {
	if !c.timed.Load() {
		return 0
	}
	return c.pool.nowLocked()
}

// retimeLocked turns the clocks on or off after a change in who needs them.
func (c *counters) retimeLocked() {
	p := c.pool
	timed := c.observers > 0 || p.stuck.after > 0
	if was := c.timed.Swap(timed); timed && !was {
		c.timedSince = p.nowLocked()
		for r := range p.workers.running {
			r.startedAt = c.timedSince
		}
	}
	p.put.timed = timed || p.settings.QueueTimeout > 0
}

// nameTable counts tasks by name, in bounded memory.
type nameTable struct {
	byName map[string]*inspect.NameStats
	latest *inspect.NameStats // spares a run of tasks with one name the lookup
}

func (n *nameTable) entry(name string) *inspect.NameStats {
	if n.latest == nil || n.latest.Name != name {
		if n.latest = n.byName[name]; n.latest == nil {
			n.latest = n.add(shorten(name, inspect.MaxNameLength))
		}
	}
	return n.latest
}

func (n *nameTable) add(name string) *inspect.NameStats {
	if n.byName[name] == nil && len(n.byName) >= inspect.MaxNames {
		name = inspect.OtherNames
	}
	if n.byName[name] == nil {
		if n.byName == nil {
			n.byName = map[string]*inspect.NameStats{}
		}
		name = strings.Clone(name) // it may be a part of a much longer string
		n.byName[name] = &inspect.NameStats{Name: name}
	}
	return n.byName[name]
}

func (n *nameTable) sorted() (all []inspect.NameStats) {
	for _, stats := range n.byName {
		all = append(all, *stats)
	}
	slices.SortFunc(all, func(a, b inspect.NameStats) int { return cmp.Compare(a.Name, b.Name) })
	return all
}

// shorten returns valid UTF-8 of at most that many bytes.
func shorten(text string, most int) string {
	if len(text) <= most {
		return strings.ToValidUTF8(text, "?")
	}
	return strings.ToValidUTF8(text[:most], "")
}

// noteFailure keeps the text of an attempt's error for the status page.
func (c *counters) noteFailure(name string, err error, retried bool, ranPast time.Duration) {
	p := c.pool
	// Unlike a direct call, fmt survives an Error method that panics.
	failure := inspect.Failure{Time: time.Now(), Error: strings.Clone(shorten(fmt.Sprint(err), inspect.MaxErrorLength)), RanPast: ranPast}
	failure.Stack = strings.Clone(shorten(stackOf(err), inspect.MaxStackLength))

	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case c.observers == 0:
	case retried:
		c.names.entry(name).LastRetried = failure
	default:
		c.names.entry(name).LastFailure = failure
	}
}

// stackOf returns the stack of the panic in err, or "".
func stackOf(err error) (stack string) {
	// A nil pointer returned as an error panics in its Unwrap.
	_ = try(func() {
		if crash, ok := errors.AsType[*PanicError](err); ok {
			stack = string(crash.Stack)
		}
	})
	return stack
}

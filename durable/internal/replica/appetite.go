package replica

import (
	"time"

	"github.com/poolhouse/poolhouse/executor"
)

const (
	// largestFetch is the most tasks that one query claims.
	largestFetch = 500
	// mostWhenUnbounded stands in for a max of unbounded, which would draw the whole
	// backlog into memory.
	mostWhenUnbounded = 10_000
	// soon is how long a fetched task may have to wait for the rate limit. It spans
	// a few polls, so that the pool never misses a turn for want of a task.
	soon = 250 * time.Millisecond
)

// appetite works out how many tasks a pool can start soon. Whatever it leaves in
// the store, other replicas can take.
type appetite struct {
	max    int
	rate   executor.Rate
	paused bool
	// nextTurn is when the rate limit will let the next fetched task start.
	nextTurn time.Time
	// ended counts the pool's ended tasks, and moving is true if it rose since the last look.
	ended  uint64
	moving bool
}

// follow takes in the pool's state. It reports whether tasks that were fetched
// earlier may no longer start soon.
func (a *appetite) follow(settings executor.Settings, stats executor.Stats) (shrank bool) {
	workers := settings.Max
	if workers == executor.Unbounded {
		workers = mostWhenUnbounded
	}
	shrank = stats.Paused || workers < a.max || settings.RateLimit != a.rate
	if settings.RateLimit != a.rate {
		a.nextTurn = time.Time{}
	}
	ended := stats.Succeeded + stats.Failed
	a.max, a.rate, a.paused, a.moving, a.ended = workers, settings.RateLimit, stats.Paused, ended != a.ended, ended
	return shrank
}

// room returns how many tasks to fetch, when the replica holds that many of the
// pool's tasks, and some of those have not ended.
//
// A task counts until its result is written. So a crash repeats at most max tasks.
func (a *appetite) room(stats executor.Stats, held, unended int, now time.Time) int {
	if a.paused {
		return 0
	}
	free := a.max - max(stats.Active+stats.Queued-stats.Delayed, unended)
	if free <= 0 && held == 0 && a.moving {
		free = 1 // closures fill the pool, and must not keep stored tasks out for ever
	}
	return max(0, min(free, a.max-held, a.turns(now), largestFetch))
}

// turns returns how many more tasks the rate limit lets start soon.
func (a *appetite) turns(now time.Time) int {
	interval := a.interval()
	if interval == 0 {
		return largestFetch
	}
	spare := now.Add(soon).Sub(a.turnFrom(now))
	if spare < 0 {
		return 0
	}
	return int(min(spare/interval+1, largestFetch))
}

// took uses up that many of the rate limit's turns.
func (a *appetite) took(tasks int, now time.Time) {
	a.nextTurn = a.turnFrom(now).Add(time.Duration(tasks) * a.interval())
}

// turnFrom is nextTurn, but no more than a burst of unused turns ago.
func (a *appetite) turnFrom(now time.Time) time.Time {
	burst := min(max(a.rate.Burst, 1), mostWhenUnbounded)
	if earliest := now.Add(-time.Duration(burst-1) * a.interval()); a.nextTurn.Before(earliest) {
		return earliest
	}
	return a.nextTurn
}

// interval is the time between two turns, or 0 without a rate limit.
func (a *appetite) interval() time.Duration {
	if a.rate.Tasks <= 0 {
		return 0
	}
	return a.rate.Per / time.Duration(a.rate.Tasks)
}

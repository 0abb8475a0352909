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
	// credit is how many starts the rate limit had to spare when they were last
	// counted. It is negative while fetched tasks wait for their turns.
	credit  float64
	counted time.Time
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
		a.credit = float64(max(settings.RateLimit.Burst, 1))
	}
	ended := stats.Succeeded + stats.Failed
	a.max, a.rate, a.paused, a.moving, a.ended = workers, settings.RateLimit, stats.Paused, ended != a.ended, ended
	return shrank
}

// room returns how many tasks to fetch, when that many fetched ones have not ended.
func (a *appetite) room(stats executor.Stats, unended int, now time.Time) int {
	if a.paused {
		return 0
	}
	free := a.max - max(stats.Active+stats.Queued-stats.Delayed, unended)
	if free <= 0 && unended == 0 && a.moving {
		free = 1 // closures fill the pool, and must not keep stored tasks out for ever
	}
	return max(0, min(free, a.turns(now), largestFetch))
}

// turns returns how many more tasks the rate limit lets start soon.
func (a *appetite) turns(now time.Time) int {
	if a.rate.Tasks <= 0 {
		return largestFetch
	}
	return int(min(a.creditAt(now)+a.earnedIn(soon), largestFetch))
}

// took uses up that many of the rate limit's turns.
func (a *appetite) took(tasks int, now time.Time) {
	if a.rate.Tasks > 0 {
		a.credit, a.counted = a.creditAt(now)-float64(tasks), now
	}
}

// creditAt returns the turns that are saved up, which are never more than a burst.
func (a *appetite) creditAt(now time.Time) float64 {
	return min(a.credit+a.earnedIn(now.Sub(a.counted)), float64(max(a.rate.Burst, 1)))
}

func (a *appetite) earnedIn(d time.Duration) float64 {
	return float64(a.rate.Tasks) * float64(d) / float64(a.rate.Per)
}

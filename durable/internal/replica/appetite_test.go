package replica

import (
	"testing"
	"time"

	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/testkit"
)

func TestAppetiteIsTheFreeWorkers(t *testing.T) {
	for name, c := range map[string]struct {
		max, unended, want int
		stats              executor.Stats
	}{
		"idle":                       {max: 8, want: 8},
		"fetched but not submitted":  {max: 8, unended: 3, want: 5},
		"closures beside":            {max: 8, unended: 1, stats: executor.Stats{Active: 3}, want: 5},
		"delayed closures":           {max: 8, stats: executor.Stats{Queued: 100, Delayed: 100}, want: 8},
		"stuck behind closures":      {max: 8, stats: executor.Stats{Active: 8}, want: 0},
		"behind closures that move":  {max: 8, stats: executor.Stats{Active: 8, Queued: 9, Succeeded: 1}, want: 1},
		"paused":                     {max: 8, stats: executor.Stats{Paused: true}, want: 0},
		"unbounded":                  {max: executor.Unbounded, want: largestFetch},
		"unbounded, and holding all": {max: executor.Unbounded, unended: mostWhenUnbounded, want: 0},
	} {
		var a appetite
		a.follow(executor.Settings{Max: c.max}, c.stats)
		testkit.Equal(t, name, a.room(c.stats, c.unended, time.Now()), c.want)
	}
}

func TestAppetiteKeepsUpWithTheRateAndNoMore(t *testing.T) {
	for rate, want := range map[executor.Rate]int{
		{Tasks: 1, Per: time.Minute}:                            11,
		{Tasks: 20, Per: time.Second}:                           12_006,
		{Tasks: 20, Per: time.Second, Burst: 50}:                12_055,
		{Tasks: 1, Per: 365 * 24 * time.Hour, Burst: 1_000_000}: 8001 * 100, // every poll fills the pool
	} {
		var a appetite
		a.follow(executor.Settings{Max: 100, RateLimit: rate}, executor.Stats{})
		fetched, start := 0, time.Now()
		for now := start; now.Sub(start) <= 10*time.Minute; now = now.Add(pollEvery) {
			room := a.room(executor.Stats{}, 0, now)
			a.took(room, now)
			fetched += room
		}
		testkit.Equal(t, "fetched in ten minutes", fetched, want)
	}
}

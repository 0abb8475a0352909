// Package history keeps the recent past of one pool in bounded memory, and does
// the arithmetic on it. It has no locks and no clock.
package history

import (
	"math"
	"time"

	"github.com/poolhouse/poolhouse/internal/inspect"
	"github.com/poolhouse/poolhouse/internal/observe"
)

const (
	// Length is how far back the history goes.
	Length = 15 * time.Minute
	// Interval is the time between two samples.
	Interval = time.Second
	// ProbeInterval is the time between two counts of a pool's submissions, for
	// [Sample.Spike].
	ProbeInterval = Interval / 10
)

// Sample is a pool at one instant.
type Sample struct {
	At time.Time
	Counts
	// Active and Queued are as in Stats. Due leaves out the queued tasks that wait
	// for their time, and DueBehindKey is the part of Due that waits for a key.
	// Backlog and Held count the tasks that are due and held in the store.
	Active, Queued, Due, Backlog, Held, Blocked, DueBehindKey int32
	// Workers and Limit are as in Stats.
	Workers, Limit int32
	// Spike is the most submissions within one ProbeInterval since the last sample.
	// It is 0 if the pool was not probed.
	Spike       int32
	RateLimited bool
}

// Counts are a pool's running totals, or their growth during a [Window].
type Counts struct {
	// Offered counts every submission, including those that still wait for room.
	Offered float64
	// CameDue is Offered, except that a delayed task counts only once it is due.
	CameDue float64
	// Completed includes Failed, which leaves out the tasks that were cancelled or waited too long.
	// Retried counts the attempts that started after a
	// task's first, and FailedAttempts those that failed and were to be tried again.
	Completed, Failed, Retried, FailedAttempts float64
	// Refused counts the tasks that were rejected, dropped by the policy, or lost by waiting past
	// the queueTimeout or their caller's deadline. Expired counts those that waited alone.
	Refused, Expired float64
	// These are as in [inspect.Details].
	Overflowed, OverflowedKey, CrowdedOut, RanOnSubmitter      float64
	Good, GoodSeconds, GoodSquares, Snoozes, Late, LateSeconds float64
	// Started and Ended count attempts. Waited and Ran are their seconds in the queue
	// and running. Busy is Ran plus the time that the running attempts have had so far.
	Started, Ended, Waited, Ran, Busy float64
}

// NewSample takes from a pool's state what the history keeps.
func NewSample(at time.Time, pool *observe.Pool) Sample {
	stats, dropped := pool.Stats, pool.Dropped
	expired := dropped[inspect.QueueTimeout] + pool.ExpiredRetries + pool.Late
	s := Sample{
		At: at,
		Counts: Counts{
			Offered:        float64(stats.Accepted+stats.Rejected) + float64(pool.Blocked),
			Completed:      float64(stats.Succeeded + stats.Failed),
			Retried:        float64(stats.Retried),
			Refused:        float64(stats.Rejected + dropped[inspect.Discarded] + dropped[inspect.Evicted] + expired),
			Expired:        float64(expired),
			Overflowed:     float64(pool.Overflowed),
			OverflowedKey:  float64(pool.OverflowedKey),
			RanOnSubmitter: float64(pool.RanOnSubmitter),
			CrowdedOut:     float64(pool.CrowdedOut),
			Good:           float64(pool.Good),
			GoodSeconds:    pool.GoodSeconds,
			GoodSquares:    pool.GoodSquares,
			Snoozes:        float64(pool.Snoozes),
			Late:           float64(pool.Late),
			LateSeconds:    pool.LateSeconds,
			Started:        float64(pool.Waited.Count()),
			Ended:          float64(pool.Ran.Count()),
			Waited:         pool.Waited.Seconds,
			Ran:            pool.Ran.Seconds,
			Busy:           pool.Ran.Seconds,
		},
		Active:       int32(stats.Active),
		Queued:       int32(stats.Queued),
		Due:          int32(stats.Queued - stats.Delayed),
		Workers:      int32(stats.Workers),
		Limit:        int32(min(stats.Limit, math.MaxInt32)),
		Blocked:      int32(pool.Blocked),
		DueBehindKey: int32(stats.Queued - stats.Delayed - pool.Ready),
		RateLimited:  pool.RateLimited,
	}
	// Stats.Delayed includes the tasks that wait for a retry or snooze, and those have been due before.
	s.CameDue = s.Offered - float64(max(0, stats.Delayed-pool.Retrying-pool.Snoozing))
	for _, task := range pool.Running {
		s.Busy += task.Age.Seconds()
	}
	for i := range pool.Names {
		s.FailedAttempts += float64(pool.Names[i].Retried)
		s.Failed += float64(outcomesOf(&pool.Names[i]).Failed)
	}
	if pool.Backlog != nil {
		s.Backlog, s.Held = int32(pool.Backlog.Due), int32(pool.Backlog.Held)
	}
	return s
}

// since never gives a negative count. A total can fall, as when a stored task
// goes back to the store.
func (c *Counts) since(old *Counts) Counts {
	return Counts{
		Offered:        max(0, c.Offered-old.Offered),
		CameDue:        max(0, c.CameDue-old.CameDue),
		Completed:      max(0, c.Completed-old.Completed),
		Failed:         max(0, c.Failed-old.Failed),
		Retried:        max(0, c.Retried-old.Retried),
		FailedAttempts: max(0, c.FailedAttempts-old.FailedAttempts),
		Refused:        max(0, c.Refused-old.Refused),
		Expired:        max(0, c.Expired-old.Expired),
		Overflowed:     max(0, c.Overflowed-old.Overflowed),
		OverflowedKey:  max(0, c.OverflowedKey-old.OverflowedKey),
		RanOnSubmitter: max(0, c.RanOnSubmitter-old.RanOnSubmitter),
		CrowdedOut:     max(0, c.CrowdedOut-old.CrowdedOut),
		Good:           max(0, c.Good-old.Good),
		GoodSeconds:    max(0, c.GoodSeconds-old.GoodSeconds),
		GoodSquares:    max(0, c.GoodSquares-old.GoodSquares),
		Snoozes:        max(0, c.Snoozes-old.Snoozes),
		Late:           max(0, c.Late-old.Late),
		LateSeconds:    max(0, c.LateSeconds-old.LateSeconds),
		Started:        max(0, c.Started-old.Started),
		Ended:          max(0, c.Ended-old.Ended),
		Waited:         max(0, c.Waited-old.Waited),
		Ran:            max(0, c.Ran-old.Ran),
		Busy:           max(0, c.Busy-old.Busy),
	}
}

// NoRoom counts the submissions that found the pool full, whatever became of them.
func (c Counts) NoRoom() float64 { return max(c.Overflowed, c.Refused-c.Expired) }

// Overload counts the submissions that found no room, or waited too long.
func (c Counts) Overload() float64 { return c.NoRoom() + c.Expired }

// Slowed counts the submissions that ran on their submitter or made it wait.
func (c Counts) Slowed() float64 { return max(c.RanOnSubmitter, c.NoRoom()-(c.Refused-c.Expired)) }

package schedule

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/internal/cron"
	"github.com/poolhouse/poolhouse/internal/extension"
)

// timing is the arithmetic of when a schedule fires.
type timing struct {
	when   config.Schedule // with its Pool filled in
	shared bool            // its firings go to the durable store
}

// onWallClock reports whether the firings are times of the wall clock. Other
// schedules measure intervals, which a step of that clock does not affect.
func (t timing) onWallClock() bool { return t.when.Cron != "" || t.shared }

// interval is the fixed rate or delay, or 0 for cron.
func (t timing) interval() time.Duration { return cmp.Or(t.when.FixedRate, t.when.FixedDelay) }

func (t timing) zone() *time.Location { return cmp.Or(t.when.Zone, time.Local) }

// sameBeat reports whether both fire at the same times. Each load of a
// configuration makes zones of its own, so they are compared by name.
func (t timing) sameBeat(other timing) bool {
	a, b := t.when, other.when
	return a.Disabled == b.Disabled && t.onWallClock() == other.onWallClock() &&
		a.FixedRate == b.FixedRate && a.FixedDelay == b.FixedDelay && a.Cron == b.Cron &&
		(a.Cron == "" || t.zone().String() == other.zone().String())
}

// after returns the first firing after that time, for a schedule on the wall clock.
func (t timing) after(from time.Time) time.Time {
	if t.when.Cron != "" {
		return t.when.Next(from)
	}
	// Replicas agree on the times because they all count from the Unix epoch.
	sinceLast := time.Duration(from.UnixNano()) % t.when.FixedRate
	return from.Add(t.when.FixedRate - sinceLast)
}

// latest returns the last firing that is after from and not after until, or the
// zero time. It bisects, since a step of the clock can pass millions of firings.
func (t timing) latest(from, until time.Time) (found time.Time) {
	inRange := func(firing time.Time) bool { return !firing.IsZero() && !firing.After(until) }
	for inRange(t.after(from)) {
		middle := from.Add(until.Sub(from) / 2)
		if next := t.after(middle); inRange(next) {
			found, from = next, next
		} else {
			until = middle
		}
	}
	return found
}

// mostCounted bounds the work of going through the firings that were missed.
const mostCounted = 100

// beat is the text under which the store remembers when a shared schedule fires.
func (t timing) beat() string {
	if t.when.Cron == "" {
		return t.when.FixedRate.String()
	}
	return t.zone().String() + " " + t.when.Cron
}

// firesAt reports whether the beat has a firing at that time. One that cannot be read has none.
func firesAt(beat string, at time.Time) bool {
	var t timing
	var err error
	if zone, expression, isCron := strings.Cut(beat, " "); isCron {
		t.when.Cron = expression
		t.when.Zone, err = cron.LoadZone(zone)
	} else if t.when.FixedRate, err = time.ParseDuration(beat); t.when.FixedRate <= 0 {
		return false
	}
	return err == nil && t.after(at.Add(-time.Nanosecond)).Equal(at)
}

// missed returns the last firing after oldest and not after now that no replica was up for,
// or the zero time. If the beat has changed, the earlier one was in force at the time, so the
// firing must be one of that too. latest is the firing that it would be without that rule.
func (t timing) missed(past extension.History, oldest, now time.Time) (due, latest time.Time) {
	if past == (extension.History{}) {
		return time.Time{}, time.Time{} // a new schedule has missed nothing
	}
	earlier := past.Beat
	if earlier == "" && (past.LastFiring.IsZero() || firesAt(t.beat(), past.LastFiring)) {
		earlier = t.beat() // 747164e recorded none, so its last firing is all there is to go by
	}
	from := slices.MaxFunc([]time.Time{oldest, past.Since, past.LastFiring}, time.Time.Compare)
	latest = t.latest(from, now)
	due = latest
	for range mostCounted {
		if due.IsZero() || earlier == t.beat() || firesAt(earlier, due) {
			return due, latest
		}
		due = t.latest(from, due.Add(-time.Nanosecond))
	}
	return time.Time{}, latest
}

// countBetween counts the firings from first up to, but not including, last.
func (t timing) countBetween(first, last time.Time) (count int) {
	if t.when.Cron == "" {
		return int(last.Sub(first) / t.when.FixedRate)
	}
	for ; first.Before(last) && count < mostCounted; first = t.after(first) {
		count++
	}
	return count
}

// firedSpans remembers which times of the wall clock a schedule has fired for, so
// that none fires again when the clock is set back. While the clock runs normally
// there is one span. The last firing alone would not do: after a brief step into
// the far future, it would silence the schedule until then.
type firedSpans []span

type span struct{ first, last time.Time }

const mostSpans = 16

// add notes a firing that was planned from the time previous. If that is the end of
// the last span, the span grows. Otherwise the clock jumped or the schedule changed,
// and another span begins.
func (f *firedSpans) add(previous, due time.Time) {
	spans := *f
	if n := len(spans); n > 0 && spans[n-1].last.Equal(previous) {
		spans[n-1].last = due
		return
	}
	if len(spans) == mostSpans {
		*f = slices.Delete(spans, 0, 1)
	}
	*f = append(*f, span{due, due})
}

func (f firedSpans) index(t time.Time) int {
	return slices.IndexFunc(f, func(s span) bool { return !t.Before(s.first) && !t.After(s.last) })
}

func (f firedSpans) contains(t time.Time) bool { return f.index(t) >= 0 }

// firstUnfired returns the first firing after that time that is in no span.
func (f firedSpans) firstUnfired(t timing, from time.Time) time.Time {
	next := t.after(from)
	for f.contains(next) {
		next = t.after(f[f.index(next)].last)
	}
	return next
}

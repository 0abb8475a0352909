package cron

import "time"

const (
	everyHour set = 1<<24 - 1
	// beyondAnyOffset is more than any zone's clock has differed from UTC.
	beyondAnyOffset = 24 * time.Hour
)

// Next returns the first firing after that time, by the clock of the expression's zone,
// or else of that time's location.
//
// When the clock jumps forward, the times that it skips fire once, as the gap
// ends. When it goes back, the times that it repeats fire only the first time.
// An expression that matches every hour needs neither rule, and fires whenever
// the clock shows a matching time.
func (e *Expression) Next(after time.Time) time.Time {
	if e.zone != nil {
		after = after.In(e.zone)
	}
	// A match may be decades away, so it is kept from one round to the next.
	var searchedFrom, match time.Time
	// Each round covers one period in which the zone's offset is constant.
	for from := after.Truncate(time.Second).Add(time.Second); ; {
		if first := e.firstReading(from); match.IsZero() || first.Before(searchedFrom) || first.After(match) {
			searchedFrom, match = first, e.nextReading(first)
		}
		wait := match.Sub(reading(from))
		firing := from.Add(max(wait, 0)) // the wait is negative for a time in a gap
		end := periodEnd(from)
		if end.IsZero() || firing.Before(end) {
			return firing
		}
		from = end
		// A change of offset matters only near the start of the search, whose readings
		// it may repeat, and near the match. The periods in between are left out.
		if near := match.Add(-beyondAnyOffset); from.Sub(searchedFrom) > beyondAnyOffset && near.After(from) {
			from = near.In(from.Location())
		}
	}
}

// reading returns what the local clock shows at t. It is held as a time in UTC,
// where every day has 24 hours.
func reading(t time.Time) time.Time {
	_, offset := t.Zone()
	return t.UTC().Add(time.Duration(offset) * time.Second)
}

// periodEnd returns a time after t before which the offset does not change, or
// the zero time if it never does.
func periodEnd(t time.Time) time.Time {
	_, end := t.ZoneBounds()
	if !end.IsZero() && !end.After(t) {
		// Where Go computes a zone from its rule, it ends a leap year's last
		// period a day early. No zone changes its offset on that day.
		return t.Add(time.Hour)
	}
	return end
}

// firstReading returns the earliest reading of the clock that may fire at t or later.
func (e *Expression) firstReading(t time.Time) time.Time {
	start, _ := t.ZoneBounds()
	if e.hours == everyHour || start.IsZero() {
		return reading(t)
	}
	// This is what the clock would have shown at start, had it not been changed.
	unchanged := reading(start.Add(-time.Second)).Add(time.Second)
	if t.Equal(start) || unchanged.After(reading(t)) {
		return unchanged
	}
	return reading(t)
}

// nextReading returns the first matching reading that is t or later.
func (e *Expression) nextReading(t time.Time) time.Time {
	for {
		t = e.onMatchingDate(t)
		h, m, s := t.Clock()
		// The first field that does not match moves to its next match, or past its
		// last value if it has none. The smaller fields then start again.
		switch {
		case !e.hours.has(h):
			h, m, s = e.hours.next(h, 24), 0, 0
		case !e.minutes.has(m):
			m, s = e.minutes.next(m, 60), 0
		case !e.seconds.has(s):
			s = e.seconds.next(s, 60)
		default:
			return t
		}
		year, mon, day := t.Date()
		t = time.Date(year, mon, day, h, m, s, 0, time.UTC)
	}
}

// onMatchingDate returns t if its date matches, and otherwise the start of the next
// date that does.
func (e *Expression) onMatchingDate(t time.Time) time.Time {
	year, mon, from := t.Date()
	first := time.Date(year, mon, 1, 0, 0, 0, 0, time.UTC).Weekday()
	var withoutMatch set // the shapes of month that need not be searched again
	for {
		calendar := calendarMonth{lengthOf(year, mon), first}
		if e.months.has(int(mon)) && !withoutMatch.has(calendar.shape()) {
			if day, found := e.firstDay(calendar, from); found {
				if start := time.Date(year, mon, day, 0, 0, 0, 0, time.UTC); start.After(t) {
					return start
				}
				return t
			}
			if from == 1 {
				withoutMatch.add(calendar.shape())
			}
		}
		from, first = 1, calendar.weekday(calendar.length+1)
		if mon++; mon > time.December {
			year, mon = year+1, time.January
		}
	}
}

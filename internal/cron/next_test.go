package cron_test

import (
	"slices"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/poolhouse/poolhouse/internal/cron"
)

var zones = []string{
	"Europe/Berlin", "America/New_York", "Africa/Cairo", "Australia/Lord_Howe",
	"America/Havana", "America/Santiago", "Antarctica/Troll", "Pacific/Apia", "UTC",
}

func mustLoad(t *testing.T, name string) *time.Location {
	t.Helper()
	zone, err := time.LoadLocation(name)
	if err != nil {
		t.Fatal(err)
	}
	return zone
}

func TestDaylightSavingNeitherSkipsNorRepeatsARun(t *testing.T) {
	const layout = "2006-01-02T15:04-07:00"
	for _, c := range []struct{ name, zone, text, times string }{
		{"a time in the gap", "Europe/Berlin", "0 30 2 * * *",
			"2026-03-28T02:30+01:00 2026-03-29T03:00+02:00 2026-03-30T02:30+02:00"},
		{"several times in the gap and one at its end", "Europe/Berlin", "0 0,20,40 2,3 * * *",
			"2026-03-29T01:59+01:00 2026-03-29T03:00+02:00 2026-03-29T03:20+02:00"},
		{"a repeated time", "Europe/Berlin", "0 30 2 * * *",
			"2026-10-24T02:30+02:00 2026-10-25T02:30+02:00 2026-10-26T02:30+01:00"},
		{"a start in the second pass", "Europe/Berlin", "0 30 2 * * *",
			"2026-10-25T02:10+01:00 2026-10-26T02:30+01:00"},
		{"hourly over the gap", "Europe/Berlin", "0 30 * * * *",
			"2026-03-29T01:30+01:00 2026-03-29T03:30+02:00"},
		{"hourly over the repeated hour", "Europe/Berlin", "0 30 0-23 * * *",
			"2026-10-25T01:30+02:00 2026-10-25T02:30+02:00 2026-10-25T02:30+01:00 2026-10-25T03:30+01:00"},
		{"a gap at midnight", "Africa/Cairo", "@daily",
			"2025-04-24T00:00+02:00 2025-04-25T01:00+03:00 2025-04-26T00:00+03:00"},
		{"a repeated hour before midnight", "Africa/Cairo", "0 30 23 * * *",
			"2025-10-30T12:00+03:00 2025-10-30T23:30+03:00 2025-10-31T23:30+02:00"},
		{"a gap of half an hour", "Australia/Lord_Howe", "0 15,45 2 * * *",
			"2025-10-05T01:00+10:30 2025-10-05T02:30+11:00 2025-10-05T02:45+11:00"},
		{"a repeated half hour", "Australia/Lord_Howe", "0 45 1 * * *",
			"2025-04-06T01:00+11:00 2025-04-06T01:45+11:00 2025-04-07T01:45+10:30"},
		{"a skipped day", "Pacific/Apia", "0 0 12 * * *",
			"2011-12-29T12:00-10:00 2011-12-31T00:00+14:00 2011-12-31T12:00+14:00"},
		{"a gap that is decades away", "Europe/Berlin", "0 30 2 29 3 SUN#5",
			"2026-03-29T03:00+02:00 2037-03-29T03:00+02:00 2043-03-29T03:00+02:00"},
		{"a repeated hour that is years away", "Europe/Berlin", "0 30 2 25 10 SUN",
			"2026-10-25T02:30+02:00 2037-10-25T02:30+02:00"},
		{"a rare hourly one in its first pass", "Europe/Berlin", "0 30 * 25 10 SUN",
			"2026-10-25T02:45+02:00 2026-10-25T02:30+01:00"},
		{"a century without a leap day", "Europe/Berlin", "0 0 0 29 2 MON",
			"2026-01-01T00:00+01:00 2044-02-29T00:00+01:00 2072-02-29T00:00+01:00 2112-02-29T00:00+01:00"},
		{"the last day of a distant leap year", "Europe/Berlin", "0 0 12 * * *",
			"2040-12-30T12:00+01:00 2040-12-31T12:00+01:00 2041-01-01T12:00+01:00"},
	} {
		t.Run(c.name, func(t *testing.T) {
			times := strings.Fields(c.times)
			at, err := time.Parse(layout, times[0])
			if err != nil {
				t.Fatal(err)
			}
			at = at.In(mustLoad(t, c.zone))
			for _, want := range times[1:] {
				if at = mustParse(t, c.text).Next(at); at.Format(layout) != want {
					t.Fatalf("got %s, want %s", at.Format(layout), want)
				}
			}
		})
	}
}

// watchClock finds the firings as someone would who looks at the clock every
// quarter of an hour, and remembers the latest time that it has shown.
func watchClock(start, end time.Time, hourly bool, matches func(shown time.Time) bool) (firings []time.Time) {
	const step = 15 * time.Minute
	read := func(t time.Time) time.Time {
		_, offset := t.Zone()
		return t.UTC().Add(time.Duration(offset) * time.Second)
	}
	latest := read(start)
	for now := start.Add(step); now.Before(end); now = now.Add(step) {
		shown, passedAMatch := read(now), false
		for latest.Before(shown) {
			latest = latest.Add(step)
			passedAMatch = passedAMatch || matches(latest)
		}
		if hourly && matches(shown) || !hourly && passedAMatch {
			firings = append(firings, now)
		}
	}
	return firings
}

func TestAYearOfFiringsAgreesWithWatchingTheClock(t *testing.T) {
	for text, matches := range map[string]func(time.Time) bool{
		"0 0 0 * * *":        func(c time.Time) bool { return c.Hour() == 0 && c.Minute() == 0 },
		"0 */15 0-3 * * SUN": func(c time.Time) bool { return c.Hour() <= 3 && c.Weekday() == time.Sunday },
		"0 45 1,2,23 * * *":  func(c time.Time) bool { return slices.Contains([]int{1, 2, 23}, c.Hour()) && c.Minute() == 45 },
		"0 15,30 * * * *":    func(c time.Time) bool { return c.Minute() == 15 || c.Minute() == 30 },
	} {
		expression, hourly := mustParse(t, text), strings.Fields(text)[2] == "*"
		for _, zone := range zones {
			for _, year := range []int{2011, 2026, 2040} {
				start := time.Date(year, 1, 15, 12, 0, 0, 0, mustLoad(t, zone))
				at := start
				for _, want := range watchClock(start, start.AddDate(1, 0, 0), hourly, matches) {
					if got := expression.Next(at); !got.Equal(want) {
						t.Fatalf("%q in %s after %v gave %v, want %v", text, zone, at, got, want)
					}
					at = want
				}
			}
		}
	}
}

func FuzzParseAndNext(f *testing.F) {
	for i, text := range []string{
		"0 30 2 * * *", "*/5 * * * *", "@daily", "0 0 0 29 2 SUN", "1-9/2,30 * * L-3,15W,LW jan-JUN ?",
		"0 0 0 ? * FRI#5,7L", "0 0 0 30 2 *", "0 0 12 * * ? 2030", "0 0 22-2 W * #",
		"TZ=Asia/Tokyo 15 7 ? * WED", "0 0 9 ? * SAT * UTC", "cron(0 12 ? * 2-6 *)",
	} {
		f.Add(text, uint32(1_774_742_400+i*9_000_000), uint8(i))
	}
	f.Fuzz(func(t *testing.T, text string, seconds uint32, zone uint8) {
		cron.Surprises(text)
		expression, err := cron.Parse(text)
		if err != nil {
			if strings.ContainsAny(err.Error(), "\r\n") {
				t.Fatalf("%q gave an error of several lines: %v", text, err)
			}
			return
		}
		after := time.Unix(int64(seconds), 0).In(mustLoad(t, zones[int(zone)%len(zones)]))
		next := expression.Next(after)
		if !next.After(after) {
			t.Fatalf("%q after %v gave %v", text, after, next)
		}
		for _, between := range []time.Time{after.Add(next.Sub(after) / 2), next.Add(-1)} {
			if again := expression.Next(between); !again.Equal(next) {
				t.Fatalf("%q gave %v after %v, but %v after %v", text, next, after, again, between)
			}
		}
	})
}

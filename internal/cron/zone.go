package cron

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"
)

// utcOffset matches Java's names for a fixed offset, such as GMT+8 and +05:30.
var utcOffset = regexp.MustCompile(`^(?:GMT|UTC)?([-+])(0?\d|1[0-8])(?::?([0-5]\d))?$`)

// loadedZones maps a name to its *time.Location, so that thousands of schedules
// do not each read and keep a copy of their zone.
var loadedZones sync.Map

// LoadZone returns the zone with that IANA name or fixed offset.
func LoadZone(name string) (*time.Location, error) {
	if parts := utcOffset.FindStringSubmatch(name); parts != nil {
		sign, minutes := parts[1], cmp.Or(parts[3], "00")
		hours, _ := strconv.Atoi(parts[2]) // the pattern admits only digits
		offset, err := time.ParseDuration(fmt.Sprintf("%s%dh%sm", sign, hours, minutes))
		return time.FixedZone(fmt.Sprintf("UTC%s%02d:%s", sign, hours, minutes), int(offset.Seconds())), err
	}
	if location, loaded := loadedZones.Load(name); loaded {
		return location.(*time.Location), nil
	}
	location, err := time.LoadLocation(name)
	if err != nil {
		return nil, errors.New(`check its spelling and case; where the system has no zone database, add import _ "time/tzdata" to the program`)
	}
	loadedZones.Store(name, location)
	return location, nil
}

// SameZone reports whether two zones' clocks have agreed since 1970 and will go on
// agreeing. That is how to tell an alias, such as US/Eastern, which Go does not resolve.
func SameZone(a, b *time.Location) bool {
	follows := func(a, b *time.Location) bool {
		for t := time.Unix(0, 0).In(a); !t.IsZero() && t.Year() < 2100; t = periodEnd(t) {
			if !reading(t).Equal(reading(t.In(b))) {
				return false
			}
		}
		return true
	}
	return a == b || follows(a, b) && follows(b, a)
}

// ZoneOf returns the zone that a valid expression names, or nil.
func ZoneOf(text string) *time.Location {
	_, zone, _ := cutZone(strings.Fields(text))
	return zone
}

var (
	zonePrefix = regexp.MustCompile(`^(?i:(CRON_)?TZ=)`)
	posixZone  = regexp.MustCompile(`^(?i:(CRON_)?TZ=(GMT|UTC)[-+].*[1-9])`)
	// A bare +2 is not in these, since it is a valid weekday.
	maybeZone  = regexp.MustCompile(`^(?i:[a-z]{2}|[-+]\d+:)`)
	surelyZone = regexp.MustCompile(`^(?i:[a-z]+/[a-z]|UTC|GMT)`)
	// The zone WET is more likely a slip for WED, and would shift every field.
	startsAsWeekday = regexp.MustCompile(`^(?i:MON|TUE|WE|THU|FRI|SAT|SUN)`)
)

// cutZone takes CRON_TZ=name or TZ=name off the front of an expression's words, or else
// a zone's name off their end. The zone is nil if there is neither.
func cutZone(words []string) (rest []string, zone *time.Location, err error) {
	if len(words) < 2 {
		return words, nil, nil
	}
	rest, name := words[:len(words)-1], words[len(words)-1]
	switch prefix := zonePrefix.FindString(words[0]); {
	case prefix == words[0]:
		return nil, nil, fmt.Errorf("write the zone straight after the =, as in %sEurope/Berlin", prefix)
	case posixZone.MatchString(words[0]):
		return nil, nil, fmt.Errorf("%.40q is ambiguous, because + is west of Greenwich in POSIX and east in Java; "+
			"name the zone, as in %sEurope/Berlin, or put the offset in the key zone, where + is east", words[0], prefix)
	case prefix != "":
		rest, name = words[1:], words[0][len(prefix):]
	case !maybeZone.MatchString(name) || startsAsWeekday.MatchString(name):
		return words, nil, nil
	}
	switch zone, err = LoadZone(name); {
	case err == nil:
		return rest, zone, nil
	case len(words) <= 6 && rest[0] == words[0] && words[0][0] != '@' && !surelyZone.MatchString(name):
		return words, nil, nil // it stands where a weekday may, and gets that field's error
	default:
		return nil, nil, fmt.Errorf("the time zone %.40q is unknown; %w", name, err)
	}
}

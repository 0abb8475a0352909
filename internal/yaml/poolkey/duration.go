package poolkey

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strings"
	"time"
)

const wantDuration = "a duration, 0 or more, such as 60s, 1m30s, 2d or PT30S"

var (
	duration  = kind[time.Duration]{parse: ParseDuration, format: FormatDuration, rule: "gte=0", want: wantDuration}
	drainTime = kind[time.Duration]{parse: parseDrainTime, format: FormatDuration, rule: "gte=0", want: wantDuration}
	period    = kind[time.Duration]{parse: parsePeriod, format: FormatDuration, rule: "gte=0", want: "a duration above 0, such as 60s, 1m30s, 2d or PT30S"}
	timeout   = kind[time.Duration]{parse: parseTimeout, format: formatTimeout, rule: "gte=0", want: wantDuration + ", or " + none}
)

var (
	bareNumber = regexp.MustCompile(`^[-+]?\d[\d_]*(\.\d+)?$`)
	// A space may stand beside a unit, but "1 30s" must not become 130s.
	spaceBesideUnit = regexp.MustCompile(`\s*(\pL+)\s*`)
	leadingDays     = regexp.MustCompile(`^\+?(\d+(?:\.\d+)?)d(\d.*)?$`)
	iso8601         = regexp.MustCompile(`^\+?p(\d+d)?(?:t(\d+h)?(\d+m)?(\d+(?:[.,]\d+)?s)?)?$`)
)

// ParseDuration reads Go's form, with days allowed in front, or ISO-8601.
// The only bare number it takes is 0.
func ParseDuration(text string) (time.Duration, error) {
	text = strings.ToLower(strings.TrimSpace(text))
	if bareNumber.MatchString(text) {
		if strings.Trim(text, "+-0_.") == "" {
			return 0, nil
		}
		return 0, fmt.Errorf("a bare number is ambiguous: write %.20ss for seconds, or %.20sms for milliseconds", text, text)
	}
	text = spaceBesideUnit.ReplaceAllString(strings.ReplaceAll(text, "_", ""), "$1")
	if parts := iso8601.FindStringSubmatch(text); parts != nil {
		text = strings.ReplaceAll(strings.Join(parts[1:], ""), ",", ".")
	}
	daysAsHours := "0"
	if parts := leadingDays.FindStringSubmatch(text); parts != nil {
		daysAsHours, text = parts[1]+"h", cmp.Or(parts[2], "0")
	}
	days, daysErr := time.ParseDuration(daysAsHours)
	rest, restErr := time.ParseDuration(text)
	switch {
	case daysErr != nil || restErr != nil:
		return 0, errNoHint
	case days > (math.MaxInt64-max(rest, 0))/24:
		return 0, errTooLarge
	}
	return 24*days + rest, nil
}

// FormatDuration returns Go's form without its empty units: 1m, not 1m0s.
func FormatDuration(d time.Duration) string { return emptyUnits.Replace(d.String()) }

var emptyUnits = strings.NewReplacer("h0m0s", "h", "m0s", "m")

// withSeconds gives a bare number its unit, and leaves other text alone.
func withSeconds(text string) (string, error) {
	if !bareNumber.MatchString(strings.TrimSpace(text)) {
		return text, nil
	}
	seconds, err := ParseWhole(text)
	return fmt.Sprintf("%ds", seconds), err
}

func parseDrainTime(text string) (time.Duration, error) {
	d, err := ParseDuration(text)
	if _, boolErr := ParseBool(text); errors.Is(err, errNoHint) && boolErr == nil {
		return 0, errors.New("for Spring Boot's boolean of this name, use waitForTasksToCompleteOnShutdown")
	}
	return d, err
}

// parsePeriod refuses 0, which in Go stands for a key that is not set.
func parsePeriod(text string) (time.Duration, error) {
	d, err := ParseDuration(text)
	if err == nil && d == 0 {
		return 0, errNoHint
	}
	return d, err
}

func parseTimeout(text string) (time.Duration, error) {
	if isNone(text) {
		return 0, nil
	}
	return ParseDuration(text)
}

func formatTimeout(d time.Duration) string {
	if d == 0 {
		return none
	}
	return FormatDuration(d)
}

package cron

import (
	"errors"
	"fmt"
	"iter"
	"math/bits"
	"slices"
	"strconv"
	"strings"
)

// field describes the values that one field of an expression takes.
type field struct {
	name        string
	least, most int
	// star is the first value of "*", from which "*/n" counts.
	star int
	// names are the words for the values from least on.
	names []string
	// unix marks the day of week of five fields. With wraps, a range may pass the end of the week.
	unix, wraps bool
}

var (
	second     = field{name: "second", most: 59}
	minute     = field{name: "minute", most: 59}
	hour       = field{name: "hour", most: 23}
	dayOfMonth = field{name: "day of month", least: 1, most: 31, star: 1}
	month      = field{name: "month", least: 1, most: 12, star: 1,
		names: strings.Fields("JAN FEB MAR APR MAY JUN JUL AUG SEP OCT NOV DEC")}

	// Sunday is both 0 and 7. Spring's week begins on Monday and Unix's on Sunday,
	// so the two differ in what */2 and SUN/2 mean.
	springWeekday = field{name: "day of week", most: 7, star: 1, names: []string{1: "MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN"}}
	unixWeekday   = field{name: "day of week", most: 7, unix: true, names: strings.Fields("SUN MON TUE WED THU FRI SAT")}
	// Quartz's week ends on Saturday, so MON/2 does not reach Sunday. It is read only by name.
	quartzWeekday = field{name: "day of week", most: 6, names: unixWeekday.names}
)

// value reads one number or name.
func (f field) value(text string) (int, error) {
	if text == "" {
		return 0, errors.New("a value is missing")
	}
	if i := slices.Index(f.names, text); i >= 0 {
		return f.least + i, nil
	}
	n, err := strconv.Atoi(text)
	switch {
	case err == nil && f.least <= n && n <= f.most:
		return n, nil
	case f.names != nil:
		return 0, fmt.Errorf("%.20q is not a number from %d to %d or a name such as %s", text, f.least, f.most, f.names[1])
	default:
		return 0, fmt.Errorf("%.20q is not a number from %d to %d", text, f.least, f.most)
	}
}

// spell prefers a value's name, which means the same in every form.
func (f field) spell(n int) string {
	if i := n - f.least; i < len(f.names) && f.names[i] != "" {
		return f.names[i]
	}
	return strconv.Itoa(n)
}

func (f field) spellRange(first, last int) string {
	if first == last {
		return f.spell(first)
	}
	return f.spell(first) + "-" + f.spell(last)
}

// span reads "*", "a" or "a-b". Before a step, "a" runs to the field's last value.
func (f field) span(text string, hasStep bool) (first, last int, err error) {
	if text == "*" {
		return f.star, f.most, nil
	}
	from, to, isRange := strings.Cut(text, "-")
	switch first, err = f.value(from); {
	case err != nil:
		return 0, 0, err
	case !isRange && hasStep:
		return first, f.most, nil
	case !isRange:
		return first, first, nil
	}
	if last, err = f.value(to); err != nil {
		return 0, 0, err
	}
	// Sunday is 0 at the start of a range and 7 at its end. In Spring that makes
	// even SUN-SUN the whole week.
	if isWeekday := f.name == springWeekday.name; isWeekday && first == 7 && (last < 7 || f.star == springWeekday.star) {
		first = 0
	} else if isWeekday && first > 0 && to == "SUN" {
		last = 7
	}
	if first > last && f.wraps {
		last += 7
	} else if first > last {
		return 0, 0, fmt.Errorf("the range %.20q runs backwards; write %s,%s",
			text, f.spellRange(first, f.most), f.spellRange(min(f.star, last), last))
	}
	return first, last, nil
}

// set holds numbers from 0 to 63, one in each bit.
type set uint64

func (s *set) add(n int)     { *s |= 1 << n }
func (s set) has(n int) bool { return s&(1<<n) != 0 }

// next returns the least member that is n or more, or limit if there is none below it.
func (s set) next(n, limit int) int { return min(n+bits.TrailingZeros64(uint64(s>>n)), limit) }

// below yields the members that are less than limit, in order.
func (s set) below(limit int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for n := s.next(0, limit); n < limit; n = s.next(n+1, limit) {
			if !yield(n) {
				return
			}
		}
	}
}

// addItem adds one item of a list: a value, a range or "*", with or without a step.
func (s *set) addItem(f field, item string) error {
	spanText, stepText, hasStep := strings.Cut(item, "/")
	first, last, err := f.span(spanText, hasStep)
	if err != nil {
		return err
	}
	if !hasStep {
		*s |= 1<<(last+1) - 1<<first
		return nil
	}
	step, err := strconv.ParseInt(stepText, 10, 32)
	if err != nil || step < 1 {
		return fmt.Errorf("the step %.20q is not a number of 1 or more", stepText)
	}
	for n := int64(first); n <= int64(last); n += step {
		s.add(int(n))
	}
	return nil
}

package cron

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// monthDays is the day-of-month field.
type monthDays struct {
	plain       set
	beforeLast  set  // L is 0, and L-3 is 3
	nearWorkday set  // 15W is 15
	lastWorkday bool // LW
}

func (d *monthDays) addItem(f field, item string) error {
	switch {
	case item == "?":
		return d.plain.addItem(f, "*")
	case item == "L":
		d.beforeLast.add(0)
	case item == "LW":
		d.lastWorkday = true
	case strings.HasPrefix(item, "L-"):
		n, err := strconv.Atoi(item[len("L-"):])
		if err != nil || n < 1 || n > 30 {
			return fmt.Errorf("%.20q is not one of L-1 to L-30", item)
		}
		d.beforeLast.add(n)
	case strings.HasSuffix(item, "W"):
		day, err := f.value(strings.TrimSuffix(item, "W"))
		d.nearWorkday.add(day)
		return err
	default:
		return d.plain.addItem(f, item)
	}
	return nil
}

func (d *monthDays) in(m calendarMonth) set {
	days := d.plain
	for n := range d.beforeLast.below(m.length) {
		days.add(m.length - n)
	}
	for day := range d.nearWorkday.below(m.length + 1) {
		days.add(m.nearestWorkday(day))
	}
	if d.lastWorkday {
		days.add(m.nearestWorkday(m.length))
	}
	return days
}

// weekDays is the day-of-week field. In its sets, Sunday is 0 or 7.
type weekDays struct {
	every set
	last  set    // FRIL
	nth   [5]set // FRI#2 is in nth[1]
}

func (d *weekDays) addItem(f field, item string) error {
	dayText, ordinal, isNth := strings.Cut(item, "#")
	switch {
	case item == "?":
		return d.every.addItem(f, "*")
	case item == "L":
		return errors.New("an L needs a day before it, as in FRIL for the month's last Friday; for Quartz's bare L, write SAT")
	case isNth:
		n, err := strconv.Atoi(ordinal)
		if err != nil || n < 1 || n > len(d.nth) {
			return fmt.Errorf("%.20q does not end in one of #1 to #5", item)
		}
		day, err := f.value(dayText)
		d.nth[n-1].add(day)
		return err
	case strings.HasSuffix(item, "L"):
		day, err := f.value(strings.TrimSuffix(item, "L"))
		d.last.add(day)
		return err
	default:
		return d.every.addItem(f, item)
	}
}

func (d *weekDays) match(m calendarMonth, day int) bool {
	wanted := d.every | d.nth[(day-1)/7]
	if day+7 > m.length {
		wanted |= d.last
	}
	weekday := m.weekday(day)
	return wanted.has(int(weekday)) || weekday == time.Sunday && wanted.has(7)
}

// firstDay returns the month's first day that matches both day fields and is not
// before from.
func (e *Expression) firstDay(m calendarMonth, from int) (day int, found bool) {
	for day := range e.monthDays.in(m).below(m.length + 1) {
		if day >= from && e.weekDays.match(m, day) {
			return day, true
		}
	}
	return 0, false
}

// matchesSomeDate tries every month at each of its lengths, starting on each day
// of the week. Each of these occurs at least once in 40 years.
func (e *Expression) matchesSomeDate() bool {
	const commonYear, leapYear = 2023, 2024
	for _, year := range []int{commonYear, leapYear} {
		for m := time.January; m <= time.December; m++ {
			if !e.months.has(int(m)) {
				continue
			}
			for first := range time.Weekday(7) {
				if _, found := e.firstDay(calendarMonth{lengthOf(year, m), first}, 1); found {
					return true
				}
			}
		}
	}
	return false
}

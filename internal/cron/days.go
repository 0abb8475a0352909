package cron

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// calendarMonth is all that the day fields need to know of a month.
type calendarMonth struct {
	length int
	first  time.Weekday
}

func monthOf(year int, m time.Month) calendarMonth {
	return calendarMonth{
		length: time.Date(year, m+1, 0, 0, 0, 0, 0, time.UTC).Day(),
		first:  time.Date(year, m, 1, 0, 0, 0, 0, time.UTC).Weekday(),
	}
}

func (m calendarMonth) weekday(day int) time.Weekday { return (m.first + time.Weekday(day-1)) % 7 }

// nearestWorkday returns the Monday to Friday that is nearest to a day, within the month.
func (m calendarMonth) nearestWorkday(day int) int {
	switch weekday := m.weekday(day); {
	case weekday == time.Saturday && day == 1:
		return day + 2
	case weekday == time.Saturday:
		return day - 1
	case weekday == time.Sunday && day == m.length:
		return day - 2
	case weekday == time.Sunday:
		return day + 1
	default:
		return day
	}
}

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

func (d monthDays) in(m calendarMonth) (days set) {
	for day := 1; day <= m.length; day++ {
		if d.plain.has(day) || d.beforeLast.has(m.length-day) {
			days.add(day)
		}
		if d.nearWorkday.has(day) || d.lastWorkday && day == m.length {
			days.add(m.nearestWorkday(day))
		}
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
		return errors.New("an L needs a day before it, as in FRIL for the month's last Friday")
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

func (d weekDays) in(m calendarMonth) (days set) {
	for day := 1; day <= m.length; day++ {
		wanted := d.every | d.nth[(day-1)/7]
		if day+7 > m.length {
			wanted |= d.last
		}
		if weekday := m.weekday(day); wanted.has(int(weekday)) || weekday == time.Sunday && wanted.has(7) {
			days.add(day)
		}
	}
	return days
}

// days returns the days of a month that match both day fields.
func (e Expression) days(m calendarMonth) set { return e.monthDays.in(m) & e.weekDays.in(m) }

// matchesSomeDate tries every month at each of its lengths, starting on each day
// of the week. Each of these occurs at least once in 40 years.
func (e Expression) matchesSomeDate() bool {
	const commonYear, leapYear = 2023, 2024
	for _, year := range []int{commonYear, leapYear} {
		for m := time.January; m <= time.December; m++ {
			if !e.months.has(int(m)) {
				continue
			}
			for first := range time.Weekday(7) {
				if e.days(calendarMonth{monthOf(year, m).length, first}) != 0 {
					return true
				}
			}
		}
	}
	return false
}

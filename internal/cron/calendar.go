package cron

import "time"

// calendarMonth is all that the day fields need to know of a month.
type calendarMonth struct {
	length int
	first  time.Weekday
}

var commonLengths = [...]int{time.January: 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31}

// lengthOf is several times faster than asking package time, which matters in a
// search that spans decades.
func lengthOf(year int, m time.Month) int {
	if m == time.February && year%4 == 0 && (year%100 != 0 || year%400 == 0) {
		return 29
	}
	return commonLengths[m]
}

// shape numbers the 28 combinations of length and first weekday, from 0.
func (m calendarMonth) shape() int { return (m.length-28)*7 + int(m.first) }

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

// Package cron reads Spring's cron expressions, Unix's and the unambiguous ones of
// Quartz, and finds the times at which they fire.
package cron

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"
)

// Off stands in place of an expression to disable a schedule, as in Spring.
// [Parse] does not accept it.
const Off = "-"

// Expression is a parsed expression. It fires at least once in 40 years.
type Expression struct {
	seconds, minutes, hours, months set
	monthDays                       monthDays
	weekDays                        weekDays
	zone                            *time.Location // nil unless the text names one
}

var macros = map[string]string{
	"@YEARLY":   "0 0 0 1 1 *",
	"@ANNUALLY": "0 0 0 1 1 *",
	"@MONTHLY":  "0 0 0 1 * *",
	"@WEEKLY":   "0 0 0 * * 0",
	"@DAILY":    "0 0 0 * * *",
	"@MIDNIGHT": "0 0 0 * * *",
	"@HOURLY":   "0 0 * * * *",
}

var (
	errMacro = errors.New("the macros are @hourly, @daily, @midnight, @weekly, @monthly, @yearly and @annually; " +
		"for an interval, use fixedRate")
	errZone      = errors.New("a time zone stands once, either in front as in CRON_TZ=Europe/Berlin, or last as in Europe/Berlin")
	errQuotes    = errors.New("quotation marks have become part of the value; use one pair of plain ones in YAML, and none in a variable")
	errEitherDay = errors.New("in five fields, one of the two day fields must start with * or ?, " +
		"because Unix cron fires when either matches and Spring when both do; " +
		"for both, put a field of seconds in front, and for either, write two schedules")
	errNever = errors.New("it never fires, because no date matches its day of month, month and day of week together")
)

// Parse reads six fields (second, minute, hour, day of month, month, day of
// week), the same without the second or with a year of *, or a macro such as @daily.
// Each may have a zone before or after it. An error says what is wrong without
// repeating the expression.
func Parse(text string) (*Expression, error) {
	fields, weekday, zone, err := split(text)
	if err != nil {
		return nil, err
	}
	e, err := parseFields(fields, weekday)
	if err == nil {
		e.zone = zone
	}
	return e, err
}

// split turns every form into six fields in upper case. The forms differ in how they
// read the last.
func split(text string) (fields []string, weekday field, zone *time.Location, err error) {
	if strings.ContainsAny(text, `"'“”‘’`) {
		return nil, weekday, nil, errQuotes
	}
	words, zone, err := cutZone(strings.Fields(text))
	if err != nil {
		return nil, weekday, nil, err
	}
	text = strings.ToUpper(strings.Join(words, " "))
	fields = strings.Fields(cmp.Or(macros[text], text))
	switch err = refuseAWS(fields); {
	case err != nil:
	case strings.Contains(text, "TZ="), zone != nil && ZoneOf(strings.Join(words, " ")) != nil:
		err = errZone
	case strings.HasPrefix(text, "@") && macros[text] == "":
		err = errMacro
	case strings.Contains(text, ", "):
		err = errors.New("write no space after a comma, because a space ends the field")
	case len(fields) == 6:
		weekday = springWeekday
	case len(fields) == 5:
		fields, weekday = strings.Fields("0 "+strings.ReplaceAll(text, "?", "*")), unixWeekday
		if fields[3][0] != '*' && fields[5][0] != '*' {
			err = errEitherDay
		}
	case len(fields) == 7:
		fields, weekday, err = fields[:6], quartzWeekday, checkQuartz(fields[5], fields[6])
	default:
		err = fmt.Errorf("it needs 6 fields (second, minute, hour, day of month, month, day of week) "+
			"or the last 5 of them, and has %d", len(fields))
	}
	return fields, weekday, zone, err
}

func parseFields(fields []string, weekday field) (*Expression, error) {
	e := &Expression{}
	parsers := [...]struct {
		field   field
		addItem func(f field, item string) error
	}{
		{second, e.seconds.addItem}, {minute, e.minutes.addItem}, {hour, e.hours.addItem},
		{dayOfMonth, e.monthDays.addItem}, {month, e.months.addItem}, {weekday, e.weekDays.addItem},
	}
	for i, parser := range parsers {
		for item := range strings.SplitSeq(fields[i], ",") {
			if err := parser.addItem(parser.field, item); err != nil {
				return nil, fmt.Errorf("in the %s, %w", parser.field.name, err)
			}
		}
	}
	if !e.matchesSomeDate() {
		return nil, errNever
	}
	return e, nil
}

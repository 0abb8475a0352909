// Package cron reads Spring's cron expressions and Unix's, and finds the times
// at which they fire.
package cron

import (
	"errors"
	"fmt"
	"strings"
)

// Off stands in place of an expression to disable a schedule, as in Spring.
// [Parse] does not accept it.
const Off = "-"

// Expression is a parsed expression. It fires at least once in 40 years.
type Expression struct {
	seconds, minutes, hours, months set
	monthDays                       monthDays
	weekDays                        weekDays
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
	errZone   = errors.New("the time zone goes in the key zone, not in the expression")
	errQuotes = errors.New("quotation marks have become part of the value; use one pair of plain ones in YAML, and none in a variable")
	errQuartz = errors.New("seven fields are Quartz's form, whose Sunday is 1, while here 1 is Monday; " +
		"remove the year, and write days of the week by name, as in MON-FRI")
	errEitherDay = errors.New("in five fields, one of the two day fields must start with *, " +
		"because Unix cron fires when either matches and Spring when both do; " +
		"for both, put a field of seconds in front, and for either, write two schedules")
	errNever = errors.New("it never fires, because no date matches its day of month, month and day of week together")
)

// Parse reads six fields (second, minute, hour, day of month, month, day of
// week), the same without the second, or a macro such as @daily. An error says
// what is wrong without repeating the expression.
func Parse(text string) (*Expression, error) {
	text = strings.ToUpper(strings.TrimSpace(text))
	if expanded, isMacro := macros[text]; isMacro {
		text = expanded
	}
	switch fields := strings.Fields(text); {
	case strings.ContainsAny(text, `"'“”‘’`):
		return nil, errQuotes
	case strings.HasPrefix(text, "@"):
		return nil, errMacro
	case strings.Contains(text, "TZ="):
		return nil, errZone
	case strings.Contains(text, ", "):
		return nil, errors.New("write no space after a comma, because a space ends the field")
	case len(fields) == 6:
		return parseFields(fields, springWeekday)
	case len(fields) == 5 && fields[2][0] != '*' && fields[4][0] != '*':
		return nil, errEitherDay
	case len(fields) == 5:
		return parseFields(append([]string{"0"}, fields...), unixWeekday)
	case len(fields) == 7:
		return nil, errQuartz
	default:
		return nil, fmt.Errorf("it needs 6 fields (second, minute, hour, day of month, month, day of week) "+
			"or the last 5 of them, and has %d", len(fields))
	}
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

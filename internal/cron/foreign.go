package cron

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Quartz and AWS number the weekdays from 1 for Sunday, so the same number is a day
// later here. This file keeps their expressions from being misread.

// dayNumber matches a weekday that is a number, but not a step or the n of #n.
var dayNumber = regexp.MustCompile(`(^|[,-])\+?(\d+)`)

// quartzShift takes a weekday from Quartz's number to ours.
const quartzShift = -1

// spellDays replaces the numbered days in a day-of-week field. It fails if one is out of
// range after the shift, as 0 is in Quartz.
func spellDays(text string, shift int, spell func(time.Weekday) string) (spelled string, ok bool) {
	ok = true
	return dayNumber.ReplaceAllStringFunc(text, func(match string) string {
		parts := dayNumber.FindStringSubmatch(match)
		n, err := strconv.Atoi(parts[2])
		if err != nil || n > 7 || n+shift < 0 {
			ok = false
			return match
		}
		return parts[1] + spell(time.Weekday((n+shift)%7))
	}), ok
}

func dayName(day time.Weekday) string { return unixWeekday.names[day] }

// checkQuartz refuses seven fields unless they mean the same without the year, and
// whichever way the weekdays are numbered.
func checkQuartz(weekday, year string) error {
	if year != "*" {
		return fmt.Errorf("seven fields are Quartz's form, which ends in the year, and here that can only be *, not %.20q; "+
			"for a single date, use executor.At", year)
	}
	if !dayNumber.MatchString(weekday) {
		return nil
	}
	named, ok := spellDays(weekday, quartzShift, dayName)
	if !ok {
		named = "MON-FRI"
	}
	return fmt.Errorf("seven fields are Quartz's form, whose Sunday is 1, while here 1 is Monday; "+
		"write days of the week by name, as in %.40s", named)
}

var (
	awsCall = regexp.MustCompile(`^(CRON|RATE) ?\((.*)\)$`)
	awsRate = regexp.MustCompile(`^(\d{1,9}) ([MHD])(?:INUTE|OUR|AY)S?$`)
	awsYear = regexp.MustCompile(`^(\*$|\d{4})`)
)

// refuseAWS returns an error that gives our spelling if the fields are in one of AWS's
// forms. Bare, they show by a ? in one of its day fields, which are our hour and month.
func refuseAWS(fields []string) error {
	call := awsCall.FindStringSubmatch(strings.Join(fields, " "))
	switch {
	case call != nil && call[1] == "RATE":
		period := "5m"
		if rate := awsRate.FindStringSubmatch(call[2]); rate != nil {
			period = rate[1] + strings.ToLower(rate[2])
		}
		return fmt.Errorf("this is AWS's form of an interval; in place of cron, write fixedRate: %s", period)
	case call != nil:
		fields = strings.Fields(call[2])
	case len(fields) != 6 || fields[2] != "?" && fields[4] != "?" || !awsYear.MatchString(fields[5]):
		return nil
	}
	const form = "this is AWS's form, with a year and no seconds"
	if len(fields) == 6 {
		weekday, ok := spellDays(fields[4], quartzShift, dayName)
		ours := slices.Concat([]string{"0"}, fields[:4], []string{weekday})
		if strings.Contains(weekday, "/") {
			ours = append(ours, "*") // only Quartz's form counts a step from Sunday, as AWS does
		}
		if _, err := parseFields(ours, quartzWeekday); ok && err == nil {
			note := ""
			if fields[5] != "*" {
				note = ", which fires in every year"
			}
			return fmt.Errorf("%s; write %.200q%s, with zone: UTC unless it had another zone there", form, strings.Join(ours, " "), note)
		}
	}
	return errors.New(form + "; write the second, minute, hour, day of month, month and day of week, with weekdays by name")
}

// ordinal matches what follows the day in 5L and 5#2.
var ordinal = regexp.MustCompile(`L|#\d+`)

// quartzSurprise returns a warning if the day fields have numbered weekdays beside a sign
// of Quartz: an L or a # among them, or a ? for the day of month. Otherwise it returns "".
func quartzSurprise(monthDay, weekday string) string {
	there, isQuartz := spellDays(weekday, quartzShift, dayName)
	days := ordinal.ReplaceAllString(weekday, "")
	if !isQuartz || there == weekday || weekday == "1-7" || days == weekday && monthDay != "?" {
		return ""
	}
	here, _ := spellDays(weekday, 0, dayName)
	daysHere, _ := spellDays(days, 0, time.Weekday.String)
	daysThere, _ := spellDays(days, quartzShift, time.Weekday.String)
	return fmt.Sprintf("cron's day of week %s means %s here and in Spring, but %s in Quartz; write %s, or %s if it comes from Quartz",
		weekday, daysHere, daysThere, here, there)
}

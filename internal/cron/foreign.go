package cron

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Quartz and AWS number the weekdays from 1 for Sunday, so the same number is a day
// later here. This file keeps their expressions from being misread.

// dayNumber matches a weekday that is a number, but not a step or the n of #n.
var dayNumber = regexp.MustCompile(`(^|[,-])\+?(\d+)`)

// readDays reads a day-of-week field.
func readDays(f field, text string) (d weekDays, ok bool) {
	for item := range strings.SplitSeq(text, ",") {
		if d.addItem(f, item) != nil {
			return d, false
		}
	}
	return d, true
}

// readQuartzDays reads it as Quartz does, which has no day 0.
func readQuartzDays(text string) (d weekDays, ok bool) {
	f := quartzWeekday
	f.wraps = true
	return readDays(f, dayNumber.ReplaceAllStringFunc(text, func(match string) string {
		parts := dayNumber.FindStringSubmatch(match)
		if n, err := strconv.Atoi(parts[2]); err == nil && 1 <= n && n <= 7 {
			return parts[1] + f.names[n-1]
		}
		return parts[1] + "!"
	}))
}

// week numbers the days from 1 for Monday to 7 for Sunday.
func (s set) week() (days set) {
	for n := range s.below(14) {
		days.add((n+6)%7 + 1)
	}
	return days
}

// String spells the days by name and without steps, which means the same in every form.
func (d *weekDays) String() string {
	var items []string
	every := d.every.week()
	for first := range (every &^ (every << 1)).below(8) {
		items = append(items, springWeekday.spellRange(first, (^every).next(first, 8)-1))
	}
	for i, days := range append(d.nth[:], d.last) {
		for day := range (days.week() &^ every).below(8) {
			items = append(items, springWeekday.spell(day)+[]string{"#1", "#2", "#3", "#4", "#5", "L"}[i])
		}
	}
	return strings.Join(items, ",")
}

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
	named := "MON-FRI"
	if days, ok := readQuartzDays(weekday); ok {
		named = days.String()
	}
	return fmt.Errorf("seven fields are Quartz's form, whose Sunday is 1, while here 1 is Monday; "+
		"write days of the week by name, as in %s", named)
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
		ours := slices.Concat([]string{"0"}, fields[:5])
		days, ok := readQuartzDays(fields[4])
		if fields[4] != "?" && fields[4] != "*" {
			ours[5] = days.String()
		}
		if _, err := parseFields(ours, springWeekday); ok && err == nil {
			note := ""
			if fields[5] != "*" {
				note = ", which fires in every year"
			}
			return fmt.Errorf("%s; write %.200q%s, with zone: UTC unless it had another zone there", form, strings.Join(ours, " "), note)
		}
	}
	return errors.New(form + "; write the second, minute, hour, day of month, month and day of week, with weekdays by name")
}

// inWords turns the spelling of days into their full names.
var inWords = strings.NewReplacer("MON", "Monday", "TUE", "Tuesday", "WED", "Wednesday", "THU", "Thursday",
	"FRI", "Friday", "SAT", "Saturday", "SUN", "Sunday", "L", "", "#1", "", "#2", "", "#3", "", "#4", "", "#5", "")

// quartzSurprise returns a warning if the day fields have numbered weekdays beside a sign
// of Quartz: an L or a # among them, or a ? for the day of month. Otherwise it returns "".
func quartzSurprise(f field, monthDay, weekday string) string {
	here, _ := readDays(f, weekday)
	there, isQuartz := readQuartzDays(weekday)
	if !isQuartz || !dayNumber.MatchString(weekday) || here.String() == there.String() ||
		!strings.ContainsAny(weekday, "L#") && monthDay != "?" {
		return ""
	}
	return fmt.Sprintf("cron's day of week %s means %s here and in Spring, but %s in Quartz; write %v, or %v if it comes from Quartz",
		weekday, inWords.Replace(here.String()), inWords.Replace(there.String()), &here, &there)
}

// everyDay matches a day field that Kubernetes takes for no restriction. To Vixie cron, and
// here, that is any field that starts with *.
var everyDay = regexp.MustCompile(`(^|,)\*(/1)?(,|$)`)

// kubernetesSurprise returns a warning if five fields restrict both days. Otherwise it returns "".
func kubernetesSurprise(f field, fields []string) string {
	if !f.unix || everyDay.MatchString(fields[3]) || everyDay.MatchString(fields[5]) {
		return ""
	}
	days, _ := readDays(f, fields[5])
	return fmt.Sprintf("cron fires when both day fields match, here and in Vixie cron, but when either does in Kubernetes; "+
		`for both, write its fields as "%s %v", and for either, write two schedules`, strings.Join(fields[:5], " "), &days)
}

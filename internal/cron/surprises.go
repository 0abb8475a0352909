package cron

import (
	"fmt"
	"strconv"
	"strings"
)

// Surprises returns a message for each part of a valid expression that is
// unlikely to do what was meant.
func Surprises(text string) (messages []string) {
	fields, weekday, _, err := split(text)
	if err != nil {
		return nil
	}
	for _, message := range []string{quartzSurprise(weekday, fields[3], fields[5]), kubernetesSurprise(weekday, fields)} {
		if message != "" {
			messages = append(messages, message)
		}
	}
	if fields[0] == "*" && fields[1] != "*" {
		messages = append(messages, "cron fires every second of the minutes that it matches, because its first field is the second; "+
			"write 0 there for once a minute, or 0-59 if this is meant")
	}
	for i, f := range []field{second, minute, hour, dayOfMonth, month} {
		_, stepText, _ := strings.Cut(fields[i], "/")
		if step, err := strconv.Atoi(stepText); err == nil && step > f.most-f.least+1 {
			unit := strings.TrimSuffix(f.name, " of month")
			messages = append(messages, fmt.Sprintf(
				"cron does not fire every %d %ss, because a step starts again after %d; use fixedRate", step, unit, f.most))
		}
	}
	return messages
}

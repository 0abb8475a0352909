package poolkey

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/poolhouse/poolhouse/executor"
)

var (
	rate = kind[executor.Rate]{
		parse: parseRate, format: formatRate,
		check: func(r executor.Rate) error {
			if r.Tasks > 0 && r.Per > 0 || r.Tasks == 0 && r.Per == 0 {
				return nil
			}
			return errors.New("the tasks and the time must both be above 0")
		},
		want: "a number of tasks per time, such as 20/s, 100/m or 5/10s, or none",
	}
)

func rateOf(p *Pool) executor.Rate { return p.RateLimit }

// setRate keeps the burst, which has a key of its own.
func setRate(p *Pool, r executor.Rate) { p.RateLimit.Tasks, p.RateLimit.Per = r.Tasks, r.Per }

const day = 24 * time.Hour

// rateUnits are the words that may follow the slash without a number.
var rateUnits = map[string]time.Duration{
	"ms": time.Millisecond,
	"s":  time.Second, "sec": time.Second, "second": time.Second,
	"m": time.Minute, "min": time.Minute, "minute": time.Minute,
	"h": time.Hour, "hr": time.Hour, "hour": time.Hour,
	"d": day, "day": day,
}

func parseRate(text string) (executor.Rate, error) {
	if isNone(text) {
		return executor.Rate{}, nil
	}
	count, per, hasSlash := strings.Cut(text, "/")
	tasks, err := ParseWhole(count)
	switch {
	case errors.Is(err, errFraction):
		return executor.Rate{}, errors.New("for a fraction, lengthen the time, as in 1/2s for 0.5/s")
	case err != nil:
		return executor.Rate{}, err
	case tasks == 0:
		return executor.Rate{}, errors.New("to start no tasks, set paused: true")
	case !hasSlash:
		return executor.Rate{}, errors.New("the time is missing")
	}
	length, isUnit := rateUnits[strings.ToLower(strings.TrimSpace(per))]
	if !isUnit {
		length, err = ParseDuration(per)
	}
	return executor.Rate{Tasks: tasks, Per: length}, err
}

func formatRate(r executor.Rate) string {
	if r.Tasks == 0 && r.Per == 0 {
		return none
	}
	for _, unit := range []string{"s", "m", "h", "d"} {
		if r.Per == rateUnits[unit] {
			return fmt.Sprintf("%d/%s", r.Tasks, unit)
		}
	}
	return fmt.Sprintf("%d/%s", r.Tasks, FormatDuration(r.Per))
}

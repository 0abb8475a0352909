package poolkey

import (
	"cmp"
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Retry is the key of a pool that holds more keys. With a plain value it is short for [Attempts].
const Retry = "retry"

// The keys under retry. Their other names are those of Spring's @Retryable and @Backoff.
var (
	Attempts   = define("retry.attempts", func(p *Pool) *int { return &p.Retry.Attempts }, attempts, Retry, "retry.maxAttempts")
	Backoff    = define("retry.backoff", func(p *Pool) *time.Duration { return &p.Retry.Backoff }, duration, "retry.delay")
	Multiplier = define("retry.multiplier", func(p *Pool) *float64 { return &p.Retry.Multiplier }, multiplier)
	MaxBackoff = define("retry.maxBackoff", func(p *Pool) *time.Duration { return &p.Retry.MaxBackoff }, timeout, "retry.maxDelay")
	Jitter     = define("retry.jitter", func(p *Pool) *float64 { return &p.Retry.Jitter }, jitter)
)

var (
	attempts = kind[int]{
		parse: parseAttempts, format: formatAtLeastOne,
		rule: "gte=0",
		want: "the number of attempts, the first included: a whole number, 1 (no retry) or more",
	}
	multiplier = kind[float64]{
		parse: parseDecimal, format: formatDecimal,
		check: func(factor float64) error {
			if factor == 0 || factor >= 1 && !math.IsInf(factor, 1) {
				return nil
			}
			return errNoHint
		},
		want: "a number, 1 (equal waits) or more, such as 2 or 1.5",
	}
	jitter = kind[float64]{
		parse: parseDecimal, format: formatDecimal,
		rule: "gte=0,lte=1",
		want: "a fraction from 0 to 1, such as 0.2 for 20%",
	}
)

func parseAttempts(text string) (int, error) {
	if isNone(text) {
		return 1, nil
	}
	return parsePositive(text)
}

// formatAtLeastOne is for the counts where Go's 0 means 1.
func formatAtLeastOne(n int) string { return strconv.Itoa(cmp.Or(n, 1)) }

var (
	decimal      = regexp.MustCompile(`^[-+]?(\d+(_+\d+)*\.?\d*|\.\d+)$`)
	decimalComma = regexp.MustCompile(`^\d+,\d+$`)
)

func parseDecimal(text string) (float64, error) {
	switch text = strings.TrimSpace(text); {
	case decimalComma.MatchString(text):
		return 0, errors.New("write a decimal point, not a comma")
	case !decimal.MatchString(text):
		return 0, errNoHint
	}
	n, err := strconv.ParseFloat(strings.ReplaceAll(text, "_", ""), 64)
	if err != nil {
		return 0, errTooLarge
	}
	return n, nil
}

func formatDecimal(n float64) string { return strconv.FormatFloat(n, 'f', -1, 64) }

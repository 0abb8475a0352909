package poolkey

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"runtime"
	"strconv"
	"strings"

	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/yaml/spelling"
)

// Unbounded is how YAML spells [executor.Unbounded].
const Unbounded = "unbounded"

// ManyWorkers is the most workers that may be prestarted. A larger max can only mean "no limit".
const ManyWorkers = 1_000_000

var (
	coreCount = kind[int]{
		parse: parseWorkers, format: formatCount,
		rule: fmt.Sprintf("gte=0,ne=%d", executor.Unbounded),
		want: "a whole number, 0 or more, or a formula such as cpu+1",
	}
	maxCount = kind[int]{
		parse: parseWorkers, format: formatCount,
		rule: "gte=1",
		want: "a whole number, 1 or more, a formula such as 2*cpu+1, or unbounded",
	}
	capacity = kind[int]{
		parse: parseCount, format: formatCount,
		rule: "gte=0",
		want: "a whole number, 0 (direct hand-off) or more, or unbounded",
	}
	// atLeastOne is for a field in which 0 means 1.
	atLeastOne  = kind[int]{parse: parsePositive, format: formatAtLeastOne, rule: "gte=0", want: "a whole number, 1 or more"}
	perKeyCount = kind[int]{
		parse: parsePerKey, format: formatPerKey,
		rule: "gte=0",
		want: "a whole number, 1 or more, or none",
	}
)

var (
	wholeNumber = regexp.MustCompile(`^[-+]?\d+(_+\d+)*$`)
	fraction    = regexp.MustCompile(`^[-+]?[\d_]*\.\d+$`)
	grouped     = regexp.MustCompile(`^[1-9]\d{0,2}([,.' \x{a0}\x{202f}]\d{3})+$`)
	cpuFormula  = regexp.MustCompile(`(?i)^(?:(\d+) *\* *)?cpus?(?: *\* *(\d+))?(?: */ *(\d+))?(?: *([-+]) *(\d+))?$`)

	errFraction = errors.New("a fraction is not allowed")
	errTooLarge = errors.New("it is too large")
)

// ParseWhole reads a decimal number that may have '_' between its digits.
func ParseWhole(text string) (int, error) {
	switch text = strings.TrimSpace(text); {
	case grouped.MatchString(text):
		return 0, errors.New("it is a fraction or has grouped digits: group them with _, as in 1_000")
	case fraction.MatchString(text):
		return 0, errFraction
	case !wholeNumber.MatchString(text):
		return 0, errNoHint
	}
	n, err := strconv.Atoi(strings.ReplaceAll(text, "_", ""))
	if err != nil {
		return 0, errTooLarge
	}
	return n, nil
}

func parseCount(text string) (int, error) {
	text = strings.TrimSpace(text)
	if strings.EqualFold(text, Unbounded) {
		return executor.Unbounded, nil
	}
	if suggestion := spelling.Suggest(text, []string{Unbounded}); suggestion != "" {
		return 0, errors.New(suggestion)
	}
	return ParseWhole(text)
}

// parseWorkers reads a count or a formula of the CPU count.
func parseWorkers(text string) (int, error) {
	formula := cpuFormula.FindStringSubmatch(strings.TrimSpace(text))
	if formula == nil {
		return parseCount(text)
	}
	// The pattern admits only digits, and floats cannot wrap around.
	term := func(digits, absent string) float64 {
		n, _ := strconv.ParseFloat(cmp.Or(digits, absent), 64)
		return n
	}
	factor := term(formula[1], "1") * term(formula[2], "1")
	divisor, offset := term(formula[3], "1"), term(formula[4]+formula[5], "0")
	if factor == 0 || divisor == 0 {
		return 0, errors.New("cpu cannot be multiplied or divided by 0")
	}
	workers := math.Floor(float64(runtime.GOMAXPROCS(0))*factor/divisor) + offset
	if math.IsNaN(workers) || workers > math.MaxInt32 {
		return 0, errTooLarge
	}
	// A file with cpu/2 or cpu-1 must still work in a one-CPU container.
	return int(max(workers, 1)), nil
}

// parsePositive refuses 0, which in Go stands for a key that is not set.
func parsePositive(text string) (int, error) {
	n, err := ParseWhole(text)
	if err == nil && n == 0 {
		return 0, errNoHint
	}
	return n, err
}

func parsePerKey(text string) (int, error) {
	if isNone(text) || strings.EqualFold(strings.TrimSpace(text), Unbounded) {
		return 0, nil
	}
	return parsePositive(text)
}

func formatPerKey(n int) string {
	if n == 0 {
		return none
	}
	return strconv.Itoa(n)
}

func formatCount(n int) string {
	if n == executor.Unbounded {
		return Unbounded
	}
	return strconv.Itoa(n)
}

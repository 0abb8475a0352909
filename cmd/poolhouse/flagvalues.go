package main

import (
	"errors"
	"math/big"
	"regexp"
	"strings"
	"time"

	"github.com/poolhouse/poolhouse/internal/yaml/poolkey"
	"github.com/poolhouse/poolhouse/internal/yaml/spelling"
)

// into adapts a parser to [flag.FlagSet.Func].
func into[T any](target *T, parse func(string) (T, error)) func(string) error {
	return func(text string) (err error) {
		*target, err = parse(text)
		return err
	}
}

// decimalNumber keeps out the other bases and the exponents that big.Rat reads.
var decimalNumber = regexp.MustCompile(`^(\d+(_\d+)*(\.\d+)?|\.\d+)$`)

func parseAmount(text string) (*big.Rat, error) {
	if decimalNumber.MatchString(text) {
		if amount, ok := new(big.Rat).SetString(strings.ReplaceAll(text, "_", "")); ok && amount.Sign() > 0 {
			return amount, nil
		}
	}
	return nil, errors.New("want a number above 0, such as 200 or 0.5")
}

func parseShare(text string) (*big.Rat, error) {
	number, isPercentage := strings.CutSuffix(text, "%")
	share, err := parseAmount(number)
	if err == nil && isPercentage {
		share.Quo(share, big.NewRat(100, 1))
	}
	if err != nil || share.Cmp(big.NewRat(1, 1)) > 0 {
		return nil, errors.New("want a share above 0 and up to 1, such as 0.8 or 80%")
	}
	return share, nil
}

func parseWait(text string) (time.Duration, error) {
	const want = "want a duration such as 250ms or 2s"
	d, err := poolkey.ParseDuration(text)
	switch {
	case err != nil:
		return 0, errors.New(spelling.WithHint(want, err.Error()))
	case d < 0:
		return 0, errors.New(want + ", not a negative one")
	}
	return d, nil
}

func parseTime(text string) (time.Duration, error) {
	d, err := parseWait(text)
	if err == nil && d == 0 {
		return 0, errors.New("want a duration above 0")
	}
	return d, err
}

package poolkey

import (
	"cmp"
	"strconv"
	"time"

	"github.com/poolhouse/poolhouse/executor"
)

// Breaker is the key of a pool that holds more keys. With a plain value it is short for [BreakerEnabled].
const Breaker = "breaker"

// defaultBreaker is what "breaker: on" means.
var defaultBreaker = executor.Breaker{FailureRate: 0.5, Minimum: 20, Wait: 5 * time.Second, MaxWait: time.Minute}

// The keys under breaker.
var (
	BreakerEnabled = defineWith("breaker.enabled", hasBreaker, setBreaker, onOrOff, Breaker)
	FailureRate    = defineOfBreaker("breaker.failureRate", func(b *executor.Breaker) *float64 { return &b.FailureRate }, share)
	Minimum        = defineOfBreaker("breaker.minimum", func(b *executor.Breaker) *int { return &b.Minimum }, minimum)
	Wait           = defineOfBreaker("breaker.wait", func(b *executor.Breaker) *time.Duration { return &b.Wait }, pause)
	MaxWait        = defineOfBreaker("breaker.maxWait", func(b *executor.Breaker) *time.Duration { return &b.MaxWait }, pause)
)

var (
	onOrOff = kind[bool]{parse: parseOnOrOff, format: boolean.format, want: "on or off"}
	share   = kind[float64]{parse: parseDecimal, format: formatDecimal, rule: "gt=0,lte=1", want: "a fraction above 0 and up to 1, such as 0.5 for half"}
	minimum = kind[int]{parse: atLeastOne.parse, format: strconv.Itoa, rule: "gte=1", want: atLeastOne.want}
	pause   = kind[time.Duration]{parse: parsePeriod, format: FormatDuration, rule: "gt=0", want: period.want}
)

func parseOnOrOff(text string) (bool, error) {
	if isNone(text) {
		return false, nil
	}
	return ParseBool(text)
}

func hasBreaker(p *Pool) bool { return p.Breaker != executor.Breaker{} }

func setBreaker(p *Pool, on bool) {
	if p.Breaker = cmp.Or(p.Breaker, defaultBreaker); !on {
		p.Breaker = executor.Breaker{}
	}
}

// defineOfBreaker declares a key that has its default, and keeps it, while the breaker is off.
func defineOfBreaker[T any](name string, field func(*executor.Breaker) *T, k kind[T]) *Key {
	key := defineWith(name, func(p *Pool) T { return *field(new(cmp.Or(p.Breaker, defaultBreaker))) }, func(p *Pool, value T) {
		if hasBreaker(p) {
			*field(&p.Breaker) = value
		}
	}, k)
	key.newTarget = func() Target { return &Pool{Settings: executor.Settings{Breaker: defaultBreaker}} }
	return key
}

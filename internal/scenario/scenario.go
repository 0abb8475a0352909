// Package scenario has the simulated dependencies on which the adaptive limit is tested and
// compared with others, and what it must reach on each.
package scenario

import (
	"cmp"
	"fmt"
	"time"
)

// Excess is what a dependency does with a call when all its slots are taken.
type Excess int

// The call waits its turn, takes longer by the square of the overload, or is asked to back off.
const (
	Queued Excess = iota
	Slowed
	Refused
)

// Scenario is a dependency that an endless backlog of tasks calls.
type Scenario struct {
	Name  string
	Slots int
	// RunTime is the mean time of a call that need not wait. Spread is its standard deviation, as a
	// share of that. With Mixed, nine calls in ten take a fifth of RunTime, and the tenth takes the rest.
	RunTime time.Duration
	Spread  float64
	Mixed   bool
	Excess  Excess
	// Errors and TimeOuts are the shares of calls that end so, whatever the load.
	Errors, TimeOuts float64
	// Replicas is how many pools share the dependency; 0 means 1.
	Replicas int

	// The change comes a third into the scenario. These multiply Slots and RunTime then, unless they are 0.
	SlotsBy, RunTimeBy float64
	// Quiet keeps the backlog away until the change, and FromMax holds the limit at its maximum until then.
	Quiet, FromMax bool

	Pass Result
}

// Result is how a limit did in the second half of a scenario.
type Result struct {
	// Throughput is a share of the capacity, and Latency a multiple of the time without waiting.
	Throughput, Latency float64
	// Refused is a share of the calls.
	Refused float64
}

// Meets reports whether r is at least as good as the target in each figure.
func (r Result) Meets(target Result) bool {
	return r.Throughput >= target.Throughput && r.Latency <= target.Latency && r.Refused <= target.Refused
}

func (r Result) String() string {
	text := fmt.Sprintf("%.0f%%, %.2f", 100*r.Throughput, r.Latency)
	if r.Refused > 0 {
		text += fmt.Sprintf(", %.1f%% refused", 100*r.Refused)
	}
	return text
}

// Length is how long the scenario runs.
func (s Scenario) Length() time.Duration { return 6000 * s.RunTime }

// Change is how long after the start the change comes.
func (s Scenario) Change() time.Duration { return s.Length() / 3 }

// Max is the most workers that each pool may have.
func (s Scenario) Max() int { return max(200, 5*s.Slots) }

// All returns the scenarios for a dependency of that size. Some have a size of their own.
func All(slots int, runTime time.Duration, spread float64) []Scenario {
	all := []Scenario{
		{Name: "steady"},
		{Name: "starting at max", FromMax: true},
		{Name: "after a quiet time", Quiet: true},
		{Name: "10% errors", Errors: 0.1},
		{Name: "2% stray time-outs", TimeOuts: 0.02},
		{Name: "slots triple", SlotsBy: 3},
		{Name: "slots fall to a quarter", Slots: max(slots, 40), SlotsBy: 0.25, Pass: Result{0.95, 1.4, 0}},
		{Name: "run time triples", RunTimeBy: 3},
		{Name: "run time falls to a third", RunTimeBy: 1.0 / 3},
		{Name: "a tenth of calls take 40 times as long", Mixed: true, Pass: Result{0.8, 1.3, 0}},
		{Name: "4 slots", Slots: 4},
		{Name: "2 s calls, 20 slots", Slots: 20, RunTime: 2 * time.Second},
		{Name: "overload slows every call", Excess: Slowed, Pass: Result{0.85, 1.3, 0}},
		{Name: "the excess is refused", Excess: Refused, Pass: Result{0.85, 1.3, 0.02}},
		{Name: "4 replicas", Slots: max(slots, 40), Replicas: 4, Pass: Result{0.95, 1.4, 0}},
		{Name: "8 replicas, 80 slots", Slots: 80, Replicas: 8, Pass: Result{0.95, 1.4, 0}},
	}
	for i := range all {
		s := &all[i]
		s.Slots, s.RunTime, s.Spread = cmp.Or(s.Slots, slots), cmp.Or(s.RunTime, runTime), spread
		s.Replicas, s.Pass = max(s.Replicas, 1), cmp.Or(s.Pass, Result{0.95, 1.3, 0})
		if s.Slots <= 4 { // one worker is a quarter of that
			s.Pass.Throughput, s.Pass.Latency = s.Pass.Throughput-0.05, 1.5
		}
	}
	return all
}

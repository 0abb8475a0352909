package scenario

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"time"
)

// Answer is how a call ends.
type Answer int

// The answers.
const (
	OK Answer = iota
	Error
	TimeOut
	BackOff
)

// Dependency plays a scenario. It works out each answer when the call is made, so it needs no
// goroutine and no clock. It is not safe for concurrent use.
type Dependency struct {
	Scenario
	random *rand.Rand
	ends   []time.Duration // of the calls that it has, earliest first

	// These add up the calls that began in the second half.
	calls, refused int
	work, took     time.Duration
}

// Play returns the scenario's dependency, with the random numbers of that seed.
func (s Scenario) Play(seed uint64) *Dependency {
	return &Dependency{Scenario: s, random: rand.New(rand.NewPCG(seed, 0))}
}

// SlotsAt returns how many calls it can work on, that long after the start.
func (s Scenario) SlotsAt(now time.Duration) int {
	if now < s.Change() {
		return s.Slots
	}
	return int(float64(s.Slots) * cmp.Or(s.SlotsBy, 1))
}

// Call says how a call that is made that long after the start ends, and how much later.
func (d *Dependency) Call(now time.Duration) (Answer, time.Duration) {
	ended, _ := slices.BinarySearch(d.ends, now+1)
	d.ends = d.ends[ended:]
	slots, scored := d.SlotsAt(now), now >= d.Length()/2 && now < d.Length()
	full := len(d.ends) >= slots
	if scored {
		d.calls++
	}
	switch {
	case full && d.Excess == Refused:
		if scored {
			d.refused++
		}
		return BackOff, d.RunTime / 20
	case d.random.Float64() < d.TimeOuts:
		return TimeOut, 10 * d.RunTime
	}

	work := d.draw(now)
	took := work
	if full && d.Excess == Slowed {
		took = scale(work, math.Pow(float64(len(d.ends)+1)/float64(slots), 2))
	} else if full {
		took += d.ends[len(d.ends)-slots] - now
	}
	at, _ := slices.BinarySearch(d.ends, now+took)
	d.ends = slices.Insert(d.ends, at, now+took)
	if scored {
		d.work, d.took = d.work+work, d.took+took
	}
	if d.random.Float64() < d.Errors {
		return Error, took
	}
	return OK, took
}

// draw returns a lognormal time.
func (d *Dependency) draw(now time.Duration) time.Duration {
	variance := math.Log(1 + d.Spread*d.Spread)
	factor := math.Exp(math.Sqrt(variance)*d.random.NormFloat64() - variance/2)
	if now >= d.Change() {
		factor *= cmp.Or(d.RunTimeBy, 1)
	}
	if d.Mixed && d.random.IntN(10) == 0 {
		factor *= 8.2
	} else if d.Mixed {
		factor *= 0.2
	}
	return scale(d.RunTime, factor)
}

func scale(d time.Duration, factor float64) time.Duration { return time.Duration(float64(d) * factor) }

// Result scores the calls so far.
func (d *Dependency) Result() Result {
	capacity := float64(d.SlotsAt(d.Length())) * float64(d.Length()/2)
	return Result{float64(d.work) / capacity, float64(d.took) / float64(d.work), float64(d.refused) / float64(d.calls)}
}

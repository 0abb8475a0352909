// Package sizing works out a pool's size from its load or its kind of work.
// It counts in exact fractions, because in floating point 100 × 0.07 is a little
// above 7 and would be rounded up to 8.
package sizing

import (
	"fmt"
	"math"
	"math/big"
	"time"
)

// Line is a key's value, and the arithmetic that led to it.
type Line struct{ Key, Value, Working string }

// Load is the traffic that a pool must carry. Rates are tasks per second.
// Wait may be 0; everything else must be above 0.
type Load struct {
	Usual, Peak *big.Rat
	Time, Wait  time.Duration
}

// Size returns enough core workers for the usual rate, a queue that they clear
// within the tolerable wait, and enough workers in all for the peak. The queue
// does not count towards the peak, as it is full by the time the pool grows.
func (l Load) Size() ([]Line, error) {
	perTask, wait := seconds(l.Time), seconds(l.Wait)

	busy := product(l.Usual, perTask)
	core := roundUp(busy)
	cleared := product(new(big.Rat).Quo(core, perTask), wait)
	queue := roundDown(cleared)
	busyAtPeak := product(l.Peak, perTask)
	most := roundUp(busyAtPeak)
	mostWorking := rounded(busyAtPeak, most)
	if most.Cmp(core) < 0 {
		most, mostWorking = core, decimal(busyAtPeak)+", raised to core"
	}
	return []Line{
		{"core", decimal(core), fmt.Sprintf("usual × time = %s/s × %ss = %s", decimal(l.Usual), decimal(perTask), rounded(busy, core))},
		{"queueCapacity", decimal(queue), fmt.Sprintf("core ÷ time × wait = %s ÷ %ss × %ss = %s", decimal(core), decimal(perTask), decimal(wait), rounded(cleared, queue))},
		{"max", decimal(most), fmt.Sprintf("peak × time = %s/s × %ss = %s", decimal(l.Peak), decimal(perTask), mostWorking)},
	}, checkRange(most, queue)
}

// Workers returns how many workers a measured rate of tasks per second keeps busy,
// as [Load.Size] works it out. The rate counts to six decimal places.
func Workers(rate float64, perTask time.Duration) int {
	const million = 1_000_000
	workers, _ := roundUp(product(big.NewRat(int64(math.Round(rate*million)), million), seconds(perTask))).Float64()
	return int(min(workers, math.MaxInt32-1))
}

// CPUBound returns a fixed pool with a worker for each CPU, and one more that
// keeps the CPUs busy when another worker pauses.
func CPUBound(cpus *big.Rat) ([]Line, error) {
	exact := new(big.Rat).Add(cpus, big.NewRat(1, 1))
	return fixed(exact, fmt.Sprintf("CPUs + 1 = %s + 1", decimal(cpus)))
}

// IOBound returns a fixed pool that keeps a share of the CPUs busy with tasks
// that each wait and work for the given times. Only waiting may be 0.
func IOBound(cpus, utilisation *big.Rat, waiting, working time.Duration) ([]Line, error) {
	tasksPerCPU := new(big.Rat).Add(big.NewRat(1, 1), big.NewRat(int64(waiting), int64(working)))
	return fixed(product(product(cpus, utilisation), tasksPerCPU),
		fmt.Sprintf("CPUs × utilisation × (1 + waiting ÷ working) = %s × %s × (1 + %v ÷ %v)", decimal(cpus), decimal(utilisation), waiting, working))
}

func fixed(exact *big.Rat, working string) ([]Line, error) {
	workers := roundUp(exact)
	return []Line{
		{"core", decimal(workers), working + " = " + rounded(exact, workers)},
		{"max", decimal(workers), "the same as core: more workers would only compete for the CPUs"},
	}, checkRange(workers)
}

func checkRange(counts ...*big.Rat) error {
	for _, count := range counts {
		if count.Cmp(big.NewRat(math.MaxInt32, 1)) >= 0 {
			return fmt.Errorf("that needs %s workers or queue slots, more than a process can hold; check the units", decimal(count))
		}
	}
	return nil
}

func seconds(d time.Duration) *big.Rat { return big.NewRat(int64(d), int64(time.Second)) }

func product(a, b *big.Rat) *big.Rat { return new(big.Rat).Mul(a, b) }

func roundDown(r *big.Rat) *big.Rat { return new(big.Rat).SetInt(new(big.Int).Div(r.Num(), r.Denom())) }

func roundUp(r *big.Rat) *big.Rat {
	negated := roundDown(new(big.Rat).Neg(r))
	return negated.Neg(negated)
}

// rounded shows a result, and which way it went if it was not whole.
func rounded(exact, whole *big.Rat) string {
	switch whole.Cmp(exact) {
	case 1:
		return decimal(exact) + ", rounded up"
	case -1:
		return decimal(exact) + ", rounded down"
	}
	return decimal(exact)
}

// decimal shows a number exactly, or to two places if its digits never end.
func decimal(r *big.Rat) string {
	if places, exact := r.FloatPrec(); exact {
		return r.FloatString(places)
	}
	return r.FloatString(2)
}

package main

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"
)

type options struct {
	rounds int
	only   *regexp.Regexp
}

func sectionsNamed(list string) (plan []func(options), err error) {
	sections := map[string]func(options){"async": compareAsync, "memory": measureMemory, "scaling": measureScaling}
	for _, w := range workloads {
		sections[w.letter] = w.compare
	}
	for name := range strings.SplitSeq(list, ",") {
		if sections[name] == nil {
			return nil, fmt.Errorf("-run: there is no section %q", name)
		}
		plan = append(plan, sections[name])
	}
	return plan, nil
}

// cost is per task.
type cost struct{ nanoseconds, allocations float64 }

// timed returns the cost of run, which must return only when its tasks have ended.
func timed(tasks int, run func()) cost {
	var before, after runtime.MemStats
	runtime.GC() // so that nobody pays for the last contender's garbage
	runtime.ReadMemStats(&before)
	start := time.Now()
	run()
	elapsed := time.Since(start)
	runtime.ReadMemStats(&after)
	return cost{float64(elapsed) / float64(tasks), float64(after.Mallocs-before.Mallocs) / float64(tasks)}
}

// medians runs the trials in a new order each round, so that a machine's slow
// spells hit all alike. A first round warms up and is not counted.
func (o options) medians(trials []func() cost) []cost {
	random := rand.New(rand.NewPCG(1, 1))
	nanoseconds, allocations := make([][]float64, len(trials)), make([][]float64, len(trials))
	for round := range o.rounds + 1 {
		for _, i := range random.Perm(len(trials)) {
			if c := trials[i](); round > 0 {
				nanoseconds[i], allocations[i] = append(nanoseconds[i], c.nanoseconds), append(allocations[i], c.allocations)
			}
		}
	}
	costs := make([]cost, len(trials))
	for i := range costs {
		costs[i] = cost{median(nanoseconds[i]), median(allocations[i])}
	}
	return costs
}

func median(values []float64) float64 {
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

func printHeader(title string, columns ...string) {
	fmt.Printf("\n%s\n\n| %s |\n|---%s|\n", title, strings.Join(columns, " | "), strings.Repeat("|---:", len(columns)-1))
}

package main

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"
)

type options struct {
	rounds int
	only   *regexp.Regexp
}

func sectionsNamed(list string) (plan []func(options), err error) {
	sections := map[string]func(options){
		"cores": acrossCores, "latency": measureLatency, "retries": compareRetries, "rates": compareRates,
		"memory": measureMemory, "scaling": measureScaling,
	}
	for _, w := range workloads {
		sections[w.name] = w.compare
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
type cost struct{ nanoseconds, cpuNanoseconds, allocations float64 }

// timed returns the cost of run, which must return only when its tasks have ended.
func timed(tasks int, run func()) cost {
	var before, after runtime.MemStats
	runtime.GC() // so that nobody pays for the last contender's garbage
	runtime.ReadMemStats(&before)
	start, startCPU := time.Now(), cpuTime()
	run()
	elapsed, cpu := time.Since(start), cpuTime()-startCPU
	runtime.ReadMemStats(&after)
	return cost{float64(elapsed) / float64(tasks), float64(cpu) / float64(tasks), float64(after.Mallocs-before.Mallocs) / float64(tasks)}
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// medians runs the trials in a new order each round, so that a machine's slow
// spells hit all alike. A first round warms up and is not counted.
func (o options) medians(trials []func() cost) []cost {
	random := rand.New(rand.NewPCG(1, 1))
	samples := make([]struct{ wall, cpu, allocations []float64 }, len(trials))
	for round := range o.rounds + 1 {
		for _, i := range random.Perm(len(trials)) {
			if c, s := trials[i](), &samples[i]; round > 0 {
				s.wall, s.cpu, s.allocations = append(s.wall, c.nanoseconds), append(s.cpu, c.cpuNanoseconds), append(s.allocations, c.allocations)
			}
		}
	}
	costs := make([]cost, len(trials))
	for i, s := range samples {
		costs[i] = cost{percentile(s.wall, 50), percentile(s.cpu, 50), percentile(s.allocations, 50)}
	}
	return costs
}

func percentile[T float64 | time.Duration](values []T, percent float64) T {
	slices.Sort(values)
	return values[int(float64(len(values)-1)*percent/100)]
}

func printHeader(title string, columns ...string) {
	fmt.Printf("\n%s\n\n| %s |\n|---%s|\n", title, strings.Join(columns, " | "), strings.Repeat("|---:", len(columns)-1))
}

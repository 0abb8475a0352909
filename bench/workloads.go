package main

import (
	"fmt"
	"math"
	"runtime"
	"sync"
	"time"
)

type workload struct {
	letter, title             string
	producers, workers, tasks int
	work                      func()
	waitsForEach              bool
}

var workloads = []workload{
	{letter: "A", title: "1 producer, empty task, 8 workers", producers: 1, workers: 8, tasks: 400_000, work: func() {}},
	{letter: "B", title: "16 producers, empty task, 8 workers", producers: 16, workers: 8, tasks: 400_000, work: func() {}},
	{letter: "C", title: "1 producer, 1 µs of arithmetic, 2 workers", producers: 1, workers: 2, tasks: 100_000, work: spinFor(time.Microsecond)},
	{letter: "D", title: "1 producer, 1 ms of sleep, 1,000 workers", producers: 1, workers: 1000, tasks: 100_000, work: func() { time.Sleep(time.Millisecond) }},
	{letter: "E", title: "submit and wait, 8 workers", producers: 1, workers: 8, tasks: 50_000, work: func() {}, waitsForEach: true},
}

// run times one contender from its first submission to its last completion.
// Every task ends by counting down a WaitGroup, so a lost one would hang it.
func (w workload) run(c contender) cost {
	var done sync.WaitGroup
	done.Add(w.tasks)
	p := c.start(w.workers, func() { w.work(); done.Done() })
	defer p.stop()
	submit := p.submit
	if w.waitsForEach {
		submit = p.submitAndWait
	}
	return timed(w.tasks, func() {
		var producers sync.WaitGroup
		for range w.producers {
			producers.Go(func() {
				for range w.tasks / w.producers {
					submit()
				}
			})
		}
		producers.Wait()
		done.Wait()
	})
}

func (w workload) compare(o options) {
	var field []contender
	var trials []func() cost
	for _, c := range contenders {
		if o.only.MatchString(c.name) && (c.hasFutures || !w.waitsForEach) {
			field, trials = append(field, c), append(trials, func() cost { return w.run(c) })
		}
	}
	costs := o.medians(trials)
	fastestRival := math.NaN()
	for i, c := range field {
		if c.rival && (math.IsNaN(fastestRival) || costs[i].nanoseconds < fastestRival) {
			fastestRival = costs[i].nanoseconds
		}
	}
	printHeader(w.letter+": "+w.title, "pool", "ns per task", "throughput against the fastest rival library", "allocations per task")
	for i, c := range field {
		fmt.Printf("| %s | %.0f | %.2f× | %.2f |\n", c.name, costs[i].nanoseconds, fastestRival/costs[i].nanoseconds, costs[i].allocations)
	}
}

// spinFor returns arithmetic that takes about d on this machine.
func spinFor(d time.Duration) func() {
	const probe = 1_000_000
	fastest := time.Duration(math.MaxInt64)
	for range 10 {
		start := time.Now()
		spin(probe)
		fastest = min(fastest, time.Since(start))
	}
	steps := int(probe * d / fastest)
	return func() { spin(steps) }
}

func spin(steps int) {
	var x uint64
	for range steps {
		x = x*6364136223846793005 + 1442695040888963407
	}
	runtime.KeepAlive(x) // or the compiler would skip the arithmetic
}

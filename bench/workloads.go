package main

import (
	"context"
	"fmt"
	"math"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

type workload struct {
	name, title               string // the name starts with the workload's letter
	producers, workers, tasks int
	work                      func()
}

var workloads = []workload{
	{name: "S1", title: "as a service submits, 1 producer, 8 workers", producers: 1, workers: 8, tasks: 400_000, work: func() {}},
	{name: "S16", title: "as a service submits, 16 producers, 8 workers", producers: 16, workers: 8, tasks: 400_000, work: func() {}},
	{name: "A", title: "1 producer, empty task, 8 workers", producers: 1, workers: 8, tasks: 400_000, work: func() {}},
	{name: "B", title: "16 producers, empty task, 8 workers", producers: 16, workers: 8, tasks: 400_000, work: func() {}},
	{name: "C", title: "1 producer, 1 µs of arithmetic, 2 workers", producers: 1, workers: 2, tasks: 100_000, work: spinFor(time.Microsecond)},
	{name: "D", title: "1 producer, 1 ms of sleep, 1,000 workers", producers: 1, workers: 1000, tasks: 100_000, work: func() { time.Sleep(time.Millisecond) }},
	{name: "E", title: "submit and wait, 8 workers", producers: 1, workers: 8, tasks: 50_000, work: func() {}},
}

// run times one contender from its first submission to its last completion.
// Every task ends by counting down a WaitGroup, so a lost one would hang it.
func (w workload) run(c contender) cost {
	var done sync.WaitGroup
	done.Add(w.tasks)
	p := c.start(w.workers, job{
		prebuilt: func() { w.work(); done.Done() },
		handle:   func(context.Context, int) { w.work(); done.Done() },
	})
	defer p.stop()
	return timed(w.tasks, func() {
		var producers sync.WaitGroup
		for range w.producers {
			producers.Go(func() { w.produce(p) })
		}
		producers.Wait()
		done.Wait()
	})
}

func (w workload) produce(p pool) {
	for order := range w.tasks / w.producers {
		switch w.name[0] {
		case 'S':
			p.serve(requests[order*101%len(requests)], order) // never the same request twice in a row
		case 'E':
			p.submitAndWait()
		default:
			p.submit()
		}
	}
}

func (o options) field(letter byte) (field []contender) {
	for _, c := range contenders {
		if o.only.MatchString(c.name) && strings.IndexByte(c.plays, letter) >= 0 {
			field = append(field, c)
		}
	}
	return field
}

func (w workload) compare(o options) {
	field := o.field(w.name[0])
	var trials []func() cost
	for _, c := range field {
		trials = append(trials, func() cost { return w.run(c) })
	}
	costs := o.medians(trials)
	fastestRival := math.NaN()
	for i, c := range field {
		if c.rival && (math.IsNaN(fastestRival) || costs[i].nanoseconds < fastestRival) {
			fastestRival = costs[i].nanoseconds
		}
	}
	printHeader(w.name+": "+w.title, "pool", "ns per task", "throughput against the fastest rival library", "CPU ns per task", "allocations per task")
	for i, c := range field {
		fmt.Printf("| %s | %.0f | %.2f× | %.0f | %.2f |\n", c.name, costs[i].nanoseconds, fastestRival/costs[i].nanoseconds, costs[i].cpuNanoseconds, costs[i].allocations)
	}
}

// acrossCores runs workload S with other numbers of processors, and beside goroutines
// that keep every processor busy.
func acrossCores(o options) {
	w := workloads[1]
	w.tasks /= 4
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	for _, processors := range []int{1, 2, 8} {
		runtime.GOMAXPROCS(processors)
		w.title = fmt.Sprint("GOMAXPROCS ", processors)
		w.compare(o)
	}

	runtime.GOMAXPROCS(runtime.NumCPU())
	var stop atomic.Bool
	defer stop.Store(true)
	for range runtime.NumCPU() {
		go func() {
			for !stop.Load() {
				spin(1000)
			}
		}()
	}
	w.title = "beside goroutines that keep every core busy, whose CPU time is included"
	w.compare(o)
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

package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"sync"
	"time"
)

const (
	latencyWorkers = 64
	latencyTask    = 10 * time.Millisecond // of sleep; long enough that a late timer hardly changes the load
)

// measureLatency times the way from submission to start, with random arrivals.
func measureLatency(o options) {
	const rounds, tasks = 5, 3000
	field, capacity := o.field('S'), latencyCapacity()
	for _, load := range []float64{0.5, 0.9} {
		waits := make([][]time.Duration, len(field))
		for round := range uint64(rounds) {
			for _, i := range rand.New(rand.NewPCG(round, 1)).Perm(len(field)) {
				waits[i] = append(waits[i], waitsOf(field[i], tasks, load*capacity, round)...)
			}
		}
		printHeader(fmt.Sprintf("From submission to start at %.0f%% of %.0f tasks a second, in µs", 100*load, capacity), "pool", "median", "99th", "99.9th")
		for i, c := range field {
			at := func(percent float64) float64 { return percentile(waits[i], percent).Seconds() * 1e6 }
			fmt.Printf("| %s | %.1f | %.0f | %.0f |\n", c.name, at(50), at(99), at(99.9))
		}
	}
}

// latencyCapacity returns the tasks a second that the workers could do without any
// pool, beside a producer that spins.
func latencyCapacity() float64 {
	const each = 100
	start := time.Now()
	var workers sync.WaitGroup
	for range latencyWorkers {
		workers.Go(func() {
			for range each {
				time.Sleep(latencyTask)
			}
		})
	}
	spinUntil(start.Add(each * latencyTask))
	workers.Wait()
	return latencyWorkers * each / time.Since(start).Seconds()
}

// waitsOf gives every contender the same arrivals for one seed. A wait counts from
// when the task was to be submitted, so a pool that blocks its submitter pays for that.
func waitsOf(c contender, tasks int, perSecond float64, seed uint64) []time.Duration {
	random := rand.New(rand.NewPCG(seed, 2))
	arrivals, waits := make([]time.Time, tasks), make([]time.Duration, tasks)
	var done sync.WaitGroup
	done.Add(tasks)
	p := c.start(latencyWorkers, job{handle: func(_ context.Context, order int) {
		waits[order] = time.Since(arrivals[order])
		time.Sleep(latencyTask)
		done.Done()
	}})
	defer p.stop()
	next := time.Now()
	for order := range tasks {
		next = next.Add(time.Duration(random.ExpFloat64() / perSecond * float64(time.Second)))
		spinUntil(next)
		arrivals[order] = next
		p.serve(requests[order%len(requests)], order)
	}
	done.Wait()
	return waits
}

// spinUntil is exact where a sleep may be a millisecond late.
func spinUntil(t time.Time) {
	for time.Now().Before(t) {
		runtime.Gosched()
	}
}

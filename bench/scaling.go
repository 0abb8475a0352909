package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"strconv"
	"sync"

	"github.com/poolhouse/poolhouse/async"
	"github.com/poolhouse/poolhouse/executor"
)

// stall occupies every worker until release, so that the queue really fills.
func stall(p *executor.Pool) (release func()) {
	released := make(chan struct{})
	for range p.Settings().Max {
		check(p.Execute(context.Background(), func(context.Context) error { <-released; return nil }))
	}
	return func() { close(released) }
}

func measureMemory(options) {
	const tasks = 1_000_000
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	p := must(executor.New(unbounded(8).Settings))
	var done sync.WaitGroup
	task, release := countingDown(&done, tasks), stall(p)
	empty := heap()
	for range tasks {
		check(p.Execute(context.Background(), task))
	}
	full := heap()
	release()
	done.Wait()
	drained := heap()
	check(p.Shutdown(context.Background()))

	printHeader("A million queued tasks", "memory", "bytes")
	fmt.Printf("| each, while queued | %.1f |\n| kept in all, once drained | %.0f |\n", (full-empty)/tasks, drained-empty)
}

const scalingTasks = 200_000

var dimensions = []struct {
	name  string
	small int
	trial func(size int) cost
}{
	{"queue length, fifo", 10_000, func(n int) cost { return backlog(executor.FIFO, n, 8, nil) }},
	{"queue length, lifo", 10_000, func(n int) cost { return backlog(executor.LIFO, n, 8, nil) }},
	{"queue length, priority", 10_000, func(n int) cost { return backlog(executor.ByPriority, n, 8, priorities()) }},
	{"keys", 1000, func(n int) cost { return backlog(executor.FIFO, 100_000, 8, keys(n)) }},
	{"workers", 100, func(n int) cost { return backlog(executor.FIFO, 100_000, n, nil) }},
	{"pools", 10, acrossPools},
}

func measureScaling(o options) {
	printHeader("Ten times as large", "dimension", "size", "ns per task", "at ten times the size", "growth")
	for _, d := range dimensions {
		costs := o.medians([]func() cost{func() cost { return d.trial(d.small) }, func() cost { return d.trial(10 * d.small) }})
		small, large := costs[0].nanoseconds, costs[1].nanoseconds
		fmt.Printf("| %s | %d | %.0f | %.0f | %.2f× |\n", d.name, d.small, small, large, large/small)
	}
}

// backlog fills a queue to length and drains it, again and again. The tasks take
// the options in turn.
func backlog(order executor.Order, length, workers int, options []executor.TaskOption) cost {
	settings := unbounded(workers).Settings
	settings.Order = order
	p := must(executor.New(settings))
	defer func() { check(p.Shutdown(context.Background())) }()
	p.Prestart()
	return timed(scalingTasks, func() {
		for range scalingTasks / length {
			var done sync.WaitGroup
			task, release := countingDown(&done, length), stall(p)
			for i := range length {
				if options == nil {
					check(p.Execute(context.Background(), task))
				} else {
					check(p.Execute(context.Background(), task, options[i%len(options)]))
				}
			}
			release()
			done.Wait()
		}
	})
}

func priorities() (options []executor.TaskOption) {
	for _, priority := range rand.New(rand.NewPCG(1, 1)).Perm(1000) {
		options = append(options, executor.Priority(priority))
	}
	return options
}

func keys(count int) (options []executor.TaskOption) {
	for i := range count {
		options = append(options, executor.Key(strconv.Itoa(i)))
	}
	return options
}

// acrossPools gives each pool in turn a thousand tasks, by name.
func acrossPools(count int) cost {
	pools := newRegistry(count, unbounded(8))
	defer must(async.Bind(pools))()
	defer func() { check(pools.Shutdown(context.Background())) }()
	names := pools.Names()
	for _, name := range names {
		must(pools.Get(name)).Prestart()
	}
	var done sync.WaitGroup
	task := countingDown(&done, scalingTasks)
	return timed(scalingTasks, func() {
		for i := range scalingTasks {
			check(async.Run(names[i/1000%count], task))
		}
		done.Wait()
	})
}

package main

import (
	"context"
	"sync"

	"github.com/alitto/pond/v2"
	"github.com/bytedance/gopkg/util/gopool"
	"github.com/panjf2000/ants/v2"
	"golang.org/x/sync/errgroup"
)

const boundedQueue = 1024

type contender struct {
	name       string
	rival      bool // a library that the ratios are against
	hasFutures bool
	// start makes a pool that runs task, adapted beforehand to its own signature.
	start func(workers int, task func()) pool
}

type pool struct{ submit, submitAndWait, stop func() }

var contenders = []contender{
	{name: "poolhouse", hasFutures: true, start: poolhouse{ctx: context.Background()}.start},
	{name: "poolhouse, request context", hasFutures: true, start: poolhouse{ctx: requestContext()}.start},
	{name: "poolhouse, many requests' contexts", start: poolhouse{manyRequests: true}.start},
	{name: "poolhouse, 1024 and block", hasFutures: true, start: poolhouse{ctx: context.Background(), bounded: true}.start},
	{name: "poolhouse, with metrics", hasFutures: true, start: poolhouse{ctx: context.Background(), observed: true}.start},
	{name: "pond, unbounded", rival: true, hasFutures: true, start: startPond()},
	{name: "pond, 1024", rival: true, hasFutures: true, start: startPond(pond.WithQueueSize(boundedQueue))},
	{name: "gopool", rival: true, start: startGopool},
	{name: "ants", rival: true, start: startAnts},
	{name: "errgroup", rival: true, start: startErrgroup},
	{name: "bare channel, 1024", hasFutures: true, start: startChannel},
}

// startPond submits with Go, which makes no future.
func startPond(options ...pond.Option) func(int, func()) pool {
	return func(workers int, task func()) pool {
		p := pond.NewPool(workers, options...)
		return pool{
			submit:        func() { check(p.Go(task)) },
			submitAndWait: func() { check(p.Submit(task).Wait()) },
			stop:          p.StopAndWait,
		}
	}
}

func startGopool(workers int, task func()) pool {
	p := gopool.NewPool("bench", int32(workers), gopool.NewConfig())
	return pool{submit: func() { p.Go(task) }, stop: func() {}}
}

func startAnts(workers int, task func()) pool {
	p := must(ants.NewPool(workers, ants.WithPreAlloc(true), ants.WithDisablePurge(true)))
	return pool{submit: func() { check(p.Submit(task)) }, stop: p.Release}
}

func startErrgroup(workers int, task func()) pool {
	var group errgroup.Group
	group.SetLimit(workers)
	adapted := func() error { task(); return nil } //nolint:unparam // errgroup's signature
	return pool{submit: func() { group.Go(adapted) }, stop: func() { check(group.Wait()) }}
}

func startChannel(workers int, task func()) pool {
	tasks := make(chan func(), boundedQueue)
	var running sync.WaitGroup
	for range workers {
		running.Go(func() {
			for task := range tasks {
				task()
			}
		})
	}
	return pool{
		submit: func() { tasks <- task },
		submitAndWait: func() {
			done := make(chan struct{})
			tasks <- func() { task(); close(done) }
			<-done
		},
		stop: func() { close(tasks); running.Wait() },
	}
}

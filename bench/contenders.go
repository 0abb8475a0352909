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
	name  string
	rival bool   // a library that the ratios are against
	plays string // the letters of its workloads
	start func(workers int, job job) pool
}

// job is what the tasks do, in the two forms that the workloads need.
type job struct {
	prebuilt func()                               // adapted once to the pool's own signature
	handle   func(ctx context.Context, order int) // wrapped in a new closure for each task
}

type pool struct {
	submit, submitAndWait func()                               // the prebuilt task
	serve                 func(ctx context.Context, order int) // as a request's handler would
	stop                  func()
}

var contenders = []contender{
	{name: "poolhouse", plays: "ABCDE", start: poolhouse{ctx: context.Background()}.start},
	{name: "poolhouse, one request's context", plays: "AE", start: poolhouse{ctx: requestContext()}.start},
	{name: "poolhouse, adaptive and breaker", plays: "A", start: poolhouse{ctx: context.Background(), controlled: true}.start},
	{name: "poolhouse, 1024", plays: "S", start: poolhouse{bounded: true}.start},
	{name: "poolhouse, 1024, names and metrics", plays: "S", start: poolhouse{bounded: true, observed: true}.start},
	{name: "pond, unbounded", rival: true, plays: "SABCDE", start: startPond()},
	{name: "pond, 1024", rival: true, plays: "SABCDE", start: startPond(pond.WithQueueSize(boundedQueue))},
	{name: "gopool", rival: true, plays: "SABCD", start: startGopool},
	{name: "ants", rival: true, plays: "SABCD", start: startAnts},
	{name: "errgroup", rival: true, plays: "SABCD", start: startErrgroup},
	{name: "bare channel, 1024", plays: "SABCDE", start: startChannel},
}

// detached is the closure that a rival needs, so that a task has its request's values
// and outlives the request.
func (j job) detached(ctx context.Context, order int) func() {
	handle, values := j.handle, context.WithoutCancel(ctx)
	return func() { handle(values, order) }
}

// startPond submits with Go, which makes no future.
func startPond(options ...pond.Option) func(int, job) pool {
	return func(workers int, j job) pool {
		p := pond.NewPool(workers, options...)
		return pool{
			submit:        func() { check(p.Go(j.prebuilt)) },
			submitAndWait: func() { check(p.Submit(j.prebuilt).Wait()) },
			serve:         func(ctx context.Context, order int) { check(p.Go(j.detached(ctx, order))) },
			stop:          p.StopAndWait,
		}
	}
}

func startGopool(workers int, j job) pool {
	p := gopool.NewPool("bench", int32(workers), gopool.NewConfig())
	return pool{
		submit: func() { p.Go(j.prebuilt) },
		serve:  func(ctx context.Context, order int) { p.Go(j.detached(ctx, order)) },
		stop:   func() {},
	}
}

func startAnts(workers int, j job) pool {
	p := must(ants.NewPool(workers, ants.WithPreAlloc(true), ants.WithDisablePurge(true)))
	return pool{
		submit: func() { check(p.Submit(j.prebuilt)) },
		serve:  func(ctx context.Context, order int) { check(p.Submit(j.detached(ctx, order))) },
		stop:   p.Release,
	}
}

func startErrgroup(workers int, j job) pool {
	var group errgroup.Group
	group.SetLimit(workers)
	adapted := func() error { j.prebuilt(); return nil } //nolint:unparam // errgroup's signature
	return pool{
		submit: func() { group.Go(adapted) },
		serve: func(ctx context.Context, order int) {
			handle, values := j.handle, context.WithoutCancel(ctx)
			group.Go(func() error { handle(values, order); return nil })
		},
		stop: func() { check(group.Wait()) },
	}
}

func startChannel(workers int, j job) pool {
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
		submit: func() { tasks <- j.prebuilt },
		submitAndWait: func() {
			done := make(chan struct{})
			tasks <- func() { j.prebuilt(); close(done) }
			<-done
		},
		serve: func(ctx context.Context, order int) { tasks <- j.detached(ctx, order) },
		stop:  func() { close(tasks); running.Wait() },
	}
}

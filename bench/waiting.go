package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/alitto/pond/v2"
	"golang.org/x/time/rate"

	"github.com/poolhouse/poolhouse/executor"
)

// This file compares waiting in the pool with what users would write inside pond.

const waitingWorkers = 8

var errFlaky = errors.New("flaky")

// submitter runs fn, which is told the number of its attempt, after a delay.
type submitter func(delay time.Duration, fn func(attempt int) error)

func inPoolhouse(retry executor.Retry, limit executor.Rate) (submit submitter, stop func()) {
	settings := unbounded(waitingWorkers).Settings
	settings.Retry, settings.RateLimit = retry, limit
	p := must(executor.New(settings))
	return func(delay time.Duration, fn func(int) error) {
		check(p.Execute(context.Background(), func(ctx context.Context) error { return fn(executor.Attempt(ctx)) }, executor.After(delay)))
	}, func() { check(p.Shutdown(context.Background())) }
}

func inPond(retry executor.Retry, limit executor.Rate) (submit submitter, stop func()) {
	p, limiter := pond.NewPool(waitingWorkers), rate.NewLimiter(rate.Inf, 1)
	if limit.Tasks > 0 {
		limiter.SetLimit(rate.Limit(float64(limit.Tasks) / limit.Per.Seconds()))
	}
	return func(delay time.Duration, fn func(int) error) {
		check(p.Go(func() {
			time.Sleep(delay)
			for attempt := 1; ; attempt++ {
				check(limiter.Wait(context.Background()))
				if fn(attempt) == nil || attempt >= retry.Attempts {
					return
				}
				time.Sleep(retry.Backoff)
			}
		}))
	}, p.StopAndWait
}

var waysToWait = []struct {
	name  string
	start func(executor.Retry, executor.Rate) (submitter, func())
}{{"poolhouse", inPoolhouse}, {"pond, waiting on the worker", inPond}}

// compareRetries gives the wait of the healthy tasks while every tenth task fails
// twice, or is delayed for as long.
func compareRetries(options) {
	const tasks, interval, backoff = 1500, 2 * time.Millisecond, 100 * time.Millisecond
	printHeader("Healthy tasks' wait beside 10% that are not, in ms", "pool", "the others", "median", "99th")
	for _, trouble := range []string{"fail twice", "are delayed"} {
		for _, way := range waysToWait {
			submit, stop := way.start(executor.Retry{Attempts: 3, Backoff: backoff}, executor.Rate{})
			waits, start := make([]time.Duration, tasks), time.Now()
			for i := range tasks {
				time.Sleep(time.Until(start.Add(time.Duration(i) * interval)))
				healthy, submitted, delay := i%10 != 0, time.Now(), time.Duration(0)
				if !healthy && trouble == "are delayed" {
					delay = 2 * backoff
				}
				submit(delay, func(attempt int) error {
					if healthy {
						waits[i] = time.Since(submitted)
					}
					if time.Sleep(time.Millisecond); !healthy && delay == 0 && attempt < 3 {
						return errFlaky
					}
					return nil
				})
			}
			stop()
			waits = slices.DeleteFunc(waits, func(wait time.Duration) bool { return wait == 0 })
			fmt.Printf("| %s | %s | %.3f | %.3f |\n", way.name, trouble, percentile(waits, 50).Seconds()*1e3, percentile(waits, 99).Seconds()*1e3)
		}
	}
}

// compareRates gives the rate that a backlog of three seconds' tasks really runs at.
func compareRates(options) {
	printHeader("Starts a second under a limit, with a burst of 1", "pool", "limit", "reached", "of the limit")
	for _, perSecond := range []int{20, 1000, 50_000} {
		for _, way := range waysToWait {
			submit, stop := way.start(executor.Retry{}, executor.Rate{Tasks: perSecond, Per: time.Second})
			var mu sync.Mutex
			var starts []time.Time
			for range 3 * perSecond {
				submit(0, func(int) error {
					mu.Lock()
					defer mu.Unlock()
					starts = append(starts, time.Now())
					return nil
				})
			}
			stop()
			reached := float64(len(starts)-1) / starts[len(starts)-1].Sub(starts[0]).Seconds()
			fmt.Printf("| %s | %d | %.1f | %.1f%% |\n", way.name, perSecond, reached, 100*reached/float64(perSecond))
		}
	}
}

package scenario

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/poolhouse/poolhouse/executor"
)

// Replica is a process that calls the dependency under a limit.
type Replica interface {
	// Go waits until there is room, or ctx ends. It makes the call on another goroutine.
	Go(ctx context.Context, call func() Answer)
	// Limit is how many calls it now allows at once.
	Limit() int
	// Close waits for the calls.
	Close()
}

// Outcome is a [Result], and how the limits behaved.
type Outcome struct {
	Result
	// Near is how long after the change the limits came within 0.8 to 1.6 times the slots, to stay for 50 run times.
	Near time.Duration
	// Poorest is the least work that a replica got done, as a share of an equal part.
	Poorest float64
}

// Run plays the scenario from a random time of day. Call it in a testing/synctest bubble.
func (s Scenario) Run(seed uint64, newReplica func(Scenario) Replica) (o Outcome) {
	time.Sleep(time.Duration(rand.New(rand.NewPCG(seed, 1)).Int64N(int64(24 * time.Hour))))
	ctx, cancel := context.WithTimeout(context.Background(), s.Length())
	defer cancel()
	var mu sync.Mutex
	var feeders sync.WaitGroup
	began, dependency := time.Now(), s.Play(seed)
	replicas, calls := make([]Replica, s.Replicas), make([]float64, s.Replicas)
	for i := range replicas {
		replicas[i] = newReplica(s)
		call := func() Answer {
			mu.Lock()
			answer, took := dependency.Call(time.Since(began))
			if time.Since(began) >= s.Length()/2 {
				calls[i]++
			}
			mu.Unlock()
			time.Sleep(took)
			return answer
		}
		feeders.Go(func() {
			defer replicas[i].Close()
			for ctx.Err() == nil {
				if replicas[i].Go(ctx, call); s.Quiet && time.Since(began) < s.Change() {
					time.Sleep(20 * s.RunTime / time.Duration(s.Slots))
				}
			}
		})
	}

	time.Sleep(s.Change())
	for held, slots := 0, float64(s.SlotsAt(s.Change())); held < 50 && ctx.Err() == nil; held++ {
		var limit float64
		for _, r := range replicas {
			limit += float64(r.Limit())
		}
		if limit < 0.8*slots || limit > 1.6*slots {
			held, o.Near = 0, time.Since(began)-s.Change()
		}
		time.Sleep(s.RunTime)
	}
	feeders.Wait()
	var total float64
	for _, count := range calls {
		total += count
	}
	o.Result, o.Poorest = dependency.Result(), slices.Min(calls)/total*float64(s.Replicas)
	return o
}

// errs has the error with which a task passes each answer on.
var errs = [...]error{Error: errors.New("500"), TimeOut: context.DeadlineExceeded, BackOff: executor.RetryAfter(errors.New("429"), 0)}

type pool struct{ *executor.Pool }

// Adaptive returns a pool with growth: adaptive.
func Adaptive(s Scenario) Replica {
	settings := executor.Settings{Core: 1, Max: s.Max(), Growth: executor.Adaptive}
	if !s.FromMax {
		return newPool(settings)
	}
	settings.Core = settings.Max
	p := newPool(settings)
	time.AfterFunc(s.Change(), func() {
		settings := p.Settings()
		settings.Core = 1
		check(p.Reconfigure(settings))
	})
	return p
}

// Fixed returns a pool of that size.
func Fixed(workers int) Replica { return newPool(executor.Settings{Core: workers, Max: workers}) }

func newPool(settings executor.Settings) pool {
	settings.Policy, settings.QueueCapacity = executor.Block, 100
	p, err := executor.New(settings, executor.WithLogger(slog.New(slog.DiscardHandler)))
	check(err)
	return pool{p}
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func (p pool) Go(ctx context.Context, call func() Answer) {
	_ = p.Execute(ctx, func(context.Context) error { return errs[call()] }) // only the end of ctx fails it
}

func (p pool) Limit() int { return p.Stats().Limit }

func (p pool) Close() {
	p.ShutdownNow()
	check(p.AwaitTermination(context.Background()))
}

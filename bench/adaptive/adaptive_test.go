// Package adaptive compares growth: adaptive with other limiters, and prints a Markdown table. It is
// a test because only those can use testing/synctest, which plays ten minutes in a second.
package adaptive

import (
	"context"
	"flag"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/failsafe-go/failsafe-go/adaptivelimiter"
	"github.com/platinummonkey/go-concurrency-limits/core"
	"github.com/platinummonkey/go-concurrency-limits/limit"
	"github.com/platinummonkey/go-concurrency-limits/limiter"
	"github.com/platinummonkey/go-concurrency-limits/strategy"

	"github.com/poolhouse/poolhouse/internal/scenario"
)

var seeds = flag.Uint64("seeds", 5, "how often each contender runs each scenario")

var contenders = []struct {
	name string
	make func(scenario.Scenario) scenario.Replica
}{
	{"poolhouse", scenario.Adaptive},
	{"failsafe-go", failsafe},
	{"Gradient2", netflix(func(s scenario.Scenario) (core.Limit, error) {
		return limit.NewGradient2Limit("", initial(s), s.Max(), 1, func(int) int { return 4 }, 0.2, 600, nil, core.EmptyMetricRegistryInstance)
	})},
	{"Vegas", netflix(func(s scenario.Scenario) (core.Limit, error) {
		return limit.NewVegasLimitWithRegistry("", initial(s), nil, s.Max(), -1, nil, nil, nil, nil, nil, -1, nil, core.EmptyMetricRegistryInstance), nil
	})},
	{"best fixed size", func(s scenario.Scenario) scenario.Replica {
		// It knows the size after the change, and makes up for the workers that stray time-outs take up.
		return scenario.Fixed(int(float64(s.SlotsAt(s.Change())) * (1 + 10*s.TimeOuts) / float64(s.Replicas)))
	}},
}

func TestTable(t *testing.T) {
	fmt.Printf("Throughput as a share of capacity, and latency as a multiple of unloaded; the worst of %d seeds. Bold misses the target.\n\n| scenario | target |", *seeds)
	for _, c := range contenders {
		fmt.Printf(" %s |", c.name)
	}
	fmt.Println(" near after |\n|---|---|" + strings.Repeat("---|", len(contenders)+1))
	for _, s := range scenario.All(40, 100*time.Millisecond, 0.5) {
		fmt.Printf("| %s | %v |", s.Name, s.Pass)
		var near []time.Duration
		for i, c := range contenders {
			worst := scenario.Result{Throughput: 1}
			for seed := range *seeds {
				synctest.Test(t, func(*testing.T) {
					got := s.Run(seed, c.make)
					worst = scenario.Result{Throughput: min(worst.Throughput, got.Throughput), Latency: max(worst.Latency, got.Latency), Refused: max(worst.Refused, got.Refused)}
					if i == 0 {
						near = append(near, got.Near)
					}
				})
			}
			if worst.Meets(s.Pass) {
				fmt.Printf(" %v |", worst)
			} else {
				fmt.Printf(" **%v** |", worst)
			}
		}
		if slices.Sort(near); s.SlotsBy+s.RunTimeBy > 0 || s.Quiet || s.FromMax {
			fmt.Printf(" %.1f s", near[len(near)/2].Seconds())
		}
		fmt.Println(" |")
	}
}

// initial is the limit that both libraries begin with by default.
func initial(s scenario.Scenario) int {
	if s.FromMax {
		return s.Max()
	}
	return 20
}

// gate is a replica that has a limiter in front of its goroutines.
type gate struct {
	calls sync.WaitGroup
	limit func() int
	// acquire returns nil if ctx has ended.
	acquire func(context.Context) (release func(scenario.Answer))
}

func (g *gate) Go(ctx context.Context, call func() scenario.Answer) {
	if release := g.acquire(ctx); release != nil {
		g.calls.Go(func() { release(call()) })
	}
}

func (g *gate) Limit() int { return g.limit() }
func (g *gate) Close()     { g.calls.Wait() }

func failsafe(s scenario.Scenario) scenario.Replica {
	l := adaptivelimiter.NewBuilder[struct{}]().WithLimits(1, uint(s.Max()), uint(initial(s))).Build()
	return &gate{limit: l.Limit, acquire: func(ctx context.Context) func(scenario.Answer) {
		permit, err := l.AcquirePermit(ctx)
		if err != nil {
			return nil
		}
		return func(answer scenario.Answer) {
			if answer == scenario.OK {
				permit.Record()
			} else {
				permit.Drop()
			}
		}
	}}
}

// netflix uses the library's default windows.
func netflix(newLimit func(scenario.Scenario) (core.Limit, error)) func(scenario.Scenario) scenario.Replica {
	return func(s scenario.Scenario) scenario.Replica {
		l := must(limiter.NewDefaultLimiter(must(newLimit(s)), 1e9, 1e9, 1e5, 100,
			strategy.NewSimpleStrategy(initial(s)), limit.NoopLimitLogger{}, core.EmptyMetricRegistryInstance))
		blocking := limiter.NewBlockingLimiter(l, 0, nil)
		return &gate{limit: l.EstimatedLimit, acquire: func(ctx context.Context) func(scenario.Answer) {
			listener, ok := blocking.Acquire(ctx)
			if !ok {
				return nil
			}
			return func(answer scenario.Answer) {
				switch answer {
				case scenario.OK:
					listener.OnSuccess()
				case scenario.Error:
					listener.OnIgnore()
				default:
					listener.OnDropped()
				}
			}
		}}
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

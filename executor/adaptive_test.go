package executor_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/scenario"
)

var scenarioSeeds = flag.Uint64("scenario-seeds", 0, "run every scenario of the adaptive limit at every size, with this many seeds")

func adaptive(most, queueCapacity int) executor.Settings {
	return executor.Settings{Core: 1, Max: most, QueueCapacity: queueCapacity, Growth: executor.Adaptive}
}

func sleeping(d time.Duration) executor.Task {
	return func(context.Context) error { time.Sleep(d); return nil }
}

func TestAdaptiveLimitPassesTheScenarios(t *testing.T) {
	const ms = time.Millisecond
	sizes := [][]scenario.Scenario{
		scenario.All(12, 600*ms, 0.25), scenario.All(4, time.Second, 0.5), scenario.All(16, 50*ms, 0),
		scenario.All(20, 2*time.Second, 0.5), scenario.All(40, 100*ms, 0.5), scenario.All(40, 140*ms, 1), scenario.All(120, 50*ms, 0.25),
	}
	for size, all := range sizes {
		for i, s := range all {
			if *scenarioSeeds == 0 && size != i%3 { // the small ones take turns, to keep the test short
				continue
			}
			t.Run(fmt.Sprintf("%s/%d slots, %v, %v", s.Name, s.Slots, s.RunTime, s.Spread), func(t *testing.T) {
				t.Parallel()
				var near []time.Duration
				for seed := range max(*scenarioSeeds, 1) {
					synctest.Test(t, func(t *testing.T) {
						got := s.Run(seed, scenario.Adaptive)
						if near = append(near, got.Near); !got.Meets(s.Pass) || got.Poorest < 0.4 {
							t.Errorf("seed %d: got %v and a poorest share of %.2f, want %v", seed, got.Result, got.Poorest, s.Pass)
						}
					})
				}
				changed := s.SlotsBy+s.RunTimeBy > 0
				if slices.Sort(near); changed && near[len(near)/2] > 150*s.RunTime {
					t.Errorf("the limit came near the new size after %v", near)
				}
			})
		}
	}
}

func TestAnAdaptivePoolAtHalfLoadRefusesNothingAndHardlyWaits(t *testing.T) {
	for seed, s := range []scenario.Scenario{
		{Slots: 4, RunTime: time.Second, Spread: 0.5}, {Slots: 40, RunTime: 100 * time.Millisecond, Spread: 0.5}, {Slots: 120, RunTime: 2 * time.Second, Spread: 0.25},
	} {
		synctest.Test(t, func(t *testing.T) {
			var mu sync.Mutex
			var waits []time.Duration
			pool, dependency, random, began := newPool(t, adaptive(s.Max(), 1000)), s.Play(uint64(seed)), rand.New(rand.NewPCG(uint64(seed), 2)), time.Now()
			offer := func(runTimes int) []time.Duration {
				for range runTimes * s.Slots / 2 {
					submitted := time.Now()
					ok(t, pool.Execute(t.Context(), func(context.Context) error {
						mu.Lock()
						_, took := dependency.Call(time.Since(began))
						waits = append(waits, time.Since(submitted))
						mu.Unlock()
						time.Sleep(took)
						return nil
					}))
					time.Sleep(time.Duration(random.ExpFloat64() * 2 * float64(s.RunTime) / float64(s.Slots)))
				}
				mu.Lock()
				defer mu.Unlock()
				sorted := slices.Sorted(slices.Values(waits))
				waits = nil
				return sorted
			}
			for _, after := range []string{"a cold start", "a quiet time"} {
				var sum time.Duration
				first := offer(30)
				for _, wait := range first {
					sum += wait
				}
				if mean := sum / time.Duration(len(first)); mean > s.RunTime {
					t.Errorf("%d slots: after %s, the mean wait is %v", s.Slots, after, mean)
				}
				if settled := offer(300); settled[len(settled)*19/20] >= s.RunTime {
					t.Errorf("%d slots: long after %s, a twentieth wait %v", s.Slots, after, settled[len(settled)*19/20])
				}
				time.Sleep(time.Hour)
			}
		})
	}
}

func TestAnAdaptivePoolWithRoomGoesToMax(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, adaptive(50, executor.Unbounded))
		for range 10_000 {
			ok(t, pool.Execute(t.Context(), sleeping(100*time.Millisecond)))
		}
		time.Sleep(1050 * time.Millisecond) // between two waves of tasks
		equal(t, "limit", pool.Stats().Limit, 50)

		reconfigure(t, pool, func(s *executor.Settings) { s.Max = 1000 })
		equal(t, "limit after a reload", pool.Stats().Limit, 50)
		reconfigure(t, pool, func(s *executor.Settings) { s.Max = 20 })
		time.Sleep(time.Second)
		equal(t, "workers under a lower max", statsAtRest(t, pool).Workers, 20)
		reconfigure(t, pool, func(s *executor.Settings) { s.Max, s.Growth = 300, executor.Eager })
		equal(t, "limit of an eager pool", pool.Stats().Limit, 300)
		ok(t, pool.Shutdown(t.Context()))
	})
}

func TestAFullQueueDoesNotLiftTheLimitButAStallDoes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, adaptive(50, 1))
		hold(t, pool)
		ok(t, pool.Execute(t.Context(), nothing))
		fails(t, pool.Execute(t.Context(), nothing), executor.ErrRejected, "the adaptive limit is 1")
		time.Sleep(5 * time.Second)
		equal(t, "tasks that got past the one that hangs", statsAtRest(t, pool).Succeeded, 1)
	})
}

func TestCallersDeadlinesCutTheLimitIfTheCallsUseThemUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, adaptive(20, executor.Unbounded))
		for _, took := range []time.Duration{100 * time.Millisecond, time.Hour} {
			for range 1000 {
				ctx, cancel := context.WithTimeout(t.Context(), time.Second)
				t.Cleanup(cancel)
				must(executor.Submit(ctx, pool, func(ctx context.Context) (int, error) {
					select {
					case <-time.After(took):
					case <-ctx.Done():
					}
					return 0, ctx.Err()
				}))
				time.Sleep(60 * time.Millisecond)
			}
		}
		if limit := pool.Stats().Limit; limit > 5 {
			t.Errorf("the limit is %d", limit)
		}
	})
}

type netTimeout struct{ error }

func (netTimeout) Timeout() bool { return true }

func TestOnlyTimeOutsAndRetryAfterCutTheLimit(t *testing.T) {
	for name, c := range map[string]struct {
		task executor.Task
		cuts bool
	}{
		"an error":          {failing, false},
		"a panic":           {func(context.Context) error { panic("boom") }, false},
		"the taskTimeout":   {func(ctx context.Context) error { <-ctx.Done(); return errTask }, true},
		"a call's deadline": {func(context.Context) error { return fmt.Errorf("call: %w", context.DeadlineExceeded) }, true},
		"a socket's":        {func(context.Context) error { return fmt.Errorf("read: %w", netTimeout{errTask}) }, true},
		"RetryAfter":        {func(context.Context) error { return executor.RetryAfter(errTask, time.Second) }, true},
	} {
		bubble(t, name, func(t *testing.T) {
			settings := adaptive(20, executor.Unbounded)
			settings.TaskTimeout = time.Second
			pool := newPool(t, settings)
			for _, task := range []executor.Task{sleeping(100 * time.Millisecond), c.task} {
				for range 300 {
					ok(t, pool.Execute(t.Context(), task))
				}
				time.Sleep(10 * time.Minute)
			}
			equal(t, "limit", pool.Stats().Limit, map[bool]int{true: 1, false: 20}[c.cuts])
		})
	}
}

package health_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/health"
	"github.com/poolhouse/poolhouse/internal/testkit"
)

// partner returns a task that calls something with that many slots.
func (s *service) partner(slots int, took pace) executor.Task {
	busy := make(chan struct{}, slots)
	return func(ctx context.Context) error {
		busy <- struct{}{}
		defer func() { <-busy }()
		return s.work(took, nil)(ctx)
	}
}

// watch reads the diagnosis a few times a second, and fails at advice for one of those keys.
func (s *service) watch(d time.Duration, never ...string) (last health.Pool) {
	s.t.Helper()
	for end := time.Now().Add(d); time.Now().Before(end); {
		if last = s.after(370 * ms); slices.ContainsFunc(last.Advice, func(a health.Advice) bool { return slices.Contains(never, a.Key) }) {
			s.t.Fatalf("%v before the end, got %+v", time.Until(end), last.Diagnosis)
		}
	}
	return last
}

// settle checks that the pool soon has no advice, and turns nothing away.
func (s *service) settle() {
	s.t.Helper()
	s.after(2 * time.Minute)
	before := s.turnedAway()
	if got := s.after(time.Minute); len(got.Advice) > 0 || got.Verdict.Severity() == health.Critical {
		s.t.Errorf("with %v, got %+v", s.keys, got.Diagnosis)
	}
	testkit.Equal(s.t, "tasks turned away", s.turnedAway()-before, 0)
}

func TestASlowdownIsNamedForAsLongAsItLasts(t *testing.T) {
	t.Parallel()
	withService(t, "core: 4, max: 4, queueCapacity: 100", func(s *service) {
		var took atomic.Int64
		took.Store(int64(25 * ms))
		s.send(perSecond(20), s.work(func() time.Duration { return time.Duration(took.Load()) }, nil))
		s.after(2 * time.Minute)
		took.Store(int64(450 * ms))
		var got health.Pool
		for range 25 {
			got = s.after(time.Minute)
			expect(s.t, got.Diagnosis, health.Refusing, "risen from 25 ms to 450 ms")
		}
		testkit.Equal(s.t, "advice", settingsOf(got.Advice), "growth: adaptive, core: 1, max: 12")
		s.follow(s.keys, got.Advice)
		s.settle()
		expect(s.t, s.after(0).Diagnosis, health.KeepingUp, "risen from 25 ms to 450 ms")

		took.Store(int64(25 * ms))
		if got := s.after(15 * time.Second); strings.Contains(got.Reason, "risen") {
			s.t.Errorf("after the slowdown, got %+v", got.Diagnosis)
		}
		took.Store(int64(200 * ms))
		expect(s.t, s.after(15*time.Second).Diagnosis, health.KeepingUp, "risen from 25 ms to 200 ms")
	})
}

func TestChanceAndAWarmUpAreNoSlowdown(t *testing.T) {
	withService(t, "core: 32", func(s *service) {
		s.submit(40, s.takes(2*ms))
		s.after(5 * time.Second)
		draw := s.random(fixed(time.Hour))
		s.send(perSecond(5), s.work(func() time.Duration { return map[bool]time.Duration{true: 500 * ms, false: 5 * ms}[draw()%20 == 0] }, nil))
		for range 600 {
			if got := s.after(time.Second); strings.Contains(got.Reason, "risen") {
				s.t.Fatalf("got %+v", got.Diagnosis)
			}
		}
	})
}

func TestWorkersThatOnlyWaitLeadToAdaptiveGrowth(t *testing.T) {
	t.Parallel()
	for settings, want := range map[string]string{
		"core: 10, max: 10":               "growth: adaptive, core: 1",
		"core: 1, max: 10, growth: eager": "growth: adaptive",
	} {
		for _, random := range []bool{false, true} {
			withService(t, settings, func(s *service) {
				took := fixed(100 * ms)
				if random {
					took = s.random(took)
				}
				s.send(perSecond(200), s.partner(10, took))
				s.follow(s.keys, s.after(time.Minute).Advice)
				s.watch(15 * time.Second)
				got := s.watch(20*time.Minute, "max", "queueCapacity")
				testkit.Equal(s.t, "advice", settingsOf(got.Advice), want)

				s.follow(s.keys, got.Advice)
				got = s.watch(2*time.Minute+15*time.Second, "max", "core", "queueCapacity")
				expectNoSetting(s.t, got.Diagnosis, "more capacity")
				if *got.Recent.Ran > 0.14 || got.Recent.Completed < 90 {
					s.t.Errorf("got %v tasks/s of %v s, want about 100 of little over 0.1", got.Recent.Completed, *got.Recent.Ran)
				}
			})
		}
	}
}

func TestAdviceToLowerCoreKeepsAMaxThatFollowedIt(t *testing.T) {
	withService(t, "core: 10", func(s *service) {
		s.send(perSecond(200), s.partner(10, fixed(100*ms)))
		s.after(time.Minute)
		s.follow(s.keys, []health.Advice{{Key: "core", Value: "40", Text: "core to 40"}})
		testkit.Equal(s.t, "advice", settingsOf(s.after(time.Minute).Advice), "growth: adaptive, core: 1, max: 40")
	})
}

func TestAnAdaptivePoolIsAdvisedOnlyTheBoundThatHoldsIt(t *testing.T) {
	withService(t, "max: 4, growth: adaptive, queueCapacity: 50", func(s *service) {
		s.send(perSecond(40), s.takes(190*ms))
		got := s.after(20 * time.Second)
		testkit.Equal(s.t, "advice", settingsOf(got.Advice), "max: 10")
		s.follow(s.keys, got.Advice)
		s.settle()
	})
	withService(t, "core: 40, max: 100, growth: adaptive", func(s *service) {
		s.send(perSecond(200), s.partner(10, fixed(100*ms)))
		testkit.Equal(s.t, "advice", settingsOf(s.after(20*time.Second).Advice), "core: 1")
	})
}

func TestAnOutageLeadsToTheBreaker(t *testing.T) {
	t.Parallel()
	for _, settings := range []string{"taskTimeout: 2s", "taskTimeout: 300ms, rateLimit: 30/s", "rateLimit: 25/s", "queueTimeout: 5s, taskTimeout: 1s"} {
		for _, before := range []time.Duration{0, time.Minute} {
			t.Run(fmt.Sprint(settings, before), func(t *testing.T) {
				t.Parallel()
				withService(t, "core: 4, queueCapacity: 50, retry: 3, "+settings, func(s *service) {
					var down atomic.Bool
					down.Store(before == 0)
					s.send(perSecond(20), func(ctx context.Context) error {
						switch _, timesOut := ctx.Deadline(); {
						case !down.Load():
							return s.takes(100 * ms)(ctx)
						case timesOut:
							return s.takes(time.Hour)(ctx)
						}
						return errors.New("503")
					})
					s.after(before)
					down.Store(true)
					size := []string{"max", "core", "rateLimit", "queueCapacity"}
					got := s.watch(time.Minute, size...)
					expect(s.t, got.Diagnosis, health.Failing, "Every attempt fails")
					testkit.Equal(s.t, "advice", settingsOf(got.Advice), "breaker: on")

					s.follow(s.keys, got.Advice)
					expect(s.t, s.watch(3*time.Minute, append(size, "breaker")...).Diagnosis, health.BreakerOpen, "The breaker opened", "The last one")
					down.Store(false)
					got = s.watch(3*time.Minute, append(size, "breaker")...)
					expect(s.t, got.Diagnosis, health.KeepingUp)
				})
			})
		}
	}
}

func TestTasksThatEachFailOnceAreNoOutage(t *testing.T) {
	withService(t, "core: 4, retry: 3", func(s *service) {
		s.send(bursts(20, 30*time.Second), s.failsOnce())
		s.watch(2*time.Minute, "breaker")
	})
}

// call submits futures whose callers have that deadline.
func call(s *service, gaps, took pace, deadline time.Duration) {
	s.repeat(gaps, func() {
		s.clients.Go(func() {
			ctx, cancel := context.WithTimeout(s.ctx, deadline)
			defer cancel()
			if future, err := executor.Submit(ctx, s.pool, func(ctx context.Context) (int, error) { return 0, s.work(took, nil)(ctx) }); err == nil {
				_, _ = future.Get(ctx) // the pool counts the outcome
			}
		})
	})
}

func TestAnOutageBehindDeadlinesGetsNoWorkers(t *testing.T) {
	withService(t, "core: 16, retry: 3", func(s *service) {
		down := time.Now().Add(time.Minute)
		call(s, perSecond(100), func() time.Duration {
			return map[bool]time.Duration{true: 100 * ms, false: time.Hour}[time.Now().Before(down)]
		}, 2*time.Second)
		expect(s.t, s.watch(3*time.Minute, "max", "core").Diagnosis, health.Refusing, "No attempt is succeeding")
	})
}

func TestTasksThatWaitTooLongLeadToWorkers(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name, settings string
		load           func(*service)
		needed         int
	}{
		{"deadlines", "max: 2", func(s *service) { call(s, perSecond(100), fixed(200*ms), 500*ms) }, 20},
		{"deadlines, with nearly enough", "max: 8", func(s *service) { call(s, perSecond(50), fixed(200*ms), time.Second) }, 10},
		{"deadlines, newest first", "max: 2, order: lifo", func(s *service) { call(s, perSecond(100), fixed(200*ms), 500*ms) }, 20},
		{"deadlines, at random", "max: 2, growth: eager", func(s *service) { call(s, s.random(perSecond(50)), s.random(fixed(200*ms)), 4*time.Second) }, 11},
		{"deadlines of bursts", "max: 2", func(s *service) { call(s, bursts(100, 5*time.Second), fixed(100*ms), 250*ms) }, 50},
		{"retries", "max: 2, retry: 3, queueTimeout: 1s", func(s *service) { s.send(perSecond(20), s.slowToFailOnce(200*ms)) }, 8},
		{"retries alone", "max: 6, retry: 3, queueTimeout: 1s, order: priority", func(s *service) { s.send(perSecond(20), s.slowToFailOnce(200*ms)) }, 8},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			withService(t, c.settings, func(s *service) {
				c.load(s)
				lost := func() uint64 { return s.pool.Stats().Failed + s.turnedAway() }
				for round := 0; ; round++ {
					s.after(30 * time.Second)
					before := lost()
					got := s.after(30 * time.Second)
					s.t.Logf("%+v", got.Diagnosis)
					if lost() == before && round > 0 {
						break
					}
					if expect(s.t, got.Diagnosis, health.Refusing); round == 3 || !strings.HasPrefix(settingsOf(got.Advice), "max: ") {
						s.t.Fatalf("in round %d, got %+v", round, got.Diagnosis)
					}
					s.follow(s.keys, got.Advice)
				}
				if got := s.pool.Settings().Max; got > 4*c.needed {
					s.t.Errorf("max came to %d, where %d is enough", got, c.needed)
				}
			})
		})
	}
}

func (s *service) slowToFailOnce(took time.Duration) executor.Task {
	return func(ctx context.Context) error { return errors.Join(s.takes(took)(ctx), s.failsOnce()(ctx)) }
}

func TestCancelledLosersAndSnoozesAreHealthy(t *testing.T) {
	for _, load := range []func(*service){
		func(s *service) {
			answer := func(took time.Duration) func(context.Context) (int, error) {
				return func(ctx context.Context) (int, error) { return 0, s.takes(took)(ctx) }
			}
			s.repeat(perSecond(10), func() {
				_, _ = executor.InvokeAny(s.ctx, s.pool, answer(10*ms), answer(time.Second), answer(time.Second))
			})
		},
		func(s *service) {
			s.repeat(perSecond(1), func() {
				ready := time.Now().Add(30 * time.Second)
				s.submit(1, func(context.Context) error {
					if time.Now().Before(ready) {
						return executor.Snooze(time.Second)
					}
					return nil
				})
			})
		},
	} {
		withService(t, "core: 8", func(s *service) {
			load(s)
			for range 60 {
				got := s.after(1300 * ms)
				if expect(s.t, got.Diagnosis, health.KeepingUp); len(got.Advice)+len(got.Failures) > 0 || got.Recent.Failed > 0 {
					s.t.Fatalf("got %+v", got)
				}
			}
		})
	}
}

func TestASteadyOverloadGetsWorkersFromItsFirstSecond(t *testing.T) {
	t.Parallel()
	for _, before := range []time.Duration{0, 500 * ms, 5 * time.Minute} {
		for _, random := range []bool{false, true} {
			withService(t, "core: 4, queueCapacity: 50", func(s *service) {
				s.send(perSecond(5), s.takes(100*ms))
				s.after(before)
				gaps := perSecond(200)
				if random {
					gaps = s.random(gaps)
				}
				s.send(gaps, s.takes(100*ms))
				first := s.after(time.Second)
				for got := first; s.pool.Stats().Rejected < 3000; got = s.after(370 * ms) {
					if advice := settingsOf(got.Advice); !strings.HasPrefix(advice, "max: ") || strings.Contains(advice, "queue") {
						s.t.Fatalf("after %v, with %d rejected, got %+v", before, s.pool.Stats().Rejected, got.Diagnosis)
					}
				}
				s.follow(s.keys, first.Advice)
				s.settle()
			})
		}
	}
}

func TestABurstGetsAQueueOnceItHasEnded(t *testing.T) {
	for phase := time.Duration(0); phase < time.Second; phase += 110 * ms {
		withService(t, "core: 4, queueCapacity: 50", func(s *service) {
			s.after(5*time.Second + phase)
			s.submit(200, s.takes(100*ms))
			s.after(2 * time.Second)
			for range 10 {
				testkit.Equal(s.t, "advice", settingsOf(s.after(7*time.Second).Advice), "queueCapacity: 250")
			}
		})
	}
}

func TestAHotKeyThatCrowdsOutOthersGetsItsShare(t *testing.T) {
	withService(t, "core: 4, queueCapacity: 100", func(s *service) {
		s.send(perSecond(50), s.takes(100*ms), executor.Key("hot"))
		var others, refused atomic.Int64
		s.repeat(bursts(10, time.Second), func() {
			if s.pool.Execute(s.ctx, s.takes(100*ms), executor.Key(fmt.Sprint(others.Add(1)))) != nil {
				refused.Add(1)
			}
		})
		got := s.after(30 * time.Second)
		expect(s.t, got.Diagnosis, health.Refusing, `"hot"`)
		testkit.Equal(s.t, "advice", settingsOf(got.Advice), "queueCapacityPerKey: 25")
		s.follow(s.keys, got.Advice)
		s.after(5 * time.Second)
		refused.Store(0)
		expectNoSetting(s.t, s.after(time.Minute).Diagnosis, "finer keys")
		testkit.Equal(s.t, "other keys' tasks refused", refused.Load(), 0)
	})
}

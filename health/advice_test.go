package health_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/health"
	"github.com/poolhouse/poolhouse/internal/testkit"
)

// curable is a situation that settings can cure.
type curable struct {
	name, settings string
	load           func(*service)
	// readAfter is when the advice is taken; the default is 30 s.
	readAfter time.Duration
	verdict   health.Verdict
	// advice is checked if the load is regular enough to work it out by hand.
	advice string
	// byAges allows a second round, since no task has ended by the first.
	byAges bool
}

var curables = []curable{
	{
		name: "too much work", settings: "core: 2, max: 4, queueCapacity: 50",
		load:    func(s *service) { s.send(perSecond(40), s.takes(190*ms)) },
		verdict: health.Refusing, advice: "max: 10, core: 10", // 40 × 0.19 × 1.25
	},
	{
		name: "too much work for an eager pool", settings: "core: 2, max: 4, queueCapacity: 50, growth: eager, policy: discard-oldest",
		load:    func(s *service) { s.send(perSecond(40), s.takes(190*ms)) },
		verdict: health.Refusing, advice: "max: 10",
	},
	{
		name: "too much work, at random, with a tiny queue", settings: "core: 4, queueCapacity: 2",
		load:    func(s *service) { s.send(s.random(perSecond(30)), s.work(s.random(fixed(300*ms)), nil)) },
		verdict: health.Refusing,
	},
	{
		name: "enough workers, random work and a tiny queue", settings: "core: 4, queueCapacity: 2",
		load:    func(s *service) { s.send(s.random(perSecond(20)), s.work(s.random(fixed(140*ms)), nil)) },
		verdict: health.Refusing,
	},
	{
		name: "work that rises after a quiet time", settings: "core: 4, queueCapacity: 50",
		load: func(s *service) {
			s.send(perSecond(10), s.takes(200*ms))
			time.Sleep(5 * time.Minute)
			s.send(perSecond(30), s.takes(190*ms))
		},
		readAfter: 15 * time.Second, verdict: health.Refusing, advice: "max: 10, core: 10",
	},
	{
		name: "bursts", settings: "core: 8, max: 24, queueCapacity: 50",
		load:    func(s *service) { s.send(bursts(80, 2*time.Second), s.takes(50*ms)) },
		verdict: health.Refusing, advice: "queueCapacity: 100",
	},
	{
		name: "bursts quicker than the samples", settings: "core: 8, queueCapacity: 10",
		load:    func(s *service) { s.send(bursts(40, 500*ms), s.takes(20*ms)) },
		verdict: health.Refusing, advice: "queueCapacity: 50",
	},
	{
		name: "rare bursts, far larger than the queue", settings: "core: 8, queueCapacity: 50",
		load:      func(s *service) { s.send(bursts(1000, 90*time.Second), s.takes(200*ms)) },
		readAfter: 70 * time.Second, verdict: health.Idle, advice: "queueCapacity: 1250",
	},
	{
		name: "bursts and too few workers", settings: "core: 4, queueCapacity: 20",
		load:    func(s *service) { s.send(bursts(60, time.Second), s.takes(190*ms)) },
		verdict: health.Refusing, advice: "max: 15, core: 15, queueCapacity: 75",
	},
	{
		name: "slow tasks, known only by their age", settings: "core: 2, queueCapacity: 10",
		load:    func(s *service) { s.send(perSecond(1), s.takes(45*time.Second)) },
		verdict: health.Refusing, byAges: true,
	},
	{
		name: "a queue that one batch of slow tasks has filled", settings: "core: 2, queueCapacity: 10",
		load:    func(s *service) { s.submit(12, s.takes(45*time.Second)) },
		verdict: health.Saturated,
	},
	{
		name: "a batch of slow tasks that overflows the queue", settings: "core: 2, queueCapacity: 10",
		load:    func(s *service) { s.submit(16, s.takes(45*time.Second)) },
		verdict: health.Saturated, advice: "max: 6, core: 6, queueCapacity: 20", // 12 × 30 s ÷ 1 min
	},
	{
		name: "slow tasks that come slowly", settings: "core: 2, queueCapacity: 4",
		load:      func(s *service) { s.send(fixed(10*time.Second), s.takes(45*time.Second)) },
		readAfter: 3 * time.Minute, verdict: health.Refusing,
	},
	{
		name: "a long queue that is slow to clear", settings: "core: 2, queueCapacity: 1000",
		load:      func(s *service) { s.send(perSecond(2), s.takes(9*time.Second)) },
		readAfter: 10 * time.Minute, verdict: health.Refusing, advice: "max: 23, core: 23",
	},
	{
		name: "tasks on their callers", settings: "core: 1, queueCapacity: 5, policy: caller-runs",
		load:    func(s *service) { s.serve(perSecond(40), s.takes(390*ms)) },
		verdict: health.Saturated, advice: "max: 20, core: 20",
	},
	{
		name: "one caller that is slowed down", settings: "core: 2, queueCapacity: 5, policy: caller-runs",
		load:    func(s *service) { s.send(perSecond(20), s.takes(200*ms)) },
		verdict: health.Saturated,
	},
	{
		name: "submitters that wait for room", settings: "core: 2, queueCapacity: 5, policy: block",
		load:    func(s *service) { s.serve(perSecond(20), s.takes(200*ms)) },
		verdict: health.Saturated, advice: "max: 5, core: 5",
	},
	{
		name: "a pool that never grows", settings: "core: 2, max: 50, queueCapacity: 5000",
		load:    func(s *service) { s.send(perSecond(20), s.takes(400*ms)) },
		verdict: health.Queueing, advice: "core: 10",
	},
	{
		name: "a pool that grows only by filling its queue", settings: "core: 2, max: 50, queueCapacity: 100",
		load:      func(s *service) { s.send(perSecond(20), s.takes(390*ms)) },
		readAfter: 40 * time.Second, verdict: health.Queueing, advice: "core: 10",
	},
	{
		name: "an unbounded queue that grows", settings: "core: 2, queueCapacity: unbounded",
		load:    func(s *service) { s.send(perSecond(20), s.takes(200*ms)) },
		verdict: health.Queueing, advice: "max: 5, core: 5",
	},
	{
		name: "a hand-off pool with too much work", settings: "core: 0, max: 4, queueCapacity: 0",
		load:    func(s *service) { s.send(perSecond(40), s.takes(190*ms)) },
		verdict: health.Refusing, advice: "max: 10",
	},
	{
		name: "a hand-off pool with random work", settings: "core: 0, max: 8, queueCapacity: 0",
		load:    func(s *service) { s.send(s.random(perSecond(30)), s.work(s.random(fixed(300*ms)), nil)) },
		verdict: health.Refusing,
	},
	{
		name: "a hand-off pool with bursts", settings: "core: 0, max: 8, queueCapacity: 0",
		load:    func(s *service) { s.send(bursts(30, 3*time.Second), s.takes(100*ms)) },
		verdict: health.Refusing,
	},
	{
		name: "tasks that expire", settings: "core: 2, queueTimeout: 1s",
		load:    func(s *service) { s.send(perSecond(20), s.takes(200*ms)) },
		verdict: health.Refusing, advice: "max: 5, core: 5",
	},
	{
		name: "bursts that expire", settings: "core: 2, queueTimeout: 1s",
		load:    func(s *service) { s.send(bursts(80, 10*time.Second), s.takes(100*ms)) },
		verdict: health.Refusing, advice: "max: 10, core: 10", // 80 × 0.1 ÷ 1 × 1.25
	},
	{
		name: "bursts of one key", settings: "core: 8, queueCapacity: 20",
		load:    func(s *service) { s.send(bursts(41, 10*time.Second), s.takes(100*ms), executor.Key("hot")) },
		verdict: health.Refusing, advice: "queueCapacity: 50",
	},
	{
		name: "bursts beyond a key's share", settings: "core: 8, queueCapacityPerKey: 10",
		load:    func(s *service) { s.send(bursts(41, 5*time.Second), s.takes(10*ms), executor.Key("hot")) },
		verdict: health.Refusing, advice: "queueCapacityPerKey: 50",
	},
	{
		name: "a rate limit that refuses", settings: "core: 4, queueCapacity: 50, rateLimit: 5/s",
		load:    func(s *service) { s.send(perSecond(20), s.takes(400*ms)) },
		verdict: health.Refusing, advice: "rateLimit: 25/s, max: 10, core: 10",
	},
	{
		name: "a queue that grows behind a rate limit", settings: "core: 4, rateLimit: 10/s",
		load:    func(s *service) { s.send(perSecond(20), s.takes(10*ms)) },
		verdict: health.RateLimited, advice: "rateLimit: 25/s",
	},
	{
		name: "bursts within a rate limit", settings: "core: 4, queueCapacity: 20, rateLimit: 10/s",
		load:    func(s *service) { s.send(bursts(80, 20*time.Second), s.takes(10*ms)) },
		verdict: health.Refusing, advice: "queueCapacity: 100",
	},
	{
		name: "bursts that expire behind a rate limit", settings: "core: 4, queueTimeout: 2s, rateLimit: 10/s",
		load:    func(s *service) { s.send(bursts(80, 20*time.Second), s.takes(10*ms)) },
		verdict: health.Refusing, advice: "queueTimeout: 10s",
	},
	{
		name: "a pause", settings: "core: 4, queueCapacity: 50, paused: true",
		load:    func(s *service) { s.send(perSecond(10), s.takes(100*ms)) },
		verdict: health.Paused, advice: "paused: false",
	},
	{
		name: "delayed tasks that fill the queue", settings: "core: 4, queueCapacity: 20",
		load:    func(s *service) { s.send(perSecond(10), s.takes(10*ms), executor.After(8*time.Second)) },
		verdict: health.Refusing,
	},
	{
		name: "retries that fill the pool", settings: "core: 4, queueCapacity: 20",
		load: func(s *service) {
			s.send(perSecond(10), s.failsOnce(), executor.Retrying(executor.Retry{Attempts: 2, Backoff: 8 * time.Second}))
		},
		verdict: health.Refusing,
	},
}

func (s *service) failsOnce() executor.Task {
	return func(ctx context.Context) error {
		if executor.Attempt(ctx) == 1 {
			return errors.New("451 try later")
		}
		return nil
	}
}

// turnedAway counts the tasks that were refused, dropped or left to their callers.
func (s *service) turnedAway() uint64 {
	stats := s.pool.Stats()
	return stats.Rejected + stats.Dropped + stats.CallerRan
}

func TestFollowingTheAdviceCuresThePool(t *testing.T) {
	t.Parallel()
	for _, c := range curables {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			withService(t, c.settings, func(s *service) {
				c.load(s)
				got := s.after(cmp.Or(c.readAfter, 30*time.Second))
				s.t.Logf("%+v", got.Diagnosis)
				expect(s.t, got.Diagnosis, c.verdict)
				if len(got.Advice) == 0 {
					s.t.Fatal("got no advice")
				}
				if c.advice != "" {
					testkit.Equal(s.t, "advice", settingsOf(got.Advice), c.advice)
				}
				s.follow(s.keys, got.Advice)
				got = s.after(2 * time.Minute)
				if c.byAges {
					s.t.Logf("%+v", got.Diagnosis)
					s.follow(s.keys, got.Advice)
					s.after(2 * time.Minute)
				}

				before := s.turnedAway()
				for range 12 {
					if got = s.after(15*time.Second + 100*ms); len(got.Advice) > 0 || got.Verdict.Severity() == health.Critical {
						s.t.Fatalf("with %v, got %+v", s.keys, got.Diagnosis)
					}
				}
				testkit.Equal(s.t, "tasks turned away after two minutes", s.turnedAway()-before, 0)
			})
		})
	}
}

func TestAdviceShowsItsArithmetic(t *testing.T) {
	withService(t, "core: 8, max: 16, queueCapacity: 100, growth: eager", func(s *service) {
		s.send(perSecond(340), s.takes(70*ms))
		testkit.Equal(s.t, "advice", fmt.Sprint(s.after(20*time.Second).Advice),
			"[{max 30 Raise max to 30: 340 tasks/s × 70 ms, and a quarter to spare.}]")
	})
}

func TestBurstsGetTheSameAdviceAtEveryReading(t *testing.T) {
	withService(t, "core: 24, queueCapacity: 50", func(s *service) {
		s.send(bursts(80, 2*time.Second), s.takes(100*ms))
		s.after(4 * time.Second)
		for range 100 {
			got := s.after(730 * ms)
			expect(s.t, got.Diagnosis, health.Refusing)
			testkit.Equal(s.t, "advice", settingsOf(got.Advice), "queueCapacity: 100")
		}
	})
}

func TestAdviceLeavesWithTheHistory(t *testing.T) {
	withService(t, "core: 4, queueCapacity: 10", func(s *service) {
		s.submit(40, s.takes(10*ms))
		got := s.after(14 * time.Minute)
		expect(s.t, got.Diagnosis, health.Idle, "was refusing 14 min ago")
		testkit.Equal(s.t, "advice", settingsOf(got.Advice), "queueCapacity: 50")
		testkit.Equal(s.t, "advice after 15 minutes", settingsOf(s.after(61*time.Second).Advice), "")
	})
}

func TestHealthyLoadsGetNoAdvice(t *testing.T) {
	t.Parallel()
	sometimes := func(s *service, share int, rare, usual executor.Task) executor.Task {
		draw := s.random(fixed(time.Hour))
		return func(ctx context.Context) error {
			if int(draw()%100) < share {
				return rare(ctx)
			}
			return usual(ctx)
		}
	}
	for _, c := range []struct {
		name, settings string
		load           func(*service)
	}{
		{"none", "core: 4", func(*service) {}},
		{"steady", "core: 4", func(s *service) { s.send(perSecond(20), s.takes(100*ms)) }},
		{"every worker always busy", "core: 4", func(s *service) { s.send(perSecond(20), s.takes(200*ms)) }},
		{"random, at 85%", "core: 4", func(s *service) { s.send(s.random(perSecond(17)), s.work(s.random(fixed(200*ms)), nil)) }},
		{"random and slow", "core: 8", func(s *service) { s.send(s.random(perSecond(1)), s.work(s.random(fixed(6*time.Second)), nil)) }},
		{"bursts that fill the queue", "core: 4, queueCapacity: 50", func(s *service) { s.send(bursts(54, 2*time.Second), s.takes(50*ms)) }},
		{"bursts that take long to clear", "core: 4", func(s *service) { s.send(bursts(500, 30*time.Second), s.takes(200*ms)) }},
		{"one large batch", "core: 4, queueCapacity: 5000", func(s *service) { s.submit(3000, s.takes(200*ms)) }},
		{"peaks above capacity", "core: 4", func(s *service) {
			s.send(func() time.Duration {
				if time.Now().Second() < 15 {
					return 33 * ms
				}
				return 200 * ms
			}, s.takes(200*ms))
		}},
		{"a rare task", "core: 1", func(s *service) { s.send(fixed(25*time.Second), s.takes(ms)) }},
		{"tasks of 45 s", "core: 4", func(s *service) { s.send(fixed(12*time.Second), s.takes(45*time.Second)) }},
		{"a rare slow task among quick ones", "core: 4", func(s *service) {
			s.send(perSecond(10), s.takes(5*ms))
			s.send(fixed(time.Minute), s.takes(30*time.Second))
		}},
		{"a busy hand-off", "core: 0, max: 4, queueCapacity: 0", func(s *service) { s.send(perSecond(20), s.takes(199*ms)) }},
		{"unbounded workers", "core: 0, max: unbounded, queueCapacity: 0", func(s *service) { s.send(bursts(100, 5*time.Second), s.takes(time.Second)) }},
		{"a rare task on its caller", "core: 2, queueCapacity: 5, policy: caller-runs", func(s *service) {
			s.send(perSecond(20), s.takes(10*ms))
			s.send(bursts(8, 20*time.Second), s.takes(10*ms))
		}},
		{"clients that wait for their results", "core: 2", func(s *service) {
			for range 30 {
				s.repeat(fixed(0), func() {
					if future, err := executor.Submit(s.ctx, s.pool, func(ctx context.Context) (int, error) { return 0, s.takes(100 * ms)(ctx) }); err == nil {
						_, _ = future.Get(s.ctx) // only the wait matters
					}
				})
			}
		}},
		{"bursts of one key", "core: 4", func(s *service) { s.send(bursts(50, 10*time.Second), s.takes(100*ms), executor.Key("k")) }},
		{"one failure in fifty", "core: 4", func(s *service) {
			s.send(perSecond(10), sometimes(s, 2, s.work(fixed(ms), errors.New("no such user")), s.takes(ms)))
		}},
		{"batches under a rate limit", "core: 4, rateLimit: 10/s", func(s *service) { s.send(bursts(400, time.Minute), s.takes(10*ms)) }},
		{"just at the rate limit", "core: 4, rateLimit: 10/s", func(s *service) { s.send(perSecond(10), s.takes(10*ms)) }},
		{"delayed tasks", "core: 2", func(s *service) { s.send(perSecond(10), s.takes(10*ms), executor.After(95*time.Second)) }},
		{"retries that succeed", "core: 2, retry: 3", func(s *service) { s.send(perSecond(10), s.failsOnce()) }},
		{"ForEach", "core: 4", func(s *service) {
			s.clients.Go(func() {
				endless := func(yield func(int) bool) {
					for yield(0) {
					}
				}
				_ = executor.ForEach(s.ctx, s.pool, endless, func(ctx context.Context, _ int) error { return s.takes(300 * ms)(ctx) })
			})
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			withService(t, c.settings, func(s *service) {
				c.load(s)
				began := time.Now()
				for range 230 {
					if got := s.after(1300 * ms); len(got.Advice) > 0 || got.Verdict.Severity() == health.Critical {
						s.t.Fatalf("after %v, got %+v", time.Since(began), got.Diagnosis)
					}
				}
				testkit.Equal(s.t, "tasks rejected", s.pool.Stats().Rejected, 0)
			})
		})
	}
}

func TestDelayedTasksAreLoadOnlyOnceTheyAreDue(t *testing.T) {
	for delay, want := range map[time.Duration]string{time.Hour: "26 tasks/s", time.Second: "34 tasks/s"} {
		withService(t, "core: 2, queueCapacity: 5000", func(s *service) {
			s.send(perSecond(26), s.takes(200*ms))
			s.send(perSecond(8), s.takes(200*ms), executor.After(delay))
			advice := s.after(2 * time.Minute).Advice
			if len(advice) == 0 || !strings.Contains(advice[0].Text, want) {
				t.Errorf("with a delay of %v, got the advice %+v, want one for %s", delay, advice, want)
			}
		})
	}
}

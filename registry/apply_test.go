package registry_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/testkit"
)

func TestApplyResizesInPlaceAndLogsOldAndNew(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, "email: {core: 1, max: 4}, audit: {core: 1}")
		email := f.pool("email")
		for range 3 {
			f.run("email", work(time.Second))
		}
		testkit.NoError(t, f.Apply(parse(t, "email: {core: 3, max: 4, policy: block}, audit: {core: 1}")))

		testkit.Equal(t, "pool", f.pool("email"), email)
		testkit.Equal(t, "active", email.Stats().Active, 3)
		testkit.Equal(t, "log", fmt.Sprint(f.logged("")),
			"[map[new:3 old:1 pool:email setting:core] map[new:block old:abort pool:email setting:policy]]")
	})
}

func TestApplyTurnsTheBreakerOnAndOffAndKeepsWhatCodeChanged(t *testing.T) {
	f := newFixture(t, "email: {core: 1}")
	for _, step := range []struct {
		breaker string
		want    executor.Breaker
	}{
		{"{wait: 1s}", executor.Breaker{FailureRate: 0.5, Minimum: 20, Wait: time.Second, MaxWait: time.Minute}},
		{"on", executor.Breaker{FailureRate: 0.5, Minimum: 7, Wait: 5 * time.Second, MaxWait: time.Minute}},
		{"off", executor.Breaker{}},
	} {
		testkit.NoError(t, f.Apply(parse(t, "email: {core: 1, breaker: "+step.breaker+"}")))
		if testkit.Equal(t, step.breaker, f.pool("email").Settings().Breaker, step.want); step.breaker != "off" {
			f.reconfigureEmail(func(s *executor.Settings) { s.Breaker.Minimum = 7 })
		}
	}
}

func TestApplyAddsPoolsAndMovesTheDefault(t *testing.T) {
	f := newFixture(t, "email: {core: 1}")
	next := parse(t, "email: {core: 1}, audit: {core: 2, prestart: true}")
	next.Default = "audit"
	testkit.NoError(t, f.Apply(next))

	testkit.Equal(t, "names", fmt.Sprint(f.Names()), "[audit email]")
	testkit.Equal(t, "default", f.pool(""), f.pool("audit"))
	testkit.Equal(t, "workers", f.pool("audit").Stats().Workers, 2)
	added := f.loggedOnce(zap.InfoLevel, "pool added")
	testkit.Equal(t, "pool", added["pool"], "audit")
	testkit.Equal(t, "core", added["core"], "2")
	testkit.Equal(t, "log", fmt.Sprint(f.logged("setting changed")), "[map[new:audit old: setting:default]]")

	testkit.NoError(t, f.Shutdown(t.Context()))
	testkit.Equal(t, "added pool", f.pool("audit").Stats().State, executor.Terminated)
}

func TestApplyOfABadConfigurationChangesNothing(t *testing.T) {
	for want, spoil := range map[string]func(*config.Pool){
		"core":             func(p *config.Pool) { p.Core, p.Max = executor.Unbounded, executor.Unbounded },
		"above max":        func(p *config.Pool) { p.Core = 9 },
		"max":              func(p *config.Pool) { p.Core, p.Max = 0, 0 },
		"queueCapacity":    func(p *config.Pool) { p.QueueCapacity = -1 },
		"keepAlive":        func(p *config.Pool) { p.KeepAlive = -1 },
		"allowCoreTimeout": func(p *config.Pool) { p.AllowCoreTimeout, p.KeepAlive = true, 0 },
		"taskTimeout":      func(p *config.Pool) { p.TaskTimeout = -1 },
		"queueTimeout":     func(p *config.Pool) { p.QueueTimeout = -1 },
		"awaitTermination": func(p *config.Pool) { p.AwaitTermination = -1 },
		"policy":           func(p *config.Pool) { p.Policy = 99 },
		"order":            func(p *config.Pool) { p.Order = -1 },
		"growth":           func(p *config.Pool) { p.Growth = 99 },
		"discard-oldest":   func(p *config.Pool) { p.Policy, p.QueueCapacity = executor.DiscardOldest, 0 },
	} {
		t.Run(want, func(t *testing.T) {
			f := newFixture(t, "first: {core: 1}, last: {core: 1}")
			next := parse(t, "added: {core: 1}, first: {core: 2}, last: {core: 1}")
			last := next.Pools["last"]
			spoil(&last)
			next.Pools["last"] = last

			testkit.Mentions(t, f.Apply(next), "executors.pools.last", want)
			testkit.Equal(t, "first's core", f.pool("first").Settings().Core, 1)
			testkit.Equal(t, "names", fmt.Sprint(f.Names()), "[first last]")
			testkit.Equal(t, "log lines", f.logs.Len(), 0)
		})
	}
}

func TestApplyOfNilIsAnError(t *testing.T) {
	testkit.Mentions(t, newFixture(t, "email: {core: 1}").Apply(nil), "configuration is nil")
}

func TestMissingPoolAndDefaultStayWithAWarning(t *testing.T) {
	cfg := parse(t, "email: {core: 1}, audit: {core: 1}")
	cfg.Default = "email"
	f := fixtureOf(t, cfg)
	testkit.NoError(t, f.Apply(parse(t, "audit: {core: 1}")))

	f.run("email", nothing)
	testkit.Equal(t, "default", f.pool(""), f.pool("email"))
	testkit.Equal(t, "pool", f.loggedOnce(zap.WarnLevel, "keeps running until a restart")["pool"], "email")
	testkit.Equal(t, "default", f.loggedOnce(zap.WarnLevel, "the default pool")["pool"], "email")
}

func TestOrderNeedsARestartAndTheRestApplies(t *testing.T) {
	f := newFixture(t, "email: {core: 1, max: 4}")
	testkit.NoError(t, f.Apply(parse(t, "email: {core: 2, max: 4, order: lifo}")))

	settings := f.pool("email").Settings()
	testkit.Equal(t, "order", settings.Order, executor.FIFO)
	testkit.Equal(t, "core", settings.Core, 2)
	testkit.Equal(t, "warning", fmt.Sprint(f.loggedOnce(zap.WarnLevel, "needs a restart")), "map[new:lifo old:fifo pool:email setting:order]")
	testkit.Equal(t, "change", f.loggedOnce(zap.InfoLevel, "setting changed")["setting"], "core")
}

func TestApplyWarnsOnlyOfNewSurprises(t *testing.T) {
	const surprising = "{core: 1, max: 8, queueCapacity: unbounded}"
	f := newFixture(t, "old: "+surprising)
	f.logs.TakeAll()
	testkit.NoError(t, f.Apply(parse(t, "old: "+surprising+", new: "+surprising)))
	testkit.Equal(t, "pool", f.loggedOnce(zap.WarnLevel, "never reached")["pool"], "new")
}

func TestApplyChangesTheDrainAndStuckAfter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, "email: {core: 1}")
		f.run("email", work(time.Hour))
		testkit.NoError(t, f.Apply(parse(t, "email: {core: 1, awaitTermination: 40s, stuckAfter: 5s}")))
		testkit.Mentions(t, takes(t, 40*time.Second, f.Drain), "1 cancelled")
		testkit.Equal(t, "worker", f.loggedOnce(zap.WarnLevel, "stuck")["worker"], "email-1")
	})
}

func TestApplyIsRefusedOnceTheDrainHasBegun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, "email: {core: 1}")
		refused := func(when string) {
			if err := f.Apply(parse(t, "email: {core: 2}, added: {core: 1}")); !errors.Is(err, executor.ErrShutdown) {
				t.Errorf("%s the drain: got %v, want ErrShutdown", when, err)
			}
		}
		f.run("email", work(2*time.Second))
		time.AfterFunc(time.Second, func() { refused("during") })
		testkit.NoError(t, f.Drain(t.Context()))
		refused("after")
		testkit.Equal(t, "names", fmt.Sprint(f.Names()), "[email]")
		testkit.Equal(t, "core", f.pool("email").Settings().Core, 1)
	})
}

func TestApplyRacingWithShutdownLeavesNoPoolOpen(t *testing.T) {
	next := parse(t, "email: {core: 1}, added: {core: 2, prestart: true}")
	for range 200 {
		synctest.Test(t, func(t *testing.T) {
			f := newFixture(t, "email: {core: 1}")
			var racers sync.WaitGroup
			racers.Go(func() { _ = f.Apply(next) })
			racers.Go(func() { _ = f.Shutdown(t.Context()) })
			racers.Wait()
			for _, name := range f.Names() {
				testkit.Equal(t, name, f.pool(name).Stats().State, executor.Terminated)
			}
		})
	}
}

func TestReloadingUnderLoadLosesNoTask(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const submitters, each = 4, 1000
		random := rand.New(rand.NewPCG(5, 6))
		anyPool := func() string {
			core := random.IntN(4)
			return fmt.Sprintf("{core: %d, max: %d, queueCapacity: %d, keepAlive: %dms, policy: %s, growth: %s}",
				core, core+1+random.IntN(4), random.IntN(3)*8, random.IntN(3),
				[]string{"block", "caller-runs"}[random.IntN(2)], []string{"eager", "queue-first"}[random.IntN(2)])
		}
		anyPools := func() string { return "email: " + anyPool() + ", audit: " + anyPool() }
		f := newFixture(t, anyPools())

		var mails, audits [submitters * each]atomic.Int32
		var load sync.WaitGroup
		for s := range submitters {
			load.Go(func() {
				for id := s * each; id < (s+1)*each; id++ {
					err := f.submit("email", func(context.Context) error {
						time.Sleep(time.Millisecond)
						mails[id].Add(1)
						return f.submit("audit", func(context.Context) error { audits[id].Add(1); return nil })
					})
					testkit.Equal(t, "submission", err, nil)
				}
			})
		}
		for range 300 { // each at an instant when tasks end and start
			time.Sleep(time.Millisecond)
			testkit.NoError(t, f.Apply(parse(t, anyPools())))
		}
		if f.pool("email").Stats().Active == 0 {
			t.Error("the load ended before the reloads did")
		}
		load.Wait()
		testkit.NoError(t, f.Shutdown(t.Context()))

		for id := range mails {
			if mails[id].Load() != 1 || audits[id].Load() != 1 {
				t.Fatalf("task %d ran %d times and its follow-up %d", id, mails[id].Load(), audits[id].Load())
			}
		}
	})
}

package registry_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/seam"
	"github.com/poolhouse/poolhouse/internal/testkit"
)

// recorder is a part that notes each call, with the state of the email pool.
type recorder struct {
	f        fixture
	calls    []string
	onApply  func()
	closeErr error
}

func (f fixture) attach(role seam.Role) *recorder {
	f.t.Helper()
	part := &recorder{f: f, onApply: func() {}}
	_, err := seam.Of(f.Registry).Attach(role, part)
	testkit.NoError(f.t, err)
	return part
}

func (r *recorder) note(format string, args ...any) {
	r.calls = append(r.calls, fmt.Sprintf(format, args...))
}

func (r *recorder) Apply(cfg *config.Config) {
	r.note("apply %d with the pool at %d", cfg.Pools["email"].Max, r.f.pool("email").Settings().Max)
	r.onApply()
	r.note("applied")
}

func (r *recorder) BeginDrain() {
	r.note("drain with the pool %v", r.f.pool("email").Stats().State)
}

func (r *recorder) Close(context.Context) error {
	r.note("close with the pool %v", r.f.pool("email").Stats().State)
	return r.closeErr
}

func (r *recorder) Describe(s *seam.Snapshot) {
	s.Schedules = append(s.Schedules, seam.Schedule{Name: "after " + s.Pools[0].Config.Name})
}

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

func TestPartFollowsThePoolsOnReloadAndPrecedesThemOnDrain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, "email: {core: 1, max: 1}")
		inside, part := seam.Of(f.Registry), f.attach(seam.StoreRole)
		part.closeErr = errors.New("the disk is full")
		testkit.NoError(t, f.Apply(parse(t, "email: {core: 1, max: 2, waitForTasksToCompleteOnShutdown: false}")))
		testkit.Equal(t, "draining", isClosed(inside.Draining()), false)

		testkit.NoError(t, f.Drain(t.Context()))
		testkit.NoError(t, f.Drain(t.Context()))
		testkit.Equal(t, "draining", isClosed(inside.Draining()) && inside.Snapshot().Draining, true)
		testkit.Equal(t, "closed after Drain", isClosed(inside.Closed()) || inside.IsClosed(), false)

		testkit.Equal(t, "Shutdown has the part's error", errors.Is(f.Shutdown(t.Context()), part.closeErr), true)
		testkit.Equal(t, "closed", isClosed(inside.Closed()) && inside.IsClosed(), true)
		testkit.Equal(t, "calls", strings.Join(part.calls, "; "),
			"apply 2 with the pool at 2; applied; drain with the pool running; close with the pool terminated")
	})
}

func TestReloadFromInsideAPartComesAfterTheFirst(t *testing.T) {
	f := newFixture(t, "email: {core: 1, max: 1}")
	part := f.attach(seam.SchedulerRole)
	part.onApply = func() {
		part.onApply = func() {}
		testkit.NoError(t, f.Apply(parse(t, "email: {core: 1, max: 3}")))
	}
	testkit.NoError(t, f.Apply(parse(t, "email: {core: 1, max: 2}")))
	testkit.Equal(t, "calls", strings.Join(part.calls, "; "), "apply 2 with the pool at 2; applied; apply 3 with the pool at 3; applied")
}

func TestRoleTakesOnePartAndNoneOnceTheDrainHasBegun(t *testing.T) {
	f := newFixture(t, "email: {core: 1}")
	inside, first := seam.Of(f.Registry), &recorder{f: f}
	detach, err := inside.Attach(seam.StoreRole, first)
	testkit.NoError(t, err)
	_, err = inside.Attach(seam.StoreRole, &recorder{f: f})
	testkit.Mentions(t, err, "has a store already")

	detach()
	second := f.attach(seam.StoreRole)
	detach() // must not remove another's part
	testkit.Equal[seam.Part](t, "part", inside.Part(seam.StoreRole), second)

	testkit.NoError(t, f.Drain(t.Context()))
	_, err = inside.Attach(seam.SchedulerRole, first)
	testkit.Equal(t, "is ErrShutdown", errors.Is(err, executor.ErrShutdown), true)
	testkit.Equal(t, "calls of the detached part", len(first.calls), 0)
}

func TestSnapshotHasThePoolsAsTheyAreAndThenTheParts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, "push: {core: 1}, email: {core: 1, max: 1, awaitTermination: 7s}")
		f.attach(seam.SchedulerRole)
		settings := f.pool("email").Settings()
		settings.Max = 9
		testkit.NoError(t, f.pool("email").Reconfigure(settings))
		f.run("email", work(time.Second), executor.Name("send"))
		synctest.Wait()

		snapshot := seam.Of(f.Registry).Snapshot()
		email := snapshot.Pools[0]
		testkit.Equal(t, "email", fmt.Sprint(email.Config.Max, email.Config.AwaitTermination, email.Stats.Active, email.Running),
			`9 7s 1 ["send" on email-1]`)
		testkit.Equal(t, "second pool", snapshot.Pools[1].Config.Name, "push")
		testkit.Equal(t, "the part's", snapshot.Schedules[0].Name, "after email")
	})
}

func TestPartsWaitSharesTheDrainsBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, `email: {core: 1, awaitTermination: 20s}, jobs: {core: 1, awaitTermination: 8s},
			cache: {core: 1, waitForTasksToCompleteOnShutdown: false}`)
		inside := seam.Of(f.Registry)
		f.run("email", work(time.Hour))
		time.Sleep(time.Minute)

		testkit.Equal(t, "jobs", time.Until(inside.StopDeadline(t.Context(), "jobs")), 8*time.Second)
		testkit.Equal(t, "cache", time.Until(inside.StopDeadline(t.Context(), "cache")), 0)
		testkit.Equal(t, "draining", isClosed(inside.Draining()), true)
		time.Sleep(5 * time.Second)
		testkit.Equal(t, "jobs later", time.Until(inside.StopDeadline(t.Context(), "jobs")), 3*time.Second)
		hurried, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		defer cancel()
		testkit.Equal(t, "under a deadline", time.Until(inside.StopDeadline(hurried, "email")), 8*time.Second)

		inside.PauseBudget()
		time.Sleep(time.Minute) // a slow server stops between the part and the drain
		testkit.Mentions(t, takes(t, 15*time.Second, f.Shutdown), "1 cancelled")
	})
}

func TestSettingsOfTheStoreNeedARestartAndItsPasswordIsNotLogged(t *testing.T) {
	withStore := func(pools, store, schema string, grace time.Duration, durable ...string) *config.Config {
		cfg := parse(t, pools)
		cfg.Store, cfg.StoreSchema, cfg.GracePeriod = store, schema, grace
		for _, name := range durable {
			pool := cfg.Pools[name]
			pool.Durable = true
			cfg.Pools[name] = pool
		}
		return cfg
	}
	const before = "postgres://app:hunter2@db/orders"
	f := fixtureOf(t, withStore("a: {core: 1}, b: {core: 1}", before, "", 0, "a"))
	testkit.NoError(t, f.Apply(withStore("a: {core: 1}, b: {core: 1}", before, "poolhouse", 0, "a")))
	testkit.Equal(t, "lines for a default that is spelt out", f.logs.Len(), 0)

	testkit.NoError(t, f.Apply(withStore("a: {core: 2}, b: {core: 1}, c: {core: 1}",
		"postgres://app:hunter3@db/orders", "jobs", time.Minute, "b", "c")))
	var warned []string
	for _, line := range f.logged("needs a restart") {
		warned = append(warned, fmt.Sprint(line["pool"], " ", line["setting"]))
	}
	testkit.Equal(t, "warnings", strings.Join(warned, ", "), "a durable, b durable, c durable, <nil> gracePeriod, <nil> store, <nil> storeSchema")

	cfg := seam.Of(f.Registry).Config()
	testkit.Equal(t, "in force", fmt.Sprint(cfg.Pools["a"].Durable, cfg.Pools["b"].Durable, cfg.Pools["c"].Durable, cfg.Pools["a"].Core), "true false false 2")
	testkit.Equal(t, "store in force", cfg.Store, before)
	testkit.NoError(t, f.Shutdown(t.Context()))
	if log := fmt.Sprint(f.logs.All()); strings.Contains(log, "hunter") {
		t.Errorf("the password is in the log: %s", log)
	}
}

func TestScheduleEnabledWithoutASchedulerIsWarnedOfOnce(t *testing.T) {
	cfg := parse(t, "email: {core: 1}")
	f := fixtureOf(t, cfg)
	cfg.Schedules = map[string]config.Schedule{
		"poll": {Pool: "email", FixedRate: time.Minute},
		"off":  {Pool: "email", FixedRate: time.Minute, Disabled: true},
	}
	testkit.NoError(t, f.Apply(cfg))
	testkit.NoError(t, f.Apply(cfg))
	testkit.Equal(t, "schedule", f.loggedOnce(zap.WarnLevel, "add schedule.Module()")["schedule"], "poll")
}

func TestFixedDelayWaitsForTheRestartThatMakesItsPoolNonDurable(t *testing.T) {
	load := func(yaml string) *config.Config {
		cfg, err := config.Parse([]byte("executors: {default: jobs, " + yaml + "}"))
		testkit.NoError(t, err)
		return cfg
	}
	f := fixtureOf(t, load("pools: {jobs: {durable: true}}, schedules: {poll: {fixedRate: 1m}}"))
	testkit.NoError(t, f.Apply(load("pools: {jobs: {}}, schedules: {poll: {fixedDelay: 1m}, added: {fixedDelay: 1m}}")))
	inForce := seam.Of(f.Registry).Config()
	testkit.NoError(t, inForce.Validate())
	testkit.Equal(t, "fixedRate", inForce.Schedules["poll"].FixedRate, time.Minute)
	testkit.Equal(t, "warnings", len(f.logged("fixedDelay needs a restart")), 2)
}

func TestPartsLeaveTheDrainASecondOfItsBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, "email: {core: 2, awaitTermination: 10s}, jobs: {core: 1, awaitTermination: 10s}")
		inside := seam.Of(f.Registry)
		f.run("email", untilStopping)
		time.Sleep(time.Until(inside.StopDeadline(t.Context(), "jobs"))) // the part waits for a hung task
		inside.PauseBudget()

		f.run("email", work(700*time.Millisecond)) // from the server's last request
		testkit.NoError(t, takes(t, 700*time.Millisecond, f.Drain))
		f.run("email", work(time.Hour))
		testkit.Mentions(t, takes(t, 300*time.Millisecond, f.Shutdown), "1 cancelled")
	})
}

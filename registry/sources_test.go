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
	"github.com/poolhouse/poolhouse/internal/extension"
	"github.com/poolhouse/poolhouse/internal/inside"
	"github.com/poolhouse/poolhouse/internal/observe"
	"github.com/poolhouse/poolhouse/internal/testkit"
)

// recorder is a source that notes each call, with the state of the email pool.
type recorder struct {
	f        fixture
	calls    []string
	onApply  func()
	closeErr error
}

func (f fixture) attach(role inside.Role) *recorder {
	f.t.Helper()
	source := &recorder{f: f, onApply: func() {}}
	_, err := inside.Of(f.Registry).Attach(role, source)
	testkit.NoError(f.t, err)
	return source
}

func (r *recorder) note(format string, args ...any) {
	r.calls = append(r.calls, fmt.Sprintf(format, args...))
}

func (r *recorder) Apply(cfg *config.Config) {
	r.note("apply %d with the pool at %d", cfg.Pools["email"].Max, r.f.pool("email").Settings().Max)
	r.onApply()
	r.note("applied")
}

func (r *recorder) StopFeeding() {
	r.note("drain with the pool %v", r.f.pool("email").Stats().State)
}

func (r *recorder) Close(context.Context) error {
	r.note("close with the pool %v", r.f.pool("email").Stats().State)
	return r.closeErr
}

func (r *recorder) Describe(s *observe.Snapshot) {
	s.Schedules = append(s.Schedules, observe.Schedule{Name: "after " + s.Pools[0].Config.Name})
}

func TestSourceFollowsThePoolsOnReloadAndPrecedesThemOnDrain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, "email: {core: 1, max: 1}")
		door, source := inside.Of(f.Registry), f.attach(inside.Store)
		source.closeErr = errors.New("the disk is full")
		testkit.NoError(t, f.Apply(parse(t, "email: {core: 1, max: 2, waitForTasksToCompleteOnShutdown: false}")))
		testkit.Equal(t, "draining", door.IsDraining(), false)

		testkit.NoError(t, f.Drain(t.Context()))
		testkit.NoError(t, f.Drain(t.Context()))
		testkit.Equal(t, "draining", door.IsDraining() && door.Snapshot().Draining, true)
		testkit.Equal(t, "closed after Drain", door.IsClosed(), false)

		testkit.Equal(t, "Shutdown has the source's error", errors.Is(f.Shutdown(t.Context()), source.closeErr), true)
		testkit.Equal(t, "closed", door.IsClosed(), true)
		testkit.Equal(t, "calls", strings.Join(source.calls, "; "),
			"apply 2 with the pool at 2; applied; drain with the pool running; close with the pool terminated")
	})
}

func TestReloadFromInsideASourceComesAfterTheFirst(t *testing.T) {
	f := newFixture(t, "email: {core: 1, max: 1}")
	source := f.attach(inside.Scheduler)
	source.onApply = func() {
		source.onApply = func() {}
		testkit.NoError(t, f.Apply(parse(t, "email: {core: 1, max: 3}")))
	}
	testkit.NoError(t, f.Apply(parse(t, "email: {core: 1, max: 2}")))
	testkit.Equal(t, "calls", strings.Join(source.calls, "; "), "apply 2 with the pool at 2; applied; apply 3 with the pool at 3; applied")
}

func TestRoleTakesOneSourceAndNoneOnceTheDrainHasBegun(t *testing.T) {
	f := newFixture(t, "email: {core: 1}")
	door, first := inside.Of(f.Registry), &recorder{f: f}
	detach, err := door.Attach(inside.Store, first)
	testkit.NoError(t, err)
	_, err = door.Attach(inside.Store, &recorder{f: f})
	testkit.Mentions(t, err, "has a store already")

	detach()
	second := f.attach(inside.Store)
	detach() // must not remove another's source
	testkit.Equal[extension.Source](t, "source", door.Source(inside.Store), second)

	testkit.NoError(t, f.Drain(t.Context()))
	_, err = door.Attach(inside.Scheduler, first)
	testkit.Equal(t, "is ErrShutdown", errors.Is(err, executor.ErrShutdown), true)
	testkit.Equal(t, "calls of the detached source", len(first.calls), 0)
}

func TestSnapshotHasThePoolsAsTheyAreAndThenTheSources(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, "push: {core: 1}, email: {core: 1, max: 1, awaitTermination: 7s}")
		f.attach(inside.Scheduler)
		settings := f.pool("email").Settings()
		settings.Max = 9
		testkit.NoError(t, f.pool("email").Reconfigure(settings))
		f.run("email", work(time.Second), executor.Name("send"))
		synctest.Wait()

		snapshot := inside.Of(f.Registry).Snapshot()
		email := snapshot.Pools[0]
		testkit.Equal(t, "email", fmt.Sprint(email.Config.Max, email.Config.AwaitTermination, email.Stats.Active, email.Running),
			`9 7s 1 ["send" on email-1]`)
		testkit.Equal(t, "second pool", snapshot.Pools[1].Config.Name, "push")
		testkit.Equal(t, "the source's", snapshot.Schedules[0].Name, "after email")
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

	cfg := inside.Of(f.Registry).Config()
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
	inForce := inside.Of(f.Registry).Config()
	testkit.NoError(t, inForce.Validate())
	testkit.Equal(t, "fixedRate", inForce.Schedules["poll"].FixedRate, time.Minute)
	testkit.Equal(t, "warnings", len(f.logged("fixedDelay needs a restart")), 2)
}

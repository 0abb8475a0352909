package registry_test

import (
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/inside"
	"github.com/poolhouse/poolhouse/internal/testkit"
)

// loadFile reads the value of executors from a file, in flow style without its braces.
func loadFile(t *testing.T, executors string) *config.Config {
	t.Helper()
	path := filepath.Join(t.TempDir(), "app.yaml")
	testkit.NoError(t, os.WriteFile(path, []byte("executors: {"+executors+"}\n"), 0o600))
	cfg, err := config.Load(path)
	testkit.NoError(t, err)
	return cfg
}

// watcher returns what applies each reading of the files as Watch does.
func (f fixture) watcher() func(*config.Config) error {
	last := inside.Of(inside.Of(f.Registry).Config()).Loaded
	return func(cfg *config.Config) error {
		err := inside.Of(f.Registry).ApplyEdit(last, cfg)
		if err == nil {
			last = cfg
		}
		return err
	}
}

func changeEmail(cfg *config.Config, change func(*config.Pool)) *config.Config {
	pool := cfg.Pools["email"]
	change(&pool)
	cfg.Pools["email"] = pool
	return cfg
}

func (f fixture) reconfigureEmail(change func(*executor.Settings)) executor.Settings {
	f.t.Helper()
	settings := f.pool("email").Settings()
	change(&settings)
	testkit.NoError(f.t, f.pool("email").Reconfigure(settings))
	return settings
}

func TestReloadKeepsEachReconfiguredSettingUntilItsKeyIsEdited(t *testing.T) {
	const size = "core: 1, max: 4"
	f := newFixture(t, "email: {"+size+"}, audit: {core: 1}")
	want := f.reconfigureEmail(func(s *executor.Settings) {
		*s = executor.Settings{
			Name: "email", Core: 2, Max: 9, QueueCapacity: 7, KeepAlive: time.Hour, AllowCoreTimeout: true, ThreadNamePrefix: "x",
			Policy: executor.Block, Growth: executor.Eager, TaskTimeout: time.Minute, QueueCapacityPerKey: 3,
			Retry:     executor.Retry{Attempts: 3, Backoff: time.Minute, Multiplier: 3, MaxBackoff: time.Hour, Jitter: 0.5},
			RateLimit: executor.Rate{Tasks: 5, Per: time.Minute, Burst: 4},
		}
	})
	for _, step := range []struct {
		keys, logged string
		change       func()
	}{
		{size, "[map[new:block old:abort pool:audit setting:policy]]", func() {}},
		{size + ", queueTimeout: 1m", "[map[new:1m old:none pool:email setting:queueTimeout]]", func() { want.QueueTimeout = time.Minute }},
		{"core: 1, max: 5, queueTimeout: 1m", "[map[new:5 old:9 pool:email setting:max]]", func() { want.Max = 5 }},
		{"core: 1, max: 5, queueTimeout: 1m, retry: 2", "[map[new:2 old:3 pool:email setting:retry.attempts]]", func() { want.Retry.Attempts = 2 }},
		{"core: 1, max: 5, queueTimeout: 1m, retry: 2, rateLimit: 20/s", "[map[new:20/s old:5/m pool:email setting:rateLimit]]",
			func() { want.RateLimit.Tasks, want.RateLimit.Per = 20, time.Second }},
	} {
		testkit.NoError(t, f.Apply(parse(t, "email: {"+step.keys+"}, audit: {core: 1, policy: block}")))
		step.change()
		testkit.Equal(t, step.keys, f.pool("email").Settings(), want)
		testkit.Equal(t, "log", fmt.Sprint(f.logged("")), step.logged)
		f.logs.TakeAll()
	}
}

func TestChangeInCodeGivesWayToAnEditThatItConflictsWith(t *testing.T) {
	raise := func(s *executor.Settings) { s.Core, s.Max, s.QueueCapacity = 10, 20, 7 }
	for _, beforeStart := range []bool{false, true} {
		cfg := loadFile(t, "pools: {email: {core: 1, max: 4}}")
		if beforeStart {
			changeEmail(cfg, func(p *config.Pool) { raise(&p.Settings) })
		}
		f := fixtureOf(t, cfg)
		want := f.reconfigureEmail(raise)
		testkit.NoError(t, f.watcher()(loadFile(t, "pools: {email: {core: 1, max: 5}}")))
		want.Core, want.Max = 1, 5
		testkit.Equal(t, "settings", f.pool("email").Settings(), want)
		testkit.Equal(t, "warning", fmt.Sprint(f.loggedOnce(zap.WarnLevel, "gives way")),
			"map[conflict:core (10) is above max (5); lower core or raise max new:1 old:10 pool:email setting:core]")
	}
}

func TestReloadKeepsWhatCodeChangedInTheLoadedConfig(t *testing.T) {
	file := func(rate, schedules string) *config.Config {
		return loadFile(t, "default: email, pools: {email: {core: 1}, unwanted: {}}, "+
			"schedules: {off: {fixedRate: "+rate+"}, retimed: {fixedRate: "+rate+"}, unwanted: {fixedRate: 1m}"+schedules+"}")
	}
	cfg := changeEmail(file("1m", ", old: {fixedRate: 1m}"), func(p *config.Pool) { p.Max, p.StuckAfter = 9, time.Hour })
	cfg.Default, cfg.GracePeriod, cfg.KeepFailed = "own", time.Minute, time.Hour
	cfg.Pools["own"] = config.DefaultPool()
	cfg.Schedules["own"] = config.Schedule{FixedDelay: time.Hour}
	cfg.Schedules["off"] = config.Schedule{FixedRate: time.Minute, Disabled: true}
	cfg.Schedules["retimed"] = config.Schedule{Cron: "@daily"}
	delete(cfg.Pools, "unwanted")
	delete(cfg.Schedules, "unwanted")
	f := fixtureOf(t, cfg)
	reload := f.watcher()

	testkit.NoError(t, reload(file("1m", ", old: {fixedRate: 1m}")))
	testkit.Equal(t, "log", fmt.Sprint(f.logged("")), "[]")
	testkit.NoError(t, reload(file("2m", "")))
	got := inside.Of(f.Registry).Config()
	testkit.Equal(t, "in force", fmt.Sprint(f.Names(), got.Default, got.KeepFailed, got.Pools["email"].StuckAfter), "[email own]own1h0m0s 1h0m0s")
	testkit.Equal(t, "max", f.pool("email").Settings().Max, 9)
	testkit.Equal(t, "schedules", fmt.Sprint(got.Schedules), fmt.Sprint(map[string]config.Schedule{
		"own": {FixedDelay: time.Hour}, "off": {FixedRate: 2 * time.Minute, Disabled: true}, "retimed": {FixedRate: 2 * time.Minute},
	}))
	testkit.Equal(t, "warning", f.loggedOnce(zap.WarnLevel, "")["schedule"], "retimed")
}

func TestEditThatCodesScheduleCannotSurviveChangesNothing(t *testing.T) {
	cfg := loadFile(t, "pools: {email: {core: 1}, audit: {}}")
	cfg.Schedules = map[string]config.Schedule{"own": {Pool: "audit", FixedRate: time.Minute}}
	f := fixtureOf(t, cfg)
	reload := f.watcher()
	testkit.Mentions(t, reload(loadFile(t, "pools: {email: {core: 2}}")), "changes that code made", "executors.schedules.own.pool")
	testkit.Equal(t, "core", f.pool("email").Settings().Core, 1)
	testkit.NoError(t, reload(loadFile(t, "pools: {email: {core: 2}, audit: {}}")))
	testkit.Equal(t, "core", f.pool("email").Settings().Core, 2)
}

func TestCodeCanApplyAndTakeBackItsOwnChanges(t *testing.T) {
	const file = "pools: {email: {core: 1, max: 4}}"
	withMax := func(cfg *config.Config, n int) *config.Config {
		return changeEmail(cfg, func(p *config.Pool) { p.Max = n })
	}
	cfg := loadFile(t, file)
	f := fixtureOf(t, withMax(cfg, 9))
	apply := func(what string, cfg *config.Config, want int) {
		t.Helper()
		testkit.NoError(t, f.Apply(cfg))
		testkit.Equal(t, "max after "+what, f.pool("email").Settings().Max, want)
	}
	apply("the file's value is put back", withMax(cfg, 4), 4)
	apply("a change", withMax(cfg, 7), 7)
	apply("a new reading without the change", loadFile(t, file), 4)
	apply("the change again", withMax(loadFile(t, file), 7), 7)
	f.reconfigureEmail(func(s *executor.Settings) { s.Max = 20 })
	apply("a reload that repeats the change", withMax(loadFile(t, file), 7), 20)
}

func TestDerivedValueReplacesOneFromCodeOnlyOnAConflict(t *testing.T) {
	for _, c := range []struct {
		before, after string
		change        func(*executor.Settings)
		want          string // core, max and maxBackoff
	}{
		{"core: 4", "core: 6", func(s *executor.Settings) { s.Max = 50 }, "6 50 1m0s"},
		{"core: 4", "core: 6", func(s *executor.Settings) { s.Max = 5 }, "6 6 1m0s"},
		{"core: 4", "core: 2, retry.backoff: 2m", func(*executor.Settings) {}, "2 2 2m0s"},
		{"core: 4", "core: 6, max: 6", func(s *executor.Settings) { s.Max = 50 }, "6 6 1m0s"},
		{"core: 4, max: 8", "core: 4", func(s *executor.Settings) { s.Max = 50 }, "4 4 1m0s"},
		{"max: 4", "max: 6", func(s *executor.Settings) { s.Core, s.Max = 2, 50 }, "2 6 1m0s"},
		{"core: 4", "core: 4, retry.backoff: 2m", func(s *executor.Settings) { s.Retry.MaxBackoff = time.Hour }, "4 4 1h0m0s"},
	} {
		for _, inConfig := range []bool{false, true} {
			cfg, edited := loadFile(t, "pools: {email: {"+c.before+"}}"), loadFile(t, "pools: {email: {"+c.after+"}}")
			if inConfig {
				changeEmail(cfg, func(p *config.Pool) { c.change(&p.Settings) })
			}
			f := fixtureOf(t, cfg)
			apply := f.watcher()
			if !inConfig {
				f.reconfigureEmail(c.change)
				apply = f.Apply
			}
			testkit.NoError(t, apply(edited))
			s := f.pool("email").Settings()
			testkit.Equal(t, c.before+" to "+c.after, fmt.Sprint(s.Core, s.Max, s.Retry.MaxBackoff), c.want)
		}
	}
}

func TestCodesTimingGivesWayWholeAndItsScheduleStaysOff(t *testing.T) {
	const file = "default: email, pools: {email: {}}, schedules.s.fixedRate: 1m"
	cfg := loadFile(t, file)
	cfg.Schedules["s"] = config.Schedule{Cron: "@daily", Disabled: true}
	f := fixtureOf(t, cfg)
	testkit.NoError(t, f.watcher()(loadFile(t, file+", schedules.s.initialDelay: 5s")))
	testkit.Equal(t, "schedule", inside.Of(f.Registry).Config().Schedules["s"],
		config.Schedule{FixedRate: time.Minute, InitialDelay: 5 * time.Second, Disabled: true})
	testkit.Equal(t, "warning", f.loggedOnce(zap.WarnLevel, "gives way")["schedule"], "s")
}

func TestEditOfPausedWinsAndLogsThePoolsRealState(t *testing.T) {
	f := fixtureOf(t, changeEmail(loadFile(t, "pools: {email: {}, audit: {}}"), func(p *config.Pool) { p.Paused = true }))
	f.pool("email").Resume()
	f.pool("audit").Pause()
	testkit.NoError(t, f.watcher()(loadFile(t, "pools: {email: {paused: true}, audit: {paused: true}}")))
	testkit.Equal(t, "paused", f.pool("email").Stats().Paused, true)
	testkit.Equal(t, "log", fmt.Sprint(f.logged("")), "[map[new:true old:false pool:email setting:paused]]")
}

func TestConcurrentAppliesLoseNeitherAnEditNorAReconfigure(t *testing.T) {
	f := newFixture(t, "email: {core: 1, max: 4}")
	f.reconfigureEmail(func(s *executor.Settings) { s.QueueCapacity = 7 })
	var versions []*config.Config
	for i := range 8 {
		versions = append(versions, parse(t, fmt.Sprintf("email: {core: %d, max: %d, paused: %t}", 1+i&1, 4+i&2, i&4 > 0)))
	}
	for range 20 {
		var appliers sync.WaitGroup
		for _, cfg := range versions {
			appliers.Go(func() { testkit.Equal(t, "Apply", f.Apply(cfg), nil) })
		}
		appliers.Wait()
		want := inside.Of(f.Registry).Config().Pools["email"]
		want.QueueCapacity = 7
		testkit.Equal(t, "settings", f.pool("email").Settings(), want.Settings)
		testkit.Equal(t, "paused", f.pool("email").Stats().Paused, want.Paused)
	}
}

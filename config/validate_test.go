package config_test

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/executor"
)

func TestValidateNamesEachFaultByItsPath(t *testing.T) {
	wantError(t, (*config.Config)(nil).Validate(), "nil")
	wantError(t, new(config.Config).Validate(), "executors.pools: no pools")

	wrong := config.DefaultPool()
	wrong.Core, wrong.Max, wrong.Policy, wrong.StuckAfter, wrong.AwaitTermination = 3, 2, 9, -time.Second, -time.Second
	cfg := config.Config{Default: "c", Pools: map[string]config.Pool{"a": wrong, "A": {}, "b b": config.DefaultPool()}}
	wantError(t, cfg.Validate(), "executors.pools.A.max: found 0", "differ only", "a.policy", "a.stuckAfter: found -1s",
		"a.awaitTermination", "a.core: core (3) is above max (2)", `pool name "b b"`, "executors.default")
}

func TestValidateTakesTheMapKeyForTheNameAndChangesNothing(t *testing.T) {
	cfg := mustParse(t, emailPool("core: 1"))
	cfg.Pools["copy"], cfg.Pools["unnamed"] = cfg.Pools["email"], config.DefaultPool()
	if err := cfg.Validate(); err != nil {
		t.Fatal(err)
	}
	if cfg.Pools["copy"] != cfg.Pools["email"] || cfg.Pools["unnamed"] != config.DefaultPool() {
		t.Errorf("the pools became %+v", cfg.Pools)
	}
}

func TestValidateAgreesWithTheExecutor(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	count := func() int { return []int{-1, 0, 0, 1, 1, 2, 2, 5, executor.Unbounded}[random.IntN(9)] }
	accepted := 0
	for range 5000 {
		settings := executor.Settings{
			Name: "a", Core: count(), Max: count(), QueueCapacity: count(), KeepAlive: time.Duration(count()),
			AllowCoreTimeout: random.IntN(2) == 0, TaskTimeout: time.Duration(count()), QueueTimeout: time.Duration(count()),
			Policy: executor.Policy(random.IntN(7) - 1), Order: executor.Order(count()), Growth: executor.Growth(count()),
		}
		ours := (&config.Config{Pools: map[string]config.Pool{"a": {Settings: settings}}}).Validate()
		if _, theirs := executor.New(settings); (ours == nil) != (theirs == nil) {
			t.Fatalf("%+v: Validate says %v, but executor.New says %v", settings, ours, theirs)
		}
		if ours == nil {
			accepted++
		}
	}
	if accepted < 100 {
		t.Errorf("only %d of the settings were valid", accepted)
	}
}

package config_test

import (
	"math"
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
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	count := func() int { return []int{-1, 0, 0, 1, 1, 2, 2, 5, executor.Unbounded}[random.IntN(9)] }
	// Each of these is mostly legal, or hardly any settings would be valid as a whole.
	rarely := func(wrong, legal []float64) float64 {
		if random.IntN(15) == 0 {
			return wrong[random.IntN(len(wrong))]
		}
		return legal[random.IntN(len(legal))]
	}
	amount := func() int { return int(rarely([]float64{-1}, []float64{0, 1, 5})) }
	accepted := 0
	for range 20_000 {
		settings := executor.Settings{
			Name: "a", Core: count(), Max: count(), QueueCapacity: count(), KeepAlive: time.Duration(count()),
			AllowCoreTimeout: random.IntN(2) == 0, TaskTimeout: time.Duration(count()), QueueTimeout: time.Duration(count()),
			Policy: executor.Policy(random.IntN(7) - 1), Order: executor.Order(count()), Growth: executor.Growth(count()),
			QueueCapacityPerKey: amount(),
			RateLimit:           executor.Rate{Tasks: amount(), Per: time.Duration(amount()), Burst: amount()},
			Retry: executor.Retry{
				Attempts: amount(), Backoff: time.Duration(amount()), MaxBackoff: time.Duration(amount()),
				Multiplier: rarely([]float64{-1, 0.5, math.Inf(1), math.NaN()}, []float64{0, 1, 2.5}),
				Jitter:     rarely([]float64{-0.1, 1.1, math.Inf(1), math.NaN()}, []float64{0, 0.2, 1}),
			},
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

func TestValidateChecksRetriesAndRates(t *testing.T) {
	validate := func(settings executor.Settings) error {
		settings.Max = 1
		return (&config.Config{Pools: map[string]config.Pool{"a": {Settings: settings}}}).Validate()
	}
	for settings, fault := range map[executor.Settings]string{
		{Retry: executor.Retry{Attempts: -1}}:            "a.retry.attempts: found -1",
		{Retry: executor.Retry{Backoff: -1}}:             "a.retry.backoff",
		{Retry: executor.Retry{MaxBackoff: -1}}:          "a.retry.maxBackoff",
		{Retry: executor.Retry{Multiplier: 0.5}}:         "a.retry.multiplier",
		{Retry: executor.Retry{Multiplier: math.Inf(1)}}: "a.retry.multiplier",
		{Retry: executor.Retry{Multiplier: math.NaN()}}:  "a.retry.multiplier",
		{Retry: executor.Retry{Jitter: 1.1}}:             "a.retry.jitter",
		{Retry: executor.Retry{Jitter: math.NaN()}}:      "a.retry.jitter",
		{RateLimit: executor.Rate{Tasks: 1}}:             "a.rateLimit: found 1/0s",
		{RateLimit: executor.Rate{Per: 1}}:               "a.rateLimit",
		{RateLimit: executor.Rate{Tasks: -1, Per: -1}}:   "a.rateLimit",
		{RateLimit: executor.Rate{Burst: -1}}:            "a.rateBurst",
		{QueueCapacityPerKey: -1}:                        "a.queueCapacityPerKey",
	} {
		wantError(t, validate(settings), fault)
	}
	for _, legal := range []executor.Settings{
		{},
		{RateLimit: executor.Rate{Burst: 5}},
		{Retry: executor.Retry{Backoff: 2, MaxBackoff: 1, Multiplier: 1, Jitter: 1}},
	} {
		if err := validate(legal); err != nil {
			t.Errorf("%+v: %v", legal, err)
		}
	}
}

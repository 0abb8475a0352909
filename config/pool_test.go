package config_test

import (
	"runtime"
	"testing"
	"time"

	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/executor"
)

func TestRetryIsOverriddenKeyByKey(t *testing.T) {
	t.Setenv("EXECUTORS_POOLS_EMAIL_RETRY_MAX_BACKOFF", "4s")
	t.Setenv("EXECUTORS_POOLS_AUDIT_RETRY", "9")
	t.Setenv("EXECUTORS_DEFAULTS_RETRY_MULTIPLIER", "3")
	cfg := mustParse(t, emailPool("retry: {attempts: 2, backoff: 2s}")+"    audit:\n  defaults: {retry: {attempts: 7, jitter: 0}}\n"+
		"---\n"+emailPool("retry: 5"))
	for name, want := range map[string]executor.Retry{
		"email": {Attempts: 5, Backoff: 2 * time.Second, Multiplier: 3, MaxBackoff: 4 * time.Second},
		"audit": {Attempts: 9, Backoff: time.Second, Multiplier: 3, MaxBackoff: time.Minute},
	} {
		if got := cfg.Pools[name].Retry; got != want {
			t.Errorf("%s has %+v, want %+v", name, got, want)
		}
	}
}

func TestAPoolsOwnAttemptsBeatMergedOnesInEitherForm(t *testing.T) {
	for _, text := range []string{
		"a: &a {retry: 2}\n" + emailPool("<<: *a", "retry.attempts: 5"),
		"a: &a {retry: 2}\n" + emailPool("<<: *a") + "executors.pools.email.retry: 5",
		"a: &a {retry: {attempts: 2}}\n" + emailPool("<<: *a", "retry: 5"),
	} {
		if got := mustParse(t, text).Pools["email"].Retry.Attempts; got != 5 {
			t.Errorf("%q gave %d attempts", text, got)
		}
	}
}

func TestARateAndItsBurstAreSetApart(t *testing.T) {
	cfg := mustParse(t, "executors: {defaults: {rateLimit: 2/s}, pools: {a: , b: {rateBurst: 3}, c: {rateLimit: none}}}")
	for name, want := range map[string]executor.Rate{
		"a": {Tasks: 2, Per: time.Second, Burst: 1}, "b": {Tasks: 2, Per: time.Second, Burst: 3}, "c": {},
	} {
		if got := cfg.Pools[name].RateLimit; got != want {
			t.Errorf("%s has %+v, want %+v", name, got, want)
		}
	}
}

func TestAMaxThatMeansNoLimitDoesNotBecomeTheCore(t *testing.T) {
	cpus := runtime.GOMAXPROCS(0)
	for keys, want := range map[string]executor.Settings{
		"{maxPoolSize: 2147483647}":              {Core: cpus, Max: 2147483647, Growth: executor.Eager},
		"{max: 999999999, prestart: true}":       {Core: cpus, Max: 999999999, Growth: executor.Eager},
		"{max: 2147483647, growth: queue-first}": {Core: cpus, Max: 2147483647},
		"{max: 2147483647, core: 3}":             {Core: 3, Max: 2147483647},
		"{max: 1_000_000}":                       {Core: 1_000_000, Max: 1_000_000},
	} {
		got := mustParse(t, emailPool(keys)).Pools["email"]
		if wantSize(t, got, want.Core, want.Max); got.Growth != want.Growth {
			t.Errorf("%s gave the growth %v", keys, got.Growth)
		}
	}
}

func TestAtMostAMillionWorkersArePrestartedInAll(t *testing.T) {
	const pools = "executors:\n  defaults: {prestart: true}\n  pools: {a: {core: 400_000}, b: {max: 600_000}, c: {core: 9, prestart: false}}"
	cfg := mustParse(t, pools)
	wantParseError(t, pools+"\n---\nexecutors.pools.c.prestart: true", ":2:24: executors.pools.b.prestart", "a million", "this one 600000")

	huge := config.DefaultPool()
	huge.Core, huge.Max, huge.Prestart = executor.Unbounded-1, executor.Unbounded, true
	cfg.Pools["d"], cfg.Pools["e"] = huge, huge
	wantError(t, cfg.Validate(), "executors.pools.d.prestart", "a million")
}

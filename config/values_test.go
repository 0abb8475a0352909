package config_test

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/describe"
)

func TestAPoolWithoutKeysGetsTheDefaults(t *testing.T) {
	cpus := runtime.GOMAXPROCS(0)
	want := config.Pool{
		Settings: executor.Settings{
			Name: "email", Core: cpus, Max: cpus, QueueCapacity: 1000, KeepAlive: time.Minute, ThreadNamePrefix: "email-",
			Retry: executor.Retry{Attempts: 1, Backoff: time.Second, Multiplier: 2, MaxBackoff: time.Minute, Jitter: 0.2},
		},
		AwaitTermination: 10 * time.Second, WaitForTasksToCompleteOnShutdown: true,
	}
	for _, body := range []string{"", "{}", "core:", "core: ~", `threadNamePrefix: ""`, `policy: " "`, "max: ${TEST_UNSET:}"} {
		if got := mustParse(t, emailPool(body)).Pools["email"]; got != want {
			t.Errorf("%q gave %+v", body, got)
		}
	}
}

func TestEveryKeyReachesItsOwnField(t *testing.T) {
	got := mustParse(t, emailPool("core: 2", "max: 3", "queueCapacity: 4", "keepAlive: 5s", "allowCoreTimeout: true",
		"threadNamePrefix: m", "policy: block", "order: lifo", "growth: eager", "taskTimeout: 6s", "queueTimeout: 7s",
		"stuckAfter: 8s", "awaitTermination: 9s", "waitForTasksToCompleteOnShutdown: false", "prestart: true",
		"retry: {attempts: 10, backoff: 11s, multiplier: 1.2, maxBackoff: 13s, jitter: 0.14}",
		"rateLimit: 15/16s", "rateBurst: 17", "queueCapacityPerKey: 18", "maxPerKey: 19", "paused: true", "durable: true")).Pools["email"]
	want := config.Pool{
		Settings: executor.Settings{
			Name: "email", Core: 2, Max: 3, QueueCapacity: 4, KeepAlive: 5 * time.Second, AllowCoreTimeout: true,
			ThreadNamePrefix: "m", Policy: executor.Block, Order: executor.LIFO, Growth: executor.Eager,
			TaskTimeout: 6 * time.Second, QueueTimeout: 7 * time.Second,
			Retry:     executor.Retry{Attempts: 10, Backoff: 11 * time.Second, Multiplier: 1.2, MaxBackoff: 13 * time.Second, Jitter: 0.14},
			RateLimit: executor.Rate{Tasks: 15, Per: 16 * time.Second, Burst: 17}, QueueCapacityPerKey: 18, MaxPerKey: 19,
		},
		Prestart: true, StuckAfter: 8 * time.Second, AwaitTermination: 9 * time.Second, Paused: true, Durable: true,
	}
	if got != want {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestKeysAndValuesAreReadAsPeopleSpellThem(t *testing.T) {
	cpus := runtime.GOMAXPROCS(0)
	for meaning, spellings := range map[string][]string{
		"core: 10":                 {"CORE: 10", "corePoolSize: 010", `core-size: "10"`, "core_pool_size: 1_0", "core: +10", "max: 10", "core: !!str 10"},
		"max: 10":                  {"maxPoolSize: 10", "MAX_SIZE: ' 10 '", "core: 10"},
		"core: 1":                  {"core: cpu-5000", "core: cpu/5000"},
		"queueCapacity: unbounded": {"queue-capacity: Unbounded"},
		"queueCapacity: 0":         {"queueCapacity: 00"},
		"keepAlive: 1m30s": {
			"keepAlive: 90s", "keep-alive: PT1M30S", "keepAlive: pt90s", "keepAlive: 1.5m", "keepAlive: 90 S", "keepAlive: 1m 30s",
			"keepAlive: 90_000ms", "keepAliveSeconds: 90", `keep_alive_seconds: "090"`, "keepAliveSeconds: 90s",
		},
		"keepAlive: 36h":         {"keepAlive: 1.5d", "keepAlive: 1d12h", "keepAlive: P1DT12H"},
		"keepAlive: 48h":         {"keepAlive: 2d", "keepAlive: P2D"},
		"keepAlive: 500ms":       {"keepAlive: PT0.5S", "keepAlive: PT0,5S"},
		"keepAlive: 0s":          {"keepAlive: 0", "keepAlive: PT0S", "keepAliveSeconds: 0"},
		"awaitTermination: 20s":  {"awaitTerminationSeconds: 20"},
		"taskTimeout: none":      {"taskTimeout: 0", "taskTimeout: None", "taskTimeout: off"},
		"allowCoreTimeout: true": {"allowCoreThreadTimeOut: TRUE", "allow-core-thread-timeout: yes", `allowCoreTimeout: "on"`},
		"prestart: true":         {"prestartAllCoreThreads: true"},
		"policy: caller-runs": {
			"policy: CALLER_RUNS", "policy: callerRuns", "rejectedExecutionHandler: CallerRunsPolicy", "policy: CALLER_RUNS_POLICY",
			"policy: ThreadPoolExecutor.CallerRunsPolicy", "policy: java.util.concurrent.ThreadPoolExecutor$CallerRunsPolicy",
		},
		"retry.attempts: 5":         {"retry: 5", `RETRY: "5"`, "retry: {max-attempts: 5}", "retry.attempts: 5", "retry: ${TEST_UNSET:5}"},
		"retry.attempts: 1":         {"retry: none", "retry: {}", "retry:"},
		"retry.backoff: 2s":         {"retry: {delay: PT2S}", "retry_backoff: 2s"},
		"retry.maxBackoff: none":    {"retry: {max-backoff: none}", "retry.maxDelay: 0"},
		"retry.multiplier: 1.5":     {"retry: {multiplier: 1.50}"},
		"retry.jitter: 0.5":         {"retry: {jitter: .5}"},
		"rateLimit: 20/s":           {"rate-limit: 20 / S", "rateLimit: 20/1s", "rateLimit: 20/sec", "rateLimit: 20/second", "rateLimit: 20/PT1S"},
		"rateLimit: 1000/m":         {"rateLimit: 1_000/min", "rateLimit: 1000/60s"},
		"rateLimit: 5/10s":          {"RATE_LIMIT: 5/10 s"},
		"rateLimit: 1/d":            {"rateLimit: 1/day", "rateLimit: 1/24h"},
		"rateLimit: none":           {"rateLimit: None", "rateLimit: off"},
		"queueCapacityPerKey: none": {"queue-capacity-per-key: none", "queueCapacityPerKey: unbounded"},
		"policy: discard-oldest":    {"policy: DiscardOldestPolicy"},
		"order: priority":           {"order: PRIORITY"},
		`threadNamePrefix: "010"`:   {"threadNamePrefix: 010"},
		"threadNamePrefix: почта-":  {"threadNamePrefix: |\n        почта-"},

		fmt.Sprint("core: ", cpus):     {"core: cpu", "core: CPUs"},
		fmt.Sprint("core: ", 2*cpus+1): {"core: 2*cpu+1", "core: cpu * 2 + 1"},
	} {
		key, value, _ := strings.Cut(meaning, ": ")
		for _, spelling := range spellings {
			got := describe.Settings(mustParse(t, emailPool(spelling)).Pools["email"])
			if !slices.Contains(got, describe.Setting{Key: key, Value: value}) {
				t.Errorf("%q gave %v, want %s", spelling, got, meaning)
			}
		}
	}
}

func TestAWrongValueIsRefusedWithItsPlaceAndTheFix(t *testing.T) {
	for line, fragments := range map[string][]string{
		"core: 2.9":                              {`:4:13: executors.pools.email.core: found "2.9", want a whole number`, "fraction"},
		"core: 4.0":                              {"fraction"},
		"core: -1":                               {`found "-1"`, "0 or more"},
		"core: 0x10":                             {"want a whole number"},
		"core: 1e3":                              {"want a whole number"},
		"core: 1 0":                              {"want a whole number"},
		"core: 2 0*cpu":                          {"want a whole number"},
		"core: unbounded":                        {`found "unbounded", want a whole number`},
		"core: 0":                                {"max must be set"},
		"core: [4]":                              {"found a list"},
		"core: !ENV 4":                           {`the tag "!ENV"`},
		"core: cpu/0":                            {"divided by 0"},
		"core: 99999999999*cpu":                  {"too large"},
		"max: 99999999999999999999":              {"too large"},
		"max: 0":                                 {"1 or more"},
		"max: unbounded":                         {"core must be set"},
		"queueCapacity: -1":                      {"or unbounded"},
		"queueCapacity: 1,000":                   {"1_000"},
		"queueCapacity: 1.000":                   {"1_000"},
		"queueCapacity: unbouned":                {`did you mean "unbounded"?`},
		"keepAlive: 60":                          {"ambiguous", "60s", "60ms"},
		"keepAlive: -1s":                         {"0 or more"},
		"keepAlive: 1 30s":                       {"want a duration"},
		"keepAlive: P1M":                         {"want a duration"},
		"keepAlive: PT":                          {"want a duration"},
		"keepAlive: 200000d":                     {"too large"},
		"keepAliveSeconds: 1.5":                  {"fraction"},
		"awaitTermination: true":                 {"waitForTasksToCompleteOnShutdown"},
		"awaitTermination: 1":                    {"ambiguous"},
		"prestart: ture":                         {`did you mean "true"?`},
		"policy: CallerRunPolicy":                {`did you mean "caller-runs"?`},
		"policy: ｂｌｏｃｋ":                          {`did you mean "block"?`},
		"order: random":                          {"want fifo, lifo, priority or fair"},
		"queueCapcity: 1":                        {`:4:7: executors.pools.email.queueCapcity: unknown key`, `did you mean "queueCapacity"?`},
		"colour: red":                            {"want core, max, queueCapacity"},
		"pool: {core-size: 4}":                   {"poolhouse import"},
		"core.size: 4":                           {"takes a value"},
		"core:4":                                 {"a colon and a space"},
		`"a\nb": 1`:                              {`executors.pools.email."a\nb"`},
		"{core: 5, max: 4}":                      {"email.core: core (5) is above max (4)"},
		"core: ${TEST_UNSET}":                    {":4:13", `"TEST_UNSET" is not set`},
		"core: ${TEST_UNSET:-4}":                 {`came from "${TEST_UNSET:-4}"`, "shell"},
		"core: ${TEST_UNSET":                     {"not closed"},
		"core: ${:4}":                            {"no name"},
		"{core: ${TEST_UNSET:4}}":                {":4:1", "put a placeholder in quotes"},
		"{keepAlive: 0, allowCoreTimeout: true}": {"allowCoreTimeout needs"},
		"{queueCapacity: 0, policy: discard-oldest}": {"needs a queue"},

		"retry: 0":                           {`:4:14: executors.pools.email.retry.attempts: found "0"`, "1 (no retry) or more"},
		"retry: true":                        {"the number of attempts"},
		"retry: [5]":                         {"found a list"},
		"retry: {attempts: -1}":              {"or more"},
		"retry: {backoff: 1000}":             {"retry.backoff", "ambiguous"},
		"retry: {multiplier: 0.5}":           {"1 (equal waits) or more"},
		"retry: {multiplier: .inf}":          {"want a number"},
		"retry: {jitter: NaN}":               {"from 0 to 1"},
		"retry: {jitter: 20%}":               {"0.2 for 20%"},
		"retry.jitter: 0,2":                  {"decimal point"},
		"retry: {atempts: 2}":                {"email.retry.atempts: unknown key", `did you mean "attempts"?`},
		"retry: {core: 2}":                   {"want attempts, backoff"},
		"retry: {attempts: {a: 1}}":          {"found a mapping"},
		"{retry: 2, retry.attempts: 3}":      {"set twice"},
		"attempts: 2":                        {`did you mean "retry.attempts"?`},
		"retries: 2":                         {`did you mean "retry"?`},
		"rateLimit: 20":                      {"20/s", "the time is missing"},
		"rateLimit: 0/s":                     {"paused: true"},
		"rateLimit: 0.5/s":                   {"1/2s"},
		"rateLimit: -1/s":                    {"above 0"},
		"rateLimit: 5/0s":                    {"above 0"},
		"rateLimit: 5/10":                    {"ambiguous"},
		"rateLimit: 5/month":                 {"100/m"},
		"rateBurst: 0":                       {"1 or more"},
		"queueCapacityPerKey: 0":             {"1 or more, or none"},
		"store: sqlite:a.db":                 {"directly under executors"},
		"{core: 2000000000, prestart: true}": {":4:36", "more than a million workers"},
	} {
		t.Run(line, func(t *testing.T) { wantParseError(t, emailPool(line), fragments...) })
	}
}

package springboot_test

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/poolhouse/poolhouse/cmd/poolhouse/internal/springboot"
	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/executor"
)

func importText(t *testing.T, text string, profiles ...string) (yaml, warnings string, err error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "application.yml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	yaml, list, err := springboot.Import([]string{path}, profiles)
	return yaml, fmt.Sprint(list), err
}

func readBack(t *testing.T, yaml string, err error) *config.Config {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	cfg, err := config.Parse([]byte(yaml))
	if err != nil {
		t.Fatalf("%v\nin:\n%s", err, yaml)
	}
	return cfg
}

func TestAWholeFileBecomesPools(t *testing.T) {
	yaml, warnings, err := springboot.Import([]string{"testdata/application.yml"}, []string{"prod"})
	cfg := readBack(t, yaml, err)
	want := map[string]config.Pool{
		"execution": {
			Settings: executor.Settings{
				Name: "execution", Core: 4, Max: 64, QueueCapacity: 100, KeepAlive: 5 * time.Second,
				AllowCoreTimeout: true, ThreadNamePrefix: "orders: #", Retry: config.DefaultPool().Retry,
			},
			AwaitTermination: 20 * time.Second, WaitForTasksToCompleteOnShutdown: true,
		},
		"execution-one": {
			Settings: executor.Settings{
				Name: "execution-one", Core: 8, Max: executor.Unbounded, KeepAlive: time.Minute,
				AllowCoreTimeout: true, ThreadNamePrefix: "task-", Retry: config.DefaultPool().Retry,
			},
			AwaitTermination: 30 * time.Second, WaitForTasksToCompleteOnShutdown: true,
		},
		"scheduling": {
			Settings: executor.Settings{
				Name: "scheduling", Core: 1, Max: 1, QueueCapacity: executor.Unbounded, KeepAlive: time.Minute, ThreadNamePrefix: "cron-",
				Retry: config.DefaultPool().Retry,
			},
			AwaitTermination: 30 * time.Second, WaitForTasksToCompleteOnShutdown: true,
		},
	}
	if cfg.Default != "execution" || !maps.Equal(cfg.Pools, want) {
		t.Errorf("got:\n%s", yaml)
	}
	var paths []string
	for _, warning := range warnings {
		paths = append(paths, strings.TrimPrefix(warning.Path, "spring.task.execution."))
	}
	if !slices.Equal(paths, []string{"spring.task.scheduling", "pool.keep-alive", "simple.concurrency-limit"}) {
		t.Errorf("the warnings are %v", warnings)
	}
}

func TestValuesKeepBootsMeaning(t *testing.T) {
	for _, c := range []struct{ boot, ours, warning string }{
		{"", "queueCapacity: unbounded", ""},
		{"pool.max-size: 2147483647", "max: unbounded", ""},
		{"pool.queueCapacity: 0", "queueCapacity: 0", ""},
		{"pool.queue-capacity: ${Q:-1}", `queueCapacity: "${Q:0}"`, ""},
		{"pool.keep-alive: 60", "keepAlive: 60ms", "milliseconds"},
		{"pool.keep-alive: ${A:${B:500}}", `keepAlive: "${A:${B:500ms}}"`, "milliseconds"},
		{"pool.keep-alive: ${A:30}s", `keepAlive: "${A:30}s"`, ""},
		{"pool.keep-alive: ${A}", `keepAlive: "${A}"`, "must now hold a unit"},
		{"pool.core-size: ${A:}", `core: "${A:8}"`, ""},
		{"pool.core-size: ${app.core-size:2}", `core: "${APP_CORESIZE:${app.core-size:2}}"`, "APP_CORE_SIZE"},
		{"pool.keep-alive: ${KA:5s}", `keepAlive: "${KA:5s}"`, "must now hold a unit"},
		{"pool.keep-alive: ${A}${B}", `keepAlive: "${A}${B}"`, "must now hold a unit"},
		{"pool.keep-alive: ${A:5}000", `keepAlive: 5s`, "variables are not read"},
		{"pool.keep-alive: 1500ms", "keepAlive: 1.5s", "whole seconds"},
		{"pool.core-size: 010", "core: 8\n", ""},
		{"pool.core-size: 0x100", "core: 256\n", ""},
		{"pool.core-size: 0b11", "core: 3\n", ""},
		{"pool.core-size: 1_0", "core: 10\n", ""},
		{"pool.core-size: 1:30", "core: 90\n", ""},
		{"pool.core-size: 09", "core: 9\n", ""},
		{"pool.core-size: '010'", "core: 10\n", ""},
		{"pool.core-size: '#10'", "core: 16\n", ""},
		{"pool.core-size: ${A:010}", `core: "${A:10}"`, ""},
		{"pool.core-size: ${A:0x10}", `core: "${A:16}"`, ""},
		{"pool: {core-size: '${A:9}', max-size: 4}", "max: 4", "unless a variable is set, core (9) is above max (4)"},
		{"pool.core-size: 2\n---\nspring.task.execution.pool.core-size:", "core: 8", "empty"},
		{"thread-name-prefix: on", `threadNamePrefix: "true"`, ""},
		{"thread-name-prefix: @project.name@-", `threadNamePrefix: "@project.name@-"`, "Maven"},
		{"shutdown.await-termination: false", "waitForTasksToCompleteOnShutdown: true\n      awaitTermination: 30s", "the pool drains"},
		{"shutdown.await-termination: ${W:false}", "waitForTasksToCompleteOnShutdown: true", `variable "W"`},
		{"shutdown.await-termination: true", "waitForTasksToCompleteOnShutdown: true", "has a period"},
		{"shutdown.await-termination-period: 1m", "awaitTermination: 1m", "unless await-termination is true"},
		{"\nspring.lifecycle.timeout-per-shutdown-phase: 45s", "awaitTermination: 45s", ""},
		{`thread-name-prefix: "a\nmax: 1"`, `threadNamePrefix: "a\nmax: 1"`, ""},
		{`thread-name-prefix: "null"`, `threadNamePrefix: "null"`, ""},
		{"pool.core-sise: 2", "core: 8", `did you mean "pool.core-size"?`},
	} {
		yaml, warnings, err := importText(t, "spring.task.execution:\n  "+c.boot)
		if err != nil || !strings.Contains(yaml, " "+c.ours) || !strings.Contains(warnings, c.warning) || (c.warning == "") != (warnings == "[]") {
			t.Errorf("%s gave %v, %s and:\n%s", c.boot, err, warnings, yaml)
		}
	}
}

func TestProfilesChooseDocumentsAsInBoot(t *testing.T) {
	for _, c := range []struct {
		shared, condition, chosen string
		applies                   bool
	}{
		{"", "config.activate.on-profile: prod", "", false},
		{"", "config.activate.on-profile: default", "", true},
		{"", "config.activate.on-profile: dev, prod", "prod", true},
		{"", "config.activate.on-profile: [dev, prod]", "prod", true},
		{"", "config.activate.on-profile: '!prod'", "prod", false},
		{"", "config.activate.on-profile: prod & !(eu | uk)", "prod us", true},
		{"", "config.activate.on-profile: prod & !(eu | uk)", "prod uk", false},
		{"", "config.activate.on-cloud-platform: kubernetes", "", false},
		{"", "config.activate.on-profile[0]: prod", "", false},
		{"", "config.activate: {'on-profile[0]': dev, 'on-profile[1]': prod}", "prod", true},
		{"", "config.activate.on-profile: {'[0]': prod}", "dev", false},
		{"", "config.activate.on-profile: []", "", true},
		{"", "profiles[0]: prod", "dev", false},
		{"spring.profiles.active[0]: prod", "profiles: prod", "", true},
		{"spring.profiles.default[0]: prod", "profiles: prod", "", true},
		{"spring.profiles.include[0]: db", "profiles: db", "dev", true},
		{"spring.profiles.group.prod[0]: db", "profiles: db", "prod", true},
		{"spring.profiles.group.Prod: db", "profiles: db", "prod", false},
		{"spring.profiles.group.prod: db\n---\nspring.profiles.group.prod: mq", "profiles: db", "prod", false},
		{"spring.profiles.include: a\n---\nspring.profiles.include: b", "profiles: a & b", "", true},
		{"spring.profiles.active: [a, b]\n---\nspring.profiles.active[0]: c", "profiles: b", "", false},
		{"stage: prod\nspring.profiles.active: ${stage:dev}", "profiles: prod", "", true},
		{"", "profiles: prod", "prod", true},
		{"", "profiles: prod", "dev", false},
		{"spring.profiles.active: ${P:prod}", "profiles: prod", "", true},
		{"spring.profiles.active: prod", "profiles: prod", "dev", false},
		{"spring.profiles.include: db", "profiles: db", "dev", true},
		{"spring.profiles.group: {prod: [db], db: prod}", "profiles: db", "prod", true},
	} {
		text := c.shared + "\nspring.task.execution.pool.core-size: 1\n---\nspring:\n  task.execution.pool.coreSize: 2\n  " + c.condition
		yaml, _, err := importText(t, text, strings.Fields(c.chosen)...)
		if applied := readBack(t, yaml, err).Pools["execution"].Core == 2; applied != c.applies {
			t.Errorf("%+v: applied is %v", c, applied)
		}
	}
}

func TestMavenTokensElsewhereInTheFileAreIgnored(t *testing.T) {
	const text = "\uFEFFname: @a.b@\nabout: @a@ by @b@ # it's Maven's\nlist:\n  - @c@\nspring.task.execution.pool.core-size: 3\n"
	for _, lineEnd := range []string{"\n", "\r\n", "\r"} {
		yaml, _, err := importText(t, strings.ReplaceAll(text, "\n", lineEnd))
		if core := readBack(t, yaml, err).Pools["execution"].Core; core != 3 {
			t.Errorf("with %q, core is %d", lineEnd, core)
		}
	}
}

func TestAProfileThatMatchesNothingIsPointedOut(t *testing.T) {
	if _, warnings, _ := importText(t, "spring.task.execution:", "prdo"); !strings.Contains(warnings, `profile "prdo"`) {
		t.Errorf("the warnings are %s", warnings)
	}
}

func TestWhatCannotBeImportedIsAnError(t *testing.T) {
	for text, want := range map[string]string{
		"server.port: 80": "no spring.task.execution block",
		"spring.task.execution.pool.core-size: many":                   `:1:39: spring.task.execution.pool.core-size: found "many"`,
		"spring.task.execution.pool.core-size: ${A:2.5}":               "fraction",
		"spring.task.execution.pool.max-size: 4":                       "core (8) is above max (4)",
		"spring.task.execution.pool: {core-size: 1, coreSize: 2}":      "set twice",
		"a: ${b}\nb: ${a}\nspring.task.execution.pool.core-size: ${a}": "leads back to itself",
		"spring.threads.virtual.enabled: maybe":                        "want true or false",
		"spring.task.scheduling.pool.size: 0":                          "1 or more",
		"spring.task: {execution one: }":                               "pool name",
		"spring.task.execution: &a {pool: *a}":                         "cycle",
		"spring: {profiles: a & b | c, task.execution.pool.max: 1 }":   "profile expression",
	} {
		if yaml, _, err := importText(t, text); yaml != "" || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v and:\n%s", text, err, yaml)
		}
	}
}

func TestVirtualThreadsGiveAPoolWithoutAQueue(t *testing.T) {
	const unlimited = executor.Unbounded
	for _, c := range []struct {
		more   string
		limit  int
		policy executor.Policy
	}{
		{"", unlimited, executor.Abort},
		{"spring.task.execution.pool: {core-size: 9, max-size: 2}", unlimited, executor.Abort},
		{"spring.task.execution.simple.concurrency-limit: -1", unlimited, executor.Block},
		{"spring.task.execution.simple.concurrency-limit: 5", 5, executor.Block},
		{"spring.task.execution.simple: {concurrency-limit: 5, reject-tasks-when-limit-reached: true}", 5, executor.Abort},
	} {
		yaml, warnings, err := importText(t, "spring.threads.virtual.enabled: true\n"+c.more)
		pool := readBack(t, yaml, err).Pools["execution"]
		if pool.Max != c.limit || pool.QueueCapacity != 0 || pool.Policy != c.policy || !strings.Contains(warnings, "virtual threads") {
			t.Errorf("%s gave %s and:\n%s", c.more, warnings, yaml)
		}
	}
}

func TestVirtualThreadsChangeOnlyBootsOwnBlocks(t *testing.T) {
	const blocks = "spring.task: {scheduling.pool.size: 3, execution-one.pool.max-size: 9}\nspring.threads.virtual.enabled: "
	for enabled, schedulers := range map[string]int{"true": executor.Unbounded, "false": 3} {
		yaml, warnings, err := importText(t, blocks+enabled)
		pools := readBack(t, yaml, err).Pools
		if pools["scheduling"].Max != schedulers || pools["execution-one"].Max != 9 || !strings.Contains(warnings, "executors.schedules") {
			t.Errorf("%s gave %s and:\n%s", enabled, warnings, yaml)
		}
	}
}

func TestPlaceholdersGiveWhatBootWould(t *testing.T) {
	const properties = `
name: twenty
app: {mainName: main, chain: "${name}", octal: 010, own: "${OWN:own}"}
base: &base {value: merged}
derived: {value: own, <<: *base}
which: chain
`
	for _, c := range []struct{ value, variable, want string }{
		{"${name:four}", "", "twenty"},
		{"${name}", "NAME", "variable"},
		{"${absent:four}", "", "four"},
		{"${absent:four}", "ABSENT", "variable"},
		{"${absent:four}", "absent", "variable"},
		{"${absentName:four}", "ABSENTNAME", "variable"},
		{"${app.core-size:four}", "APP_CORESIZE", "variable"},
		{"${app.core-size:four}", "APP_CORE_SIZE", "variable"},
		{"${sizes[0]:four}", "SIZES_0", "variable"},
		{"${app.main-name}", "", "main"},
		{"${app.mainName}", "", "main"},
		{"${app.MainName:other}", "", "other"},
		{"${app.chain}-x", "", "twenty-x"},
		{"${app.octal}", "", "8"},
		{"${app.own}", "OWN", "variable"},
		{"${absent:${name}}", "", "twenty"},
		{"${app.${which}}", "", "twenty"},
		{"${derived.value}", "", "own"},
		{`\${name}`, "NAME", "${name}"},
		{"${P:a{b}c}", "", "a{b}c"},
		{"${P:a{b}c}", "P", "variable"},
		{"${P:a:b}", "", "a:b"},
		{"${open", "", "${open"},
		{"${:four}", "", "four"},
	} {
		t.Run(c.value+c.variable, func(t *testing.T) {
			for _, unset := range []string{"NAME", "name", "P", "OWN"} {
				t.Setenv(unset, "")
			}
			yaml, _, err := importText(t, properties+"spring.task.execution.thread-name-prefix: '"+c.value+"'")
			if c.variable != "" {
				t.Setenv(c.variable, "variable")
			}
			if got := readBack(t, yaml, err).Pools["execution"].ThreadNamePrefix; got != c.want {
				t.Errorf("got %q, want %q, from:\n%s", got, c.want, yaml)
			}
		})
	}
}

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
			AwaitTermination: 10 * time.Second, WaitForTasksToCompleteOnShutdown: true,
		},
	}
	if cfg.Default != "execution" || !maps.Equal(cfg.Pools, want) {
		t.Errorf("got:\n%s", yaml)
	}
	var paths []string
	for _, warning := range warnings {
		paths = append(paths, strings.TrimPrefix(warning.Path, "spring.task.execution."))
	}
	if !slices.Equal(paths, []string{"pool.keep-alive", "simple.concurrency-limit"}) {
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
		{"pool.core-size: ${app.core-size:2}", `core: "${app.core-size:2}"`, "APP_CORE_SIZE"},
		{"shutdown.await-termination: false", "waitForTasksToCompleteOnShutdown: false", ""},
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
		"spring.task.scheduling.thread-name-prefix: a":               "no spring.task.execution block",
		"spring.task.execution.pool.core-size: many":                 `:1:39: spring.task.execution.pool.core-size: found "many"`,
		"spring.task.execution.pool.core-size: ${A:2.5}":             "fraction",
		"spring.task.execution.pool.max-size: 4":                     "core (8) is above max (4)",
		"spring.task.execution.pool: {core-size: 1, coreSize: 2}":    "set twice",
		"spring.task: {execution one: }":                             "pool name",
		"spring.task.execution: &a {pool: *a}":                       "cycle",
		"spring: {profiles: a & b | c, task.execution.pool.max: 1 }": "profile expression",
	} {
		if yaml, _, err := importText(t, text); yaml != "" || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v and:\n%s", text, err, yaml)
		}
	}
}

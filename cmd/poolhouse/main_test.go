package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/internal/yaml/fault"
)

func invoke(t *testing.T, wantStatus int, args ...string) (stdout, stderr string) {
	t.Helper()
	var out, errs strings.Builder
	if status := run(args, &out, &errs); status != wantStatus {
		t.Fatalf("%v exited with %d, want %d\n%s%s", args, status, wantStatus, &out, &errs)
	}
	return out.String(), errs.String()
}

func fileWith(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "app.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func mustParse(t *testing.T, yaml string) *config.Config {
	t.Helper()
	cfg, err := config.Parse([]byte(yaml))
	if err != nil {
		t.Fatalf("%v\nin:\n%s", err, yaml)
	}
	return cfg
}

func TestCheckPrintsYAMLThatReadsBackTheSame(t *testing.T) {
	const text = `executors: {default: "null", pools: {"null": {core: 1, max: 2, queueCapacity: unbounded,
  keepAlive: 1h0m10s, taskTimeout: 1500us, threadNamePrefix: "a: \"#\n\u2028b${:$}{x}"}, 007: }}`
	stdout, _ := invoke(t, exitOK, "check", fileWith(t, text))
	if !reflect.DeepEqual(mustParse(t, stdout), mustParse(t, text)) || !strings.Contains(stdout, "# warning: pool null: max (2) is never reached") {
		t.Errorf("got:\n%s", stdout)
	}
}

func TestCheckPrintsFaultsWhereEditorsFindThem(t *testing.T) {
	path := fileWith(t, "executors.pools.a:\n  core: x\n")
	if stdout, stderr := invoke(t, exitFailed, "check", path); stdout != "" || !strings.HasPrefix(stderr, path+":2:9: executors.pools.a.core: ") {
		t.Errorf("got %q and %q", stdout, stderr)
	}
}

func TestCheckPrintsTypedJSON(t *testing.T) {
	var got struct {
		OK       bool
		Pools    map[string]map[string]any
		Warnings []warning
		Faults   []fault.Fault
	}
	check := func(status int, text string) {
		stdout, stderr := invoke(t, status, "check", fileWith(t, text), "--json")
		if err := json.Unmarshal([]byte(stdout), &got); err != nil || stderr != "" {
			t.Fatalf("%v in %s%s", err, stdout, stderr)
		}
	}
	check(exitOK, "executors.pools.a: {core: 1, max: 2, queueCapacity: unbounded, threadNamePrefix: 7}")
	a := got.Pools["a"]
	if !got.OK || a["max"] != 2.0 || a["queueCapacity"] != "unbounded" || a["prestart"] != false || a["threadNamePrefix"] != "7" || len(got.Warnings) != 1 {
		t.Errorf("got %+v", got)
	}
	check(exitFailed, "executors.pools.a:\n  core: x")
	if got.OK || len(got.Faults) != 1 || got.Faults[0].Line != 2 || got.Faults[0].Path != "executors.pools.a.core" {
		t.Errorf("got %+v", got)
	}
}

func TestImportKeepsWarningsOutOfItsYAML(t *testing.T) {
	path := fileWith(t, "spring: {profiles: b, task.execution: {mode: force, pool.core-size: 3}}")
	stdout, stderr := invoke(t, exitOK, "import", path, "--profile", "a,b")
	if mustParse(t, stdout).Pools["execution"].Core != 3 || !strings.Contains(stderr, "execution.mode: not carried over") {
		t.Errorf("got %q and %q", stdout, stderr)
	}
}

func TestHelpNamesCommandsAndFlags(t *testing.T) {
	for line, want := range map[string]string{"--help": "import", "help size": "--peak RATE", "check -h": "--json"} {
		if stdout, _ := invoke(t, exitOK, strings.Fields(line)...); !strings.Contains(stdout, want) {
			t.Errorf("%s printed:\n%s", line, stdout)
		}
	}
}

func TestAWrongCommandLineIsExplained(t *testing.T) {
	for line, want := range map[string]string{
		"":                                   "Usage",
		"chekc":                              `did you mean "check"?`,
		"check":                              "name a file",
		"check --yaml a":                     "-yaml",
		"import":                             "name a file",
		"size --usual 5":                     "needs --time and --wait",
		"size --usual 0":                     "above 0",
		"size --usual 1,5":                   "want a number",
		"size --time 200":                    "ambiguous",
		"size --time 0":                      "above 0",
		"size --wait -1s":                    "negative",
		"size --kind gpu":                    "want cpu or io",
		"size --kind cpu --peak 5":           "--peak has no part",
		"size --kind cpu --name a.b":         "pool name",
		"size --kind cpu 4":                  "unexpected argument",
		"size --kind cpu --cpus 99999999999": "check the units",
		"size --kind io --utilisation 80":    "80%",
	} {
		if stdout, stderr := invoke(t, exitUsage, strings.Fields(line)...); stdout != "" || !strings.Contains(stderr, want) {
			t.Errorf("%q printed %q and %q", line, stdout, stderr)
		}
	}
}

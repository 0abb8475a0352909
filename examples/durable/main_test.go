package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/poolhouse/poolhouse/internal/pgtest"
	"github.com/poolhouse/poolhouse/internal/testkit"
)

const runMain = "POOLHOUSE_EXAMPLE_RUN_MAIN"

// TestMain lets the test binary be the example and its workers, race detector included.
func TestMain(m *testing.M) {
	if os.Getenv(runMain) != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

func TestNoMailIsLostOnSQLite(t *testing.T) {
	t.Parallel()
	checkDemonstration(t, 1)
}

func TestNoMailIsLostAmongThreeReplicasOnPostgreSQL(t *testing.T) {
	t.Parallel()
	checkDemonstration(t, 3, "-store", pgtest.New(t).URL())
}

func checkDemonstration(t *testing.T, replicas int, args ...string) {
	t.Helper()
	output, err := runExample(t, args...)
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	for text, want := range map[string]int{
		"Started worker": replicas + 1, "with SIGKILL": 1, "All 200 mails were sent": 1, "DATA RACE": 0, "ERROR": 0,
	} {
		if got := strings.Count(output, text); got != want {
			t.Errorf("%q appears %d times, want %d", text, got, want)
		}
	}
	t.Log("\n" + output)
}

func TestBadArgumentsAreExplained(t *testing.T) {
	for arg, want := range map[string]string{
		"postgres":           `unexpected argument "postgres"`,
		"-store=tasks.db":    "sqlite:",
		"-store=sqlite:a/db": "directory must exist",
	} {
		if output, err := runExample(t, arg); err == nil || !strings.Contains(output, want) {
			t.Errorf("%s: got %v and %q, want a failure that mentions %q", arg, err, output, want)
		}
	}
}

// runExample also checks that the example leaves no file behind.
func runExample(t *testing.T, args ...string) (string, error) {
	t.Helper()
	program, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	example := exec.Command(program, args...)
	example.Dir = t.TempDir()
	example.Env = append(os.Environ(), testkit.QuickExit, runMain+"=1", "TMPDIR="+example.Dir)
	output, err := example.CombinedOutput()
	if left, _ := filepath.Glob(filepath.Join(example.Dir, "*")); len(left) > 0 {
		t.Errorf("the example left %v behind", left)
	}
	return string(output), err
}

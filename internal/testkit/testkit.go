// Package testkit holds the checks that the tests of several packages share.
package testkit

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"go.uber.org/zap/zaptest/observer"
)

// NoError ends the test if there is an error.
func NoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Mentions checks that there is an error with each of the parts in its text.
func Mentions(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got the error %v, want one with %q", err, part)
		}
	}
}

// Equal compares with ==, so pointers must be the same one.
func Equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// Program returns the path of an installed program. Without it the test skips,
// or fails if POOLHOUSE_REQUIRE_TOOLS is set, as it is in CI.
func Program(t *testing.T, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		if os.Getenv("POOLHOUSE_REQUIRE_TOOLS") != "" {
			t.Fatal(err)
		}
		t.Skip(err)
	}
	return path
}

// BesidesDrain leaves out the lines that a clean stop writes.
func BesidesDrain(logs *observer.ObservedLogs) *observer.ObservedLogs {
	return logs.Filter(func(line observer.LoggedEntry) bool {
		return line.Message != "drain started" && line.Message != "drain ended" && !strings.HasPrefix(line.Message, "stop hook ")
	})
}

// QuickExit is for the environment of a child process. Without it, the race detector
// sleeps for a second when that exits.
const QuickExit = "GORACE=atexit_sleep_ms=0"

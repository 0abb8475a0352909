package config_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/poolhouse/poolhouse/config"
)

// emailPool returns a file whose one pool has the given lines, from line 4 on.
func emailPool(lines ...string) string {
	return "executors:\n  pools:\n    email:\n      " + strings.Join(lines, "\n      ") + "\n"
}

// oneSchedule returns a file with the default pool email and the schedule job,
// which has the given lines from line 6 on.
func oneSchedule(lines ...string) string {
	return "executors:\n  default: email\n  pools: {email: }\n  schedules:\n    job:\n      " + strings.Join(lines, "\n      ") + "\n"
}

func mustParse(t *testing.T, text string) *config.Config {
	t.Helper()
	cfg, err := config.Parse([]byte(text))
	if err != nil {
		t.Fatalf("%v\nin:\n%s", err, text)
	}
	return cfg
}

func wantParseError(t *testing.T, text string, fragments ...string) {
	t.Helper()
	cfg, err := config.Parse([]byte(text))
	if cfg != nil {
		t.Fatalf("accepted %.300q", text)
	}
	wantError(t, err, fragments...)
}

// wantError checks that the error has the fragments, in order.
func wantError(t *testing.T, err error, fragments ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error, want one with %q", fragments)
	}
	rest := err.Error()
	for _, fragment := range fragments {
		var found bool
		if _, rest, found = strings.Cut(rest, fragment); !found {
			t.Errorf("the error lacks %q, or has it out of order:\n%v", fragment, err)
			return
		}
	}
}

func writeFile(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func wantSize(t *testing.T, pool config.Pool, core, limit int) {
	t.Helper()
	if pool.Core != core || pool.Max != limit {
		t.Errorf("pool %s has core %d and max %d, want %d and %d", pool.Name, pool.Core, pool.Max, core, limit)
	}
}

package sqlite

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/poolhouse/poolhouse/internal/testkit"
)

func TestEachSpellingNamesItsFile(t *testing.T) {
	for url, want := range map[string]string{
		"sqlite:a.db":                              "a.db",
		"sqlite://a.db":                            "a.db",
		"sqlite:100%.db":                           "100%.db",
		"file:./data/dev.db":                       "data/dev.db",
		"file:./dev.db?connection_limit=1":         "dev.db",
		"file:///var/lib/my%20app/a.db":            "/var/lib/my app/a.db",
		"sqlite3:storage/queue.sqlite3":            "storage/queue.sqlite3",
		"sqlite3:db/a.sqlite3?pool=5&timeout=5000": "db/a.sqlite3",
		"sqlite:///./data/a.db":                    "data/a.db",
		"sqlite:///../a.db":                        "../a.db",
		"sqlite:///var/lib/a.db":                   "/var/lib/a.db",
		"sqlite:////a.db":                          "/a.db",
		"sqlite+aiosqlite:///data/a.db":            "data/a.db",
		"sqlite+pysqlite:////var/lib/a.db":         "/var/lib/a.db",
		"sqlite:file:jobs.db":                      "jobs.db",
		"sqlite:file:///var/lib/a.db":              "/var/lib/a.db",
	} {
		path, warnings, err := pathOf(url)
		want, absErr := filepath.Abs(want)
		testkit.NoError(t, errors.Join(err, absErr))
		testkit.Equal(t, url, path+strings.Join(warnings, ""), want)
	}

	path, warnings, err := pathOf("sqlite:///orders.db")
	testkit.NoError(t, err)
	testkit.Equal(t, "path", path, "/orders.db")
	testkit.Mentions(t, errors.New(warnings[0]), "sqlite:/orders.db", "sqlite:orders.db")
}

func TestURLWithoutAFileIsRefused(t *testing.T) {
	for url, want := range map[string]string{
		"sqlite::memory:": "in memory", "sqlite://:memory:": "in memory", "sqlite:///:memory:": "in memory", "file::memory:": "in memory",
		"sqlite:file::memory:": "in memory", "file:a.db?mode=memory": "without options", "sqlite://": "needs a path", "sqlite:file:": "needs a path",
		"sqlite+pysqlcipher://:s3cret@/a.db": "without a password",
		"file:100%.db":                       "%25",
	} {
		_, _, err := pathOf(url)
		testkit.Mentions(t, err, want)
	}
}

func TestStoreAtThePathThat747164eReadStillOpens(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	for url, file := range map[string]string{"sqlite:file:jobs.db": "file:jobs.db", "sqlite:///." + dir + "/a.db": "a.db"} {
		testkit.NoError(t, os.WriteFile(file, nil, 0o600))
		path, warnings, err := pathOf(url)
		testkit.NoError(t, err)
		testkit.Equal(t, url, path, filepath.Join(dir, file))
		testkit.Mentions(t, errors.New(warnings[0]), "write sqlite:"+path)
	}
}

package durable_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/poolhouse/poolhouse/internal/testkit"
)

func TestPackagesLinkOnlyTheDatabasesThatTheyNeed(t *testing.T) {
	t.Parallel()
	const river, pgx, pq, sqlite, riverSQLite = "github.com/riverqueue/", "github.com/jackc/", "github.com/lib/pq", "modernc.org/", "/riversqlite"
	for packages, linked := range map[string]map[string]bool{
		"../executor ../config ../registry ../async/... ../lifecycle ../schedule ../health ../metrics ../tracing ../admin": {
			river: false, pgx: false, pq: false, sqlite: false,
		},
		". ./durabletest": {river: false, pgx: false, pq: false, sqlite: false, riverSQLite: false, "otel/sdk": false},
		"./sqlite":        {river: true, sqlite: true, riverSQLite: true, pgx: false, pq: false},
		"./postgres":      {river: true, pgx: true, sqlite: false, riverSQLite: false},
	} {
		dependencies, err := exec.CommandContext(t.Context(), "go", append([]string{"list", "-deps"}, strings.Fields(packages)...)...).Output()
		testkit.NoError(t, err)
		for module, want := range linked {
			testkit.Equal(t, packages+" link "+module, strings.Contains(string(dependencies), module), want)
		}
	}
}

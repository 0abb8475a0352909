package metrics_test

import (
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/poolhouse/poolhouse/internal/testkit"
)

func TestAlertRulesAreValid(t *testing.T) {
	promtool(t, nil, "check", "rules", "--lint-fatal", "alerts.yaml")
}

func TestAlertsFireOnlyWhenTheyShould(t *testing.T) {
	promtool(t, nil, "test", "rules", "testdata/alerts_test.yaml")
}

func TestExpositionPassesPrometheusLint(t *testing.T) {
	exposed := exposition(gatherEverything(t))
	promtool(t, strings.NewReader(exposed), "check", "metrics")
}

// The rules' own tests make their series up, so they would not notice a rename.
func TestAlertRulesUseOnlyMetricsThatExist(t *testing.T) {
	exposed := exposition(gatherEverything(t))
	used := regexp.MustCompile(`executor_\w+`).FindAllString(string(must(os.ReadFile("alerts.yaml"))), -1)
	if len(used) == 0 {
		t.Fatal("the rules use no metric")
	}
	for _, name := range used {
		if !regexp.MustCompile(`\n` + name + `[{ ]`).MatchString(exposed) {
			t.Errorf("the rules use %s, which is not exposed", name)
		}
	}
}

func TestDocsListEveryMetricAndAlert(t *testing.T) {
	docs := string(must(os.ReadFile("../docs/operations.md")))
	defined := exposition(gatherEverything(t)) + string(must(os.ReadFile("alerts.yaml")))
	for _, match := range regexp.MustCompile(`(?:# TYPE|alert:) (\w+)`).FindAllStringSubmatch(defined, -1) {
		if !strings.Contains(docs, "`"+match[1]+"`") {
			t.Errorf("docs/operations.md does not list %s", match[1])
		}
	}
}

func promtool(t *testing.T, input io.Reader, args ...string) {
	t.Helper()
	path := testkit.Program(t, "promtool")
	cmd := exec.CommandContext(t.Context(), path, args...)
	cmd.Stdin = input
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("promtool %s: %v\n%s", strings.Join(args, " "), err, output)
	}
}

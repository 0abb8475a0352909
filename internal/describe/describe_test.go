package describe_test

import (
	"strings"
	"testing"

	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/internal/describe"
)

func warningsFor(t *testing.T, pools string) []describe.Warning {
	t.Helper()
	cfg, err := config.Parse([]byte("executors.pools: {" + pools + "}"))
	if err != nil {
		t.Fatal(err)
	}
	return describe.Warnings(cfg)
}

func TestASurprisingSettingGetsOneWarning(t *testing.T) {
	for keys, want := range map[string]string{
		"core: 2, max: 8, queueCapacity: unbounded":  "max (8) is never reached",
		"core: 2, max: 8, queueCapacity: 2147483647": "max (8) is never reached",
		"core: 0, max: 8, queueCapacity: unbounded":  "grows past 1 only",
		"core: 0, max: 8":                         "one worker runs everything",
		"queueCapacity: unbounded, policy: block": "policy block never applies",
		"queueCapacity: 0, order: lifo":           "order lifo has no effect",
		"queueCapacity: 0, queueTimeout: 1s":      "queueTimeout has no effect",
		"core: 0, max: 1, prestart: true":         "prestart starts no worker",
		"awaitTermination: 0":                     "does not wait",
	} {
		if got := warningsFor(t, "a: {"+keys+"}"); len(got) != 1 || got[0].Pool != "a" || !strings.Contains(got[0].Message, want) {
			t.Errorf("%s gave %v, want %q", keys, got, want)
		}
	}
}

func TestSoundSettingsGetNoWarning(t *testing.T) {
	for _, keys := range []string{
		"",
		"core: 2, max: 8, queueCapacity: unbounded, growth: eager",
		"core: 2, queueCapacity: unbounded",
		"core: 0, max: 1, queueCapacity: unbounded",
		"core: 0, max: unbounded, queueCapacity: 0",
		"awaitTermination: 0, waitForTasksToCompleteOnShutdown: false",
	} {
		if got := warningsFor(t, "a: {"+keys+"}"); len(got) > 0 {
			t.Errorf("%s gave %v", keys, got)
		}
	}
}

func TestWarningsAreSortedByPool(t *testing.T) {
	var order string
	for _, warning := range warningsFor(t, "c: &p {awaitTermination: 0}, a: *p, d: *p, b: *p") {
		order += warning.Pool
	}
	if order != "abcd" {
		t.Errorf("the order is %q", order)
	}
}

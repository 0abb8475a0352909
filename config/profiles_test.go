package config_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/poolhouse/poolhouse/internal/describe"
)

const (
	baseDocument = "executors.pools.email.core: 2\n"
	ownExecutors = "\nexecutors.pools.email.core: 64\n"
)

func TestExecutorsInAConditionalDocumentAreAFault(t *testing.T) {
	for condition, want := range map[string]string{
		"spring.config.activate.on-profile: staging":                    `profile "staging"`,
		"spring: {config: {activate: {on-profile: [staging, qa]}}}":     `profile "staging, qa"`,
		"spring.config:\n  activate.onProfile[0]: staging":              `profile "staging"`,
		"Spring:\n  config.activate:\n    ON_PROFILE: '!prod'":          `profile "!prod"`,
		"spring.config.activate.on-profile: !prod":                      `profile "!prod"`,
		"spring.profiles: staging":                                      `profile "staging"`,
		"spring: {profiles: staging}":                                   `profile "staging"`,
		"spring.config.activate.on-cloud-platform: kubernetes":          `cloud platform "kubernetes"`,
		"a: &a {activate.on-profile: staging}\nspring.config: *a":       `profile "staging"`,
		"a: &a {spring.profiles: staging}\n<<: [*a]":                    `profile "staging"`,
		"a: &a staging\nspring: {main: 1, <<: {profiles: [*a, other]}}": `profile "staging, other"`,
	} {
		conditional := condition + ownExecutors
		for _, text := range []string{baseDocument + "---\n" + conditional, conditional + "---\n" + baseDocument} {
			wantParseError(t, text, "<yaml>:", want, "a file of their own", "config.Load")
		}
		wantSize(t, mustParse(t, baseDocument+"---\n"+condition+"\nserver: 1\n").Pools["email"], 2, 2)

		// Whoever loads a file of one document has chosen it.
		warnings := describe.Warnings(mustParse(t, "---\n"+conditional+"---\n"))
		if len(warnings) != 1 || !strings.Contains(warnings[0].Message, want) {
			t.Errorf("%s alone gave %v", condition, warnings)
		}
	}
}

func TestSpringsOtherKeysAreNoCondition(t *testing.T) {
	for _, other := range []string{
		"spring: {profiles: {active: staging}}",
		"spring.profiles.include[0]: staging",
		"spring.config.activate.on-profile:",
		"spring.config.activate.on-profile: []",
		"app.spring.profiles: staging",
		"spring: &a {config: *a, <<: [*a, 1]}",
	} {
		cfg := mustParse(t, baseDocument+"---\n"+other+ownExecutors)
		if got := fmt.Sprint(cfg.Pools["email"].Core, describe.Warnings(cfg)); got != "64 []" {
			t.Errorf("%s gave %s", other, got)
		}
	}
}

package config_test

import (
	"strings"
	"testing"

	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/internal/yaml/poolkey"
)

func TestPlaceholdersExpandToPlainText(t *testing.T) {
	t.Setenv("TEST_ZONE", "EU")
	t.Setenv("TEST_EU", "nested")
	t.Setenv("TEST_EMPTY", "")
	t.Setenv("TEST_CRLF", "mail\r\n")
	t.Setenv("TEST_YAML", "a: [${TEST_ZONE}\nmax: 1 # b")
	for written, want := range map[string]string{
		"${TEST_ZONE}":                      "EU",
		"${TEST_ZONE:${TEST_UNSET}}":        "EU",
		"${TEST_UNSET:${TEST_UNSET:a:b}}":   "a:b",
		"m-${TEST_ZONE}-${TEST_UNSET:1}-$}": "m-EU-1-$}",
		"${TEST_${TEST_ZONE}}":              "nested",
		"${test.zone:x}":                    "EU",
		"${TEST_EMPTY:x}":                   "x",
		"${TEST_EMPTY}":                     "email-",
		"${TEST_CRLF}":                      "mail",
		"${TEST_YAML}":                      "a: [${TEST_ZONE}\nmax: 1 # b",
	} {
		if got := mustParse(t, emailPool("threadNamePrefix: "+written)).Pools["email"].ThreadNamePrefix; got != want {
			t.Errorf("%s gave %q, want %q", written, got, want)
		}
	}
}

func TestVariablesOverrideFiles(t *testing.T) {
	t.Setenv("EXECUTORS_POOLS_EMAIL_MAX", "50")
	t.Setenv("EXECUTORS_POOLS_EMAIL_CORE", "")
	t.Setenv("EXECUTORS_POOLS_EMAIL_QUEUE_CAPACITY", "7")
	t.Setenv("EXECUTORS_POOLS_EMAIL_QUEUE_MAX_POOL_SIZE", "6")
	t.Setenv("EXECUTORS_DEFAULTS_CORE", "3")
	t.Setenv("EXECUTORS_DEFAULT", "email-queue")
	t.Setenv("EXECUTORS_PORT", "tcp://10.0.0.1:80")
	cfg := mustParse(t, emailPool("core: 2", "max: 4")+"    email-queue:\n")
	wantSize(t, cfg.Pools["email"], 2, 50)
	wantSize(t, cfg.Pools["email-queue"], 3, 6)
	if capacity := cfg.Pools["email"].QueueCapacity; capacity != 7 || cfg.Default != "email-queue" {
		t.Errorf("queueCapacity is %d and the default pool %q", capacity, cfg.Default)
	}
}

func TestAFaultInAVariableNamesIt(t *testing.T) {
	for variables, fragment := range map[string]string{
		"EXECUTORS_POOLS_EMAIL_MAX=many":                                       `found "many"`,
		"EXECUTORS_POOLS_EMAIL_MAX=1":                                          "core (2) is above max (1)",
		"EXECUTORS_POOLS_EMAIL_MXA=5":                                          `did you mean "max"?`,
		"EXECUTORS_POOLS_EMIAL_MAX=5":                                          `did you mean "email"?`,
		"EXECUTORS_POOLS_EMAIL=5":                                              "want a declared pool and a key",
		"EXECUTORS_DEFAULTS_POLCY=block":                                       `did you mean "policy"?`,
		"EXECUTORS_DEFAULT=audit":                                              "want a declared pool",
		"EXECUTORS_POOLS_EMAIL_RETRY_JITTER=2":                                 "retry.jitter: found",
		"EXECUTORS_GRACE_PERIOD=30":                                            "ambiguous",
		"EXECUTORS_SCHEDULES_JOB_CRON=@daily":                                  "unknown schedule",
		"EXECUTORS_POOLS_EMAIL_RETRY=2 EXECUTORS_POOLS_EMAIL_RETRY_ATTEMPTS=3": "set twice",

		"EXECUTORS_POOLS_EMAIL_MAX=5 EXECUTORS_POOLS_EMAIL_MAXSIZE=6": "set twice",
	} {
		t.Run(variables, func(t *testing.T) {
			var name, value string
			for pair := range strings.FieldsSeq(variables) {
				name, value, _ = strings.Cut(pair, "=")
				t.Setenv(name, value)
			}
			_, err := config.Parse([]byte(emailPool("core: 2", "max: 4")))
			wantError(t, err, "environment variable "+name)
			wantError(t, err, fragment)
		})
	}
}

// Otherwise a variable could be split into a pool and a key in two ways.
func TestNoKeyEndsWithAnother(t *testing.T) {
	for _, table := range []*poolkey.Table{poolkey.PoolKeys, poolkey.ScheduleKeys} {
		for _, key := range table.Keys {
			for _, name := range append([]string{key.Name}, key.Aliases...) {
				for i := 1; i < len(name); i++ {
					if _, found := table.Find(name[i:]); found {
						t.Errorf("%s ends with the key %s", name, name[i:])
					}
				}
			}
		}
	}
}

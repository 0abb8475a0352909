package config_test

import (
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"gopkg.in/yaml.v3"

	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/internal/describe"
	"github.com/poolhouse/poolhouse/internal/yaml/poolkey"
)

func compileSchema(t *testing.T, fragment string) *jsonschema.Schema {
	t.Helper()
	schema, err := jsonschema.NewCompiler().Compile("../configs/poolhouse.schema.json" + fragment)
	if err != nil {
		t.Fatal(err)
	}
	return schema
}

func wantAgreement(t *testing.T, schema *jsonschema.Schema, text string) {
	t.Helper()
	var document any
	if err := yaml.Unmarshal([]byte(text), &document); err != nil {
		t.Fatal(err)
	}
	_, readerErr := config.Parse([]byte(text))
	if schemaErr := schema.Validate(document); (schemaErr == nil) != (readerErr == nil) {
		t.Errorf("for\n%s\nthe reader says %v\nbut the schema says %.200v", text, readerErr, schemaErr)
	}
}

func TestSchemaAgreesWithTheReaderOnEveryKeyAndValue(t *testing.T) {
	t.Parallel()
	schema := compileSchema(t, "")
	values := strings.Fields(`~ "" 0 1 7 "7" 1_0 -1 2.5 [1] {} cpu 2*cpu+1 cpu/2 0*cpu unbounded Unbounded
		60s 1m30s 1.5h 2d 1d12h 500ms PT30S P1DT2H PT P1M -1s 60x none off true False yes maybe
		abort caller-runs CALLER_RUNS CallerRunsPolicy discard discardOldest block fifo LIFO priority queue-first eager adaptive
		0.2 "0.2" "1.5" 20/s 5/10s 0/s 5/0s 0.5/s`)
	humps := regexp.MustCompile(`([a-z])([A-Z])`)
	names := []string{"bogus"}
	for _, key := range poolkey.All {
		names = append(append(names, key.Name), key.Aliases...)
	}
	for _, name := range names {
		spellings := []string{name, strings.ToLower(humps.ReplaceAllString(name, "$1-$2"))}
		for i, value := range values {
			// The defaults keep clear of the rules across keys, which a schema cannot state.
			wantAgreement(t, schema, emailPool(spellings[i%2]+": "+value)+"  defaults: {core: 0, max: 100000}")
		}
	}
}

func TestSchemaAgreesWithTheReaderOnStructure(t *testing.T) {
	schema := compileSchema(t, "")
	for _, text := range []string{
		"server: 1\nexecutors: {default: a, defaults: , pools: {a: }}",
		"executors.pools.a.core: 1",
		"executors: {pools.a: {core: '${TEST_UNSET:4}'}}",
		"executors: {Pools: {a: }}",
		"executors: {pools: {a: }, bogus: 1}",
		"executors: {pools: {a: }, defaults: {bogus: 1}}",
		"executors: {pools: {a b: }}",
		"executors: {pools: {a: 4}}",
		"executors: {pools: [a]}",
		"executors: {pools: {a: {retry: {max-attempts: 3, jitter: 0}}}}",
		"executors: {pools: {a: {retry: {bogus: 3}}}}",
		"executors: {pools: {a: {Breaker: {failure-rate: 1, enabled: no}}}, defaults: {breaker: {}}}",
		"executors: {pools: {a: {breaker: {bogus: 3}}}}",
		"executors: {pools: {a: {tasks: {b: {breaker: on}}}}}",
		"executors: {pools: {a: {Tasks: {'Mail: send.now': {task-timeout: none, retry: {maxAttempts: 3}}, b: , c: {retry.jitter: 0}}}}}",
		"executors: {pools: {a: {tasks: {b.retry: 3, b.taskTimeout: 1s}}}, defaults: {tasks: {b: {retry: 2}}}}",
		"executors: {pools: {a: {tasks: {b.c: {core: 1}}}}}",
		"executors: {pools: {a: {tasks: {b: {retry: 0}}}}}",
		"executors: {pools: {a: {tasks: {b: {taskTimeout: 60}}}}}",
		"executors: {pools: {a: {tasks: {b: {tasks: }}}}}",
		"executors: {pools: {a: {tasks: {b: 3}}}}",
		"executors: {pools: {a: {tasks: {'': }}}}",
		"executors: {pools: {a: {tasks: [b]}}}",
		"executors: {pools: {a: }, schedules: }",
		"executors: {pools: {a: }, schedules: [b]}",
		"executors: {pools: {a: }, schedules: {b c: {fixedRate: 1s, pool: a}}}",
	} {
		wantAgreement(t, schema, text)
	}
}

func TestSchemaAgreesWithTheReaderOnSchedulesAndTheStore(t *testing.T) {
	schema := compileSchema(t, "")
	for value := range strings.FieldsSeq(`~ 0 0s 7 [1] 60s 2d PT30S -1s none true sqlite:a.db postgres://h/db mysql://h pg_a 7a`) {
		for _, key := range []string{"gracePeriod", "grace-period", "store", "storeSchema", "keepFailed", "KEEP_FINISHED"} {
			wantAgreement(t, schema, emailPool()+"  "+key+": "+value)
		}
		for _, key := range []string{"initialDelay", "catch-up", "enabled", "bogus"} {
			wantAgreement(t, schema, oneSchedule("fixedRate: 1s", key+": "+value))
		}
	}
	for _, line := range []string{
		"fixedRate: 5s", "fixed-delay: 10m", "fixedRate: 0", "fixedDelay: 0s", "fixedRate: 5000", "fixedRate: none",
		`cron: "0 30 2 * * *"`, `cron: "*/5 * * * *"`, `cron: "@daily"`, `cron: "-"`, `cron: "0 0 0 * * ? *"`, "cron: 5",
		`cron: "CRON_TZ=UTC 0 0 0 * * ? *"`, `cron: "0 0 0 * * ? * UTC"`, `cron: "45 5 ? * * Australia/Sydney"`, `cron: "tz=UTC @daily"`,
		`cron: "@daily +05:30"`, `cron: "0 0 0 * * ? 2030"`, `cron: "rate(5 minutes)"`,
		`{cron: "@daily", zone: UTC, pool: email}`,
	} {
		wantAgreement(t, schema, oneSchedule(line))
	}
}

func TestSchemaOffersEachKeyWithItsDefault(t *testing.T) {
	withoutDefault := strings.Fields("core max threadNamePrefix maxBackoff default cron zone fixedRate fixedDelay pool")
	for definition, c := range map[string]struct {
		names []string
		file  func(line string) string
	}{
		"pool":      {poolkey.PoolKeys.Names(), func(line string) string { return emailPool(line) }},
		"retry":     {strings.Fields("attempts backoff multiplier maxBackoff jitter"), func(line string) string { return emailPool("retry:", "  "+line) + "  defaults: {retry: 1}" }},
		"breaker":   {poolkey.PoolKeys.Under("breaker"), func(line string) string { return emailPool("breaker:", "  "+line) + "  defaults: {breaker: on}" }},
		"executors": {poolkey.ServiceKeys.Names(), func(line string) string { return emailPool() + "  " + line }},
		"schedule": {poolkey.ScheduleKeys.Names(), func(line string) string {
			return oneSchedule(`cron: "@daily"`) + "  defaults: {durable: true}\n---\n" + oneSchedule(line)
		}},
	} {
		properties := compileSchema(t, "#/definitions/"+definition).Properties
		for _, name := range c.names {
			property := properties[name]
			if property == nil || property.Description == "" || (property.Default == nil) != slices.Contains(withoutDefault, name) {
				t.Fatalf("%s lacks a description or a default", name)
			}
			value, err := yaml.Marshal(property.Default)
			if err != nil {
				t.Fatal(err)
			}
			if !reflect.DeepEqual(mustParse(t, c.file(name+": "+string(value))), mustParse(t, c.file(""))) {
				t.Errorf("the schema's default for %s, %s, is not the reader's", name, value)
			}
		}
	}
}

func TestShippedFilesAreValidAndGiveNoWarning(t *testing.T) {
	schema := compileSchema(t, "")
	samples, _ := filepath.Glob("../configs/*.yaml") // the patterns are valid
	examples, _ := filepath.Glob("../examples/*/*.yaml")
	if len(samples) == 0 || len(examples) == 0 {
		t.Fatalf("found %v and %v", samples, examples)
	}
	for _, path := range append(samples, examples...) {
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		wantAgreement(t, schema, string(data))
		if warnings := describe.Warnings(mustParse(t, string(data))); len(warnings) > 0 {
			t.Errorf("%s: %v", path, warnings)
		}
	}
}

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/poolhouse/poolhouse/internal/testkit"
)

const scheduledService = `executors:
  default: email
  gracePeriod: 30s
  store: "sqlite:my tasks.db"
  keepFinished: 2h
  pools:
    email: {durable: true, retry: {attempts: 5, jitter: 0, maxBackoff: none}, rateLimit: 5/10s, rateBurst: 2}
    local: {paused: true, queueCapacityPerKey: 5, rateLimit: 20/s}
  schedules:
    cleanup: {cron: "0 30 2 * * *", zone: GMT+2}
    digest: {cron: "@daily", catchUp: none, enabled: false}
    morning: {cron: "0 9 * * * GMT-5"}
    never: {cron: "-"}
    poll: {fixedDelay: 5s, initialDelay: 1s, pool: local}
`

// The clock of a synctest bubble starts at midnight UTC on 1 January 2000.
func TestCheckPrintsSchedulesWithTheirZoneAndNextThreeTimes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stdout, _ := invoke(t, exitOK, "check", fileWith(t, scheduledService))
		const want = `    cleanup:
      cron: "0 30 2 * * *"
      zone: "UTC+02:00"
      catchUp: 1h
      enabled: true
      # next: 2000-01-01T02:30:00+02:00 (Saturday, UTC+02:00)
      # next: 2000-01-02T02:30:00+02:00 (Sunday, UTC+02:00)
      # next: 2000-01-03T02:30:00+02:00 (Monday, UTC+02:00)
    digest:
`
		if !strings.Contains(stdout, want) || strings.Count(stdout, "# next, if enabled") != 3 || strings.Contains(stdout, "warning") {
			t.Errorf("got:\n%s", stdout)
		}
		if !strings.Contains(stdout, `zone: "UTC-05:00"`) || !strings.Contains(stdout, "# next: 2000-01-01T09:00:00-05:00") {
			t.Errorf("the expression's own zone is missing:\n%s", stdout)
		}
		if !reflect.DeepEqual(mustParse(t, stdout), mustParse(t, scheduledService)) {
			t.Errorf("this reads back differently:\n%s", stdout)
		}
	})
}

func TestCheckPrintsRetriesAndSchedulesAsJSON(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stdout, _ := invoke(t, exitOK, "check", "--json", fileWith(t, scheduledService))
		var got struct {
			Settings struct{ GracePeriod string }
			Pools    map[string]struct {
				RateLimit string
				Retry     struct{ Attempts int }
			}
			Schedules map[string]struct {
				Zone string
				Next []string
			}
		}
		if err := json.Unmarshal([]byte(stdout), &got); err != nil {
			t.Fatal(err)
		}
		email, cleanup := got.Pools["email"], got.Schedules["cleanup"]
		if got.Settings.GracePeriod != "30s" || email.RateLimit != "5/10s" || email.Retry.Attempts != 5 || strings.Contains(stdout, "null") ||
			cleanup.Zone != "UTC+02:00" || len(cleanup.Next) != 3 || cleanup.Next[0] != "2000-01-01T02:30:00+02:00" {
			t.Errorf("got:\n%s", stdout)
		}
	})
}

func TestCheckPrintsWhatEachTaskSetsSoThatItReadsBack(t *testing.T) {
	const service = `executors.pools.email.tasks:
  export: {taskTimeout: none}
  "Mail: ${send}.retry": {retry: {attempts: 8, backoff: 5m, jitter: 0}}
`
	stdout, _ := invoke(t, exitOK, "check", fileWith(t, service))
	testkit.Mentions(t, errors.New(stdout), "      tasks:\n", "        export:\n          taskTimeout: none\n")
	testkit.Equal(t, "read back", mustParse(t, stdout).Pools["email"], mustParse(t, service).Pools["email"])

	stdout, _ = invoke(t, exitOK, "check", "--json", fileWith(t, service))
	var got struct {
		Pools map[string]struct{ Tasks any }
	}
	testkit.NoError(t, json.Unmarshal([]byte(stdout), &got))
	testkit.Equal(t, "tasks", fmt.Sprint(got.Pools["email"].Tasks),
		"map[Mail: ${send}.retry:map[retry:map[attempts:8 backoff:5m jitter:0]] export:map[taskTimeout:none]]")
}

func TestCheckNeverPrintsTheStoresPassword(t *testing.T) {
	path := fileWith(t, "executors: {pools: {a: {}}}") // with a durable pool, some of these would be faults
	for url, want := range map[string]string{
		"postgres://app:s3cret@db:5432/app":                "postgres://app:xxxxx@db:5432/app",
		"postgres://app@corp:s3cret/#?@s3cret@db/app":      "postgres://app@corp:xxxxx@db/app",
		"postgres://app:s3cret?password=s3cret@db/app":     "postgres://app:xxxxx",
		"postgresql://db/app?user=app&password=s3cret&x=1": "password=xxxxx",
		"postgres://db:5432/app?sslpassword=s3cret@s3cret": "xxxxx",
		"postgres://db/app?password=a&s3cret":              "password=xxxxx",
		"postgres://app@db:5432/app?sslmode=disable":       "postgres://app@db:5432/app?sslmode=disable",
	} {
		t.Setenv("EXECUTORS_STORE", url)
		for _, args := range [][]string{{"check", path}, {"check", "--json", path}} {
			if stdout, stderr := invoke(t, exitOK, args...); strings.Contains(stdout+stderr, "s3cret") || !strings.Contains(stdout, want) {
				t.Errorf("%s gave:\n%.200s%s", url, stdout, stderr)
			}
		}
	}
}

func TestCheckRefusesAStoreThatTheStartWould(t *testing.T) {
	withStore := func(url string) string {
		return fileWith(t, fmt.Sprintf("executors: {store: %q, pools: {email: {durable: true}}}", url))
	}
	for url, want := range map[string]string{
		"sqlite::memory:": "in memory", "postgres://u:s3cret@db/app?sslmode=sometimes": "sslmode", "password=s3cret pool_max_conns=lots": "pool_max_conns",
	} {
		_, stderr := invoke(t, exitFailed, "check", withStore(url))
		report, _ := invoke(t, exitFailed, "check", "--json", withStore(url))
		testkit.Mentions(t, errors.New(stderr), "executors.store: ", want)
		testkit.Mentions(t, errors.New(report), `"path": "executors.store"`, want)
		testkit.Equal(t, "password shown", strings.Contains(stderr+report, "s3cret"), false)
	}
	for url, want := range map[string]string{"sqlite:///orders.db": "SQLAlchemy", "password=s3cret schema=public": "storeSchema"} {
		stdout, _ := invoke(t, exitOK, "check", withStore(url))
		testkit.Mentions(t, errors.New(stdout), "# warning: store: ", want)
		testkit.Equal(t, "password shown", strings.Contains(stdout, "s3cret"), false)
	}
}

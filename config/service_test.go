package config_test

import (
	"strings"
	"testing"
	"time"

	"github.com/poolhouse/poolhouse/config"
)

func TestTheServicesKeysHaveDefaultsAndVariables(t *testing.T) {
	const day = 24 * time.Hour
	cfg := mustParse(t, emailPool())
	if cfg.GracePeriod != 0 || cfg.Store != "sqlite:poolhouse.db" || cfg.StoreSchema != "poolhouse" || cfg.KeepFailed != 7*day || cfg.KeepFinished != day {
		t.Errorf("the defaults are %+v", cfg)
	}

	t.Setenv("TEST_URL", "postgres://u:p@db/app\r\n")
	t.Setenv("EXECUTORS_STORE_SCHEMA", "mail")
	t.Setenv("EXECUTORS_KEEPFINISHED", "2h")
	t.Setenv("EXECUTORS_STORE_PORT", "set by Kubernetes")
	cfg = mustParse(t, emailPool()+"  grace-period: 30s\n  store: ${TEST_URL:sqlite:a.db}\n  storeSchema: a\n  keepFailed: 30d")
	if cfg.GracePeriod != 30*time.Second || cfg.Store != "postgres://u:p@db/app" || cfg.StoreSchema != "mail" ||
		cfg.KeepFailed != 30*day || cfg.KeepFinished != 2*time.Hour {
		t.Errorf("got %+v", cfg)
	}
}

func TestAWrongKeyOfTheServiceIsRefused(t *testing.T) {
	for line, fragments := range map[string][]string{
		"gracePeriod: 30":                   {":5:16: executors.gracePeriod", "ambiguous"},
		"store: poolhouse.db":               {":5:10: executors.store", "want sqlite: and the path"},
		"store: 'sqlite:'":                  {"the path is missing"},
		"store: jdbc:postgresql://db/app":   {`remove "jdbc:"`},
		"store: ${TEST_UNSET:-sqlite:a.db}": {"shell"},
		"storeSchema: my-app":               {"digits and _"},
		"keepFailed: 0":                     {"above 0"},
		"keepFinished: none":                {"above 0"},
		"stores: sqlite:a.db":               {`did you mean "store"?`},
		"schedule: {a: {fixedRate: 1s}}":    {`did you mean "schedules"?`},
		"pools.gracePeriod: 30s":            {"directly under executors"},
	} {
		t.Run(line, func(t *testing.T) { wantParseError(t, emailPool()+"  "+line, fragments...) })
	}
}

func TestNoFaultShowsTheStoresPassword(t *testing.T) {
	wantHidden := func(input string, err error) {
		t.Helper()
		if err == nil || strings.Contains(err.Error(), "s3cr") {
			t.Errorf("%s gave %v", input, err)
		}
	}
	for _, line := range []string{
		"store: mysql://u:s3cret@db/app",
		"store: u:s3cret@tcp(db)/app",
		"store: Host=db;Password=s3cret",
		"default: password=s3cret host=db",
		"store: ${TEST_UNSET:postgre://u:s3cret@db}",
		"store: postgres://u:s3cret${@db",
		"store: !url postgres://u:s3cret@db",
		"store: postgres://u:s3cret: @db",
		"store:postgres://u:s3cret@db: 1",
		"store:postgres://u:s3cret.s3cret@db.internal: 1",
		"storeSchema: postgres://u:a/s3cret@db",
		"default: postgres://db/app?password=s3cret",
		"pools.store: postgres://u@corp:a@s3cret@db",
	} {
		_, err := config.Parse([]byte(emailPool() + "  " + line))
		wantHidden(line, err)
	}

	cfg := mustParse(t, emailPool())
	cfg.Store = "u:s3cret@db"
	wantHidden("Validate", cfg.Validate())

	t.Setenv("EXECUTORS_STORE", cfg.Store)
	_, err := config.Parse([]byte(emailPool()))
	wantHidden("a variable", err)
}

package postgres

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/poolhouse/poolhouse/internal/testkit"
)

func TestEachSpellingNamesItsServer(t *testing.T) {
	const plain = "postgres://ada@db:5432/shop a^b"
	for url, want := range map[string]string{
		"postgresql+psycopg2://ada:a^b@db/shop":                                     plain,
		"postgresql+asyncpg://ada:a^b@db/shop?ssl=require":                          plain,
		"dbname=shop host=db user=ada password=a^b":                                 plain,
		"postgres://ada:a^b@db/shop?pgbouncer=true&encoding=unicode&pool_timeout=0": plain,
		"postgres://ada:a^b@db/shop?schema=poolhouse&pool=5&pool_max_conns=2":       plain,
		"postgres://ada:a^b@%2Fvar%2Frun%2Fpostgresql/shop":                         "postgres://ada@%2Fvar%2Frun%2Fpostgresql:5432/shop a^b",
		"postgres://ada:a^b@host1:6432,host2/shop":                                  "postgres://ada@host1:6432,host2:5432/shop a^b",
	} {
		settings, warnings, err := parse(url, "poolhouse")
		testkit.NoError(t, err)
		server := settings.ConnConfig
		testkit.Equal(t, url, fmt.Sprint(locationOf(server), " ", server.Password, warnings, server.RuntimeParams), want+"[] map[]")
	}
}

func TestAnotherClientsOptionGetsOurEquivalent(t *testing.T) {
	for option, want := range map[string]string{"schema=public": "storeSchema", "connection_limit=1": "pool_max_conns", "pool=5": "pool_max_conns"} {
		settings, warnings, err := parse("postgres://db/shop?application_name=shop&"+option, "poolhouse")
		testkit.NoError(t, err)
		testkit.Mentions(t, errors.New(strings.Join(warnings, "")), want)
		testkit.Equal(t, "what the server gets", fmt.Sprint(settings.ConnConfig.RuntimeParams), "map[application_name:shop]")
	}
}

func TestAsyncpgsSSLOptionStillRequiresTLS(t *testing.T) {
	settings, _, err := parse("postgresql+asyncpg://db/shop?ssl=require", "poolhouse")
	testkit.NoError(t, err)
	testkit.Equal(t, "only with TLS", settings.ConnConfig.TLSConfig != nil && len(settings.ConnConfig.Fallbacks) == 0, true)
}

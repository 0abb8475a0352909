package durable_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/poolhouse/poolhouse/admin"
	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/durable"
	"github.com/poolhouse/poolhouse/internal/pgtest"
	"github.com/poolhouse/poolhouse/internal/storage"
	"github.com/poolhouse/poolhouse/internal/storetest"
	"github.com/poolhouse/poolhouse/internal/testkit"
	"github.com/poolhouse/poolhouse/metrics"
)

func failToStart(t *testing.T, db storetest.Database) error {
	t.Helper()
	s := newService(t, emailPool(db, "max: 1"))
	_, err := durable.Start(s.ctx, s.pools, storetest.Drivers())
	return err
}

// scrape returns the status JSON, and then the metrics.
func (s *service) scrape() string {
	metricsRegistry, response := prometheus.NewRegistry(), httptest.NewRecorder()
	metricsRegistry.MustRegister(metrics.NewCollector(s.pools))
	request := httptest.NewRequestWithContext(s.ctx, http.MethodGet, "/api", nil)
	admin.NewHandler(s.pools).ServeHTTP(response, request)
	promhttp.HandlerFor(metricsRegistry, promhttp.HandlerOpts{}).ServeHTTP(response, request)
	return response.Body.String()
}

func TestPoolsRecoverFromAnOutageAndThePasswordIsNeverShown(t *testing.T) {
	t.Parallel()
	server := pgtest.New(t, "fsync=off")
	db := storetest.Database{URL: server.URL(), Schema: "poolhouse"}
	short, long, slow := newGate(), newGate(), durable.Define[int]("email", "slow")
	s := newService(t, emailPool(db, "max: 2")).withShortLease().start(mail.Handle(short.handle), slow.Handle(long.handle))
	s.send(1)
	testkit.NoError(t, slow.Run(s.ctx, 2))
	short.started.await(t, 1)
	long.started.await(t, 1)
	newService(t, emailPool(db, "max: 1")).withShortLease().start() // must not take the outage for the other's death

	testkit.NoError(t, server.Stop())
	short.open() // its result has to wait
	runErr, startErr := mail.Run(s.ctx, 9), failToStart(t, db)
	testkit.Mentions(t, runErr, "postgres://postgres@127.0.0.1")
	testkit.Mentions(t, startErr, "cannot open the store at postgres://postgres@127.0.0.1")
	s.awaitLog("cannot be reached")
	down := s.scrape()
	testkit.Mentions(t, errors.New(down), "executor_store_up 0", `"verdict":"store unreachable"`, `"downSince":"2`)
	testkit.Mentions(t, long.cancelled.await(t, 1)[0], "lost touch with the store")
	time.Sleep(2 * timing.Beat)

	testkit.NoError(t, server.Resume())
	long.started.await(t, 2)
	long.open()
	s.awaitLog("can be reached again")
	testkit.NoError(t, mail.Run(s.ctx, 3))
	for _, task := range awaitStored(t, db.Open(t), 3, storage.Finished) {
		testkit.Equal(t, "attempts and crashes", fmt.Sprint(task.Attempts, task.Crashes), "1 0")
	}
	testkit.Equal(t, "short tasks", fmt.Sprint(short.started.all()), "[1 3]")
	testkit.Mentions(t, errors.New(s.scrape()), "executor_store_up 1", `"downSince":null`)
	s.expectNoLoss()

	testkit.NoError(t, server.Stop())
	s.stop()
	testkit.Equal(t, "password shown", strings.Contains(fmt.Sprint(runErr, startErr, down, s.logText()), server.Password), false)
}

func TestLongTransactionOnSQLiteCancelsNoTask(t *testing.T) {
	t.Parallel()
	db, g := storetest.SQLite(t), newGate()
	s := newService(t, emailPool(db, "max: 1")).withShortLease().start(mail.Handle(g.handle))
	s.send(1)
	g.started.await(t, 1)
	tx, err := db.SQL(t).BeginTx(t.Context(), nil)
	testkit.NoError(t, err)
	time.Sleep(shortLease.Lease + shortLease.Beat)
	testkit.NoError(t, tx.Commit())
	g.open()
	awaitStored(t, db.Open(t), 1, storage.Finished)
	testkit.Equal(t, "runs", len(g.started.all()), 1)
}

func TestBadPostgresURLIsExplainedWithoutItsPassword(t *testing.T) {
	t.Parallel()
	// None of these gets as far as a connection.
	for url, want := range map[string]string{
		"postgres://ada:hunter2/x@127.0.0.1/db":                   "%2F",
		"postgres://ada:12/hunter2@127.0.0.1/db":                  "%2F",
		"postgres://ada:12?hunter2@127.0.0.1/db":                  "%3F",
		"postgres://ada:12#hunter2@127.0.0.1/db":                  "%23",
		"postgres://ada:x@hunter2@127.0.0.1/db":                   "%40",
		"postgres://ada:hunter2%@127.0.0.1/db":                    "%25",
		"postgres:ada:hunter2@127.0.0.1/db":                       "postgres://",
		"postgres://ada:hunter2@127.0.0.1/db?sslmode=x":           "sslmode",
		"postgres://127.0.0.1/db?password=hunter2&sslmode=x":      "sslmode",
		"host=127.0.0.1 password=my hunter2":                      "not of the form",
		"host=127.0.0.1 user= password=hunter2":                   "not of the form",
		"host=127.0.0.1 sslrootcert= password=hunter2":            "TLS",
		"host=127.0.0.1 connect_timeout= password=hunter2":        "connect_timeout",
		"postgres://ada%3Ahunter2@127.0.0.1/db":                   "not of the form",
		"postgres://ada:hunter2@/db?host=a:5432&host=b:5432":      "host1:5432,host2:5432",
		"postgres://ada:hunter2@127.0.0.1/db?sslmod=require":      `"sslmod"`,
		"host=db hostaddr=127.0.0.1 password=hunter2":             `"hostaddr"`,
		"host=127.0.0.1;password=hunter2":                         "not of the form",
		"password=hunter2 host=db sslmode=sometimes":              "sslmode",
		"postgres://127.0.0.1/db?password=x&hunter2":              "not of the form",
		"postgres://ada:hunter2@127.0.0.1/db?pool_max_conns=lots": "pool_max_conns",
		"postgres://ada:hunter2@127.0.0.1/db?sslaccept=strict":    "use sslmode",
	} {
		_, err := storage.Connect(&config.Config{Store: url}, []storage.Driver{storage.Driver(storetest.Drivers()[1])})
		testkit.Mentions(t, err, want)
		testkit.Equal(t, fmt.Sprintf("password shown by %q", err), strings.Contains(fmt.Sprint(err), "hunter2"), false)
	}
}

func TestSchemasKeepServicesApart(t *testing.T) {
	t.Parallel()
	shop, billing := storetest.Postgres(t), storetest.Postgres(t)
	billing.Schema = "Billing_" + billing.Schema[len("test_"):]
	var inShop, inBilling seen[int]
	start(t, shop, "max: 1", mail.Handle(inShop.handle))
	start(t, billing, "max: 1", mail.Handle(inBilling.handle)).send(5)
	awaitStored(t, billing.Open(t), 5, storage.Finished)
	testkit.Equal(t, "run by the other service", len(inShop.all()), 0)

	var public int
	testkit.NoError(t, shop.SQL(t).QueryRowContext(t.Context(), `SELECT count(*) FROM pg_tables WHERE schemaname = 'public'`).Scan(&public))
	testkit.Equal(t, "tables in public", public, 0)
}

func TestDefaultStoreIsAFileInTheWorkingDirectoryWhosePathIsLogged(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "my 100% #1 app")
	testkit.NoError(t, os.Mkdir(dir, 0o700))
	t.Chdir(dir)
	s := newService(t, "executors: {pools: {email: {durable: true}}}").start()
	s.awaitLog("sqlite:" + filepath.Join(dir, "poolhouse.db"))
	_, err := os.Stat("poolhouse.db")
	testkit.NoError(t, err)
}

func TestFileThatCannotBeAStoreFailsTheStart(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	testkit.NoError(t, os.WriteFile(filepath.Join(dir, "notes"), []byte(strings.Repeat("notes\n", 100)), 0o600))
	for file, want := range map[string]string{"missing/tasks.db": "directory must exist", "notes": "not a database"} {
		path := filepath.Join(dir, file)
		testkit.Mentions(t, failToStart(t, storetest.Database{URL: "sqlite:" + path}), path, want)
	}
}

func TestRunWithAnEndedContextStoresNothing(t *testing.T) {
	storetest.OnEach(t, func(t *testing.T, db storetest.Database) {
		ctx, cancel := context.WithCancel(start(t, db, "max: 1").ctx)
		cancel()
		testkit.Equal(t, "cancelled", errors.Is(mail.Run(ctx, 1), context.Canceled), true)
		testkit.Equal(t, "stored", len(stored(t, db.Open(t))), 0)
	})
}

func TestNoErrorTextBlocksTheResultsOnADatabaseThatIsNotUTF8(t *testing.T) {
	t.Parallel()
	db := storetest.Postgres(t).OwnDatabase(t, "ENCODING 'SQL_ASCII'") // the default under the C locale
	texts := []string{"cut at \xc3", "a\u2028b\u2029c", "a\x00b", "é <😀>"}
	start(t, db, "max: 4", mail.Handle(func(_ context.Context, n int) error { return errors.New(texts[n-1]) })).send(len(texts))
	testkit.Equal(t, "error", awaitStored(t, db.Open(t), len(texts), storage.Failed)[0].LastError, "é <😀>")
}

func TestURLGivenAsAnSQLitePathIsRefusedWithoutItsPassword(t *testing.T) {
	t.Parallel()
	err := failToStart(t, storetest.Database{URL: "sqlite:postgres://ada:hunter2@127.0.0.1/db"})
	testkit.Mentions(t, err, "not another URL")
	testkit.Equal(t, fmt.Sprintf("password shown by %q", err), strings.Contains(fmt.Sprint(err), "hunter2"), false)
}

func TestEncodingThatLosesTextRefusesANewStoreAndJamsNoOldOne(t *testing.T) {
	for encoding, options := range map[string]string{"EUC_JP": "", "LATIN1": "&client_encoding=UTF8"} {
		t.Run(encoding, func(t *testing.T) {
			t.Parallel()
			db := storetest.Postgres(t).OwnDatabase(t, "ENCODING '"+encoding+"'")
			db.URL += options
			testkit.Mentions(t, failToStart(t, db), encoding, "UTF8")

			dump, err := os.ReadFile("testdata/format1.postgres.sql")
			testkit.NoError(t, err)
			db.Exec(t, strings.NewReplacer("fixture_schema", db.Schema, "é", "e").Replace(string(dump)))
			texts := []string{"plain", "no 😀", "plain", "plain"}
			s := start(t, db, "max: 4, paused: true", mail.Handle(func(_ context.Context, n int) error { return errors.New(texts[n-1]) }))
			s.awaitLog("encoding is " + encoding)
			s.send(len(texts))
			s.email().Resume()
			failed := awaitStored(t, db.Open(t), len(texts), storage.Failed)
			testkit.Equal(t, "errors", failed[2].LastError+failed[3].LastError, `"no \U0001f600"plain`)
		})
	}
}

func TestResultThatTheDatabaseRefusesHoldsUpNoOther(t *testing.T) {
	storetest.OnEach(t, func(t *testing.T, db storetest.Database) {
		store, s := db.Open(t), start(t, db, "max: 4, paused: true", mail.Handle(new(seen[int]).handle))
		s.send(8)
		refuse := `CREATE TRIGGER picky BEFORE UPDATE ON river_job WHEN NEW.id = 2 AND NEW.state = 'completed' BEGIN SELECT RAISE(ABORT, 'picky'); END`
		accept := `DROP TRIGGER picky`
		if db.IsPostgres() {
			refuse, accept = `ALTER TABLE {schema}river_job ADD CONSTRAINT picky CHECK (id <> 2 OR state <> 'completed')`, `ALTER TABLE {schema}river_job DROP CONSTRAINT picky`
		}
		db.Exec(t, refuse)
		s.email().Resume()
		awaitStored(t, store, 7, storage.Finished)
		s.awaitLog("picky")
		db.Exec(t, accept)
		awaitStored(t, store, 8, storage.Finished)
	})
}

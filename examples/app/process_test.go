//go:build unix

package main

import (
	"bufio"
	"context"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/poolhouse/poolhouse/internal/testkit"
)

const runMain = "POOLHOUSE_EXAMPLE_RUN_MAIN"

// TestMain lets the test binary be the example, race detector included.
func TestMain(m *testing.M) {
	if os.Getenv(runMain) != "" {
		main()
		return
	}
	_ = flag.Set("test.parallel", "6") // the tests mostly wait; the command line can still override this
	os.Exit(m.Run())
}

func TestSIGTERMLosesNeitherQueuedWorkNorARequestInFlight(t *testing.T) {
	t.Parallel()
	records := filepath.Join(t.TempDir(), "records")
	app := serve(t, "-store", records)

	// The server sends "100 Continue" from inside the handler, so this request is in flight.
	conn := must(net.Dial("tcp", app.address))
	defer conn.Close()
	replies := bufio.NewReader(conn)
	fmt.Fprint(conn, "POST /orders HTTP/1.1\r\nHost: test\r\nContent-Length: 4\r\nExpect: 100-continue\r\n\r\n")
	if status, _ := reply(http.ReadResponse(replies, nil)); status != http.StatusContinue {
		t.Fatalf("got status %d, want 100", status)
	}

	var want []string
	expect := func(status int, order string) {
		if status != http.StatusAccepted {
			t.Fatalf("got status %d: %s", status, order)
		}
		want = append(want, "mail "+order, "audit "+order, "shipment "+order)
	}
	for app.metric(t, `executor_queued_tasks{name="email"}`) < 400 {
		for range 50 {
			expect(app.request(http.MethodPost, "/orders"))
		}
	}
	if err := app.cmd.Process.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	app.awaitLog(t, "server is stopping")
	fmt.Fprint(conn, "late")
	expect(reply(http.ReadResponse(replies, nil)))

	app.awaitLog(t, "store closed")
	for app.log.Scan() { // a full pipe would keep the process from ending
		t.Log(app.log.Text())
	}
	if err := app.cmd.Wait(); err != nil {
		t.Fatal(err)
	}
	got := slices.Collect(strings.Lines(string(must(os.ReadFile(records)))))
	slices.Sort(got)
	slices.Sort(want)
	if !slices.Equal(got, want) {
		t.Errorf("the store has %d records, which are not the %d of the accepted orders", len(got), len(want))
	}
}

func TestRoutesAnswerAndAnEditResizesAPool(t *testing.T) {
	t.Parallel()
	file := writeConfig(t, "", "")
	app := serve(t, "-config", file)
	for path, want := range map[string]string{"/quotes": "road 490\nrail 420\nair 1850\n", "/debug/pools/": "<html", "/debug/pools/api": `"email"`} {
		if status, body := app.request(http.MethodGet, path); status != http.StatusOK || !strings.Contains(body, want) {
			t.Errorf("%s: got %d %q, want %q in it", path, status, body, want)
		}
	}

	if err := os.Rename(writeConfig(t, "max: 16", "max: 32"), file); err != nil {
		t.Fatal(err)
	}
	app.awaitLog(t, "setting changed")
	if got := app.metric(t, `executor_pool_max_threads{name="email"}`); got != 32 {
		t.Errorf("max is %d after the edit, want 32", got)
	}
}

func TestReceiptsAreRetriedShipmentsArePacedAndProgressIsReported(t *testing.T) {
	t.Parallel()
	app := serve(t, "-config", writeConfig(t, "rateLimit: 200/s", "rateLimit: 10/s"))
	began := time.Now()
	for range 20 { // the mail server turns the last one away
		if status, body := app.request(http.MethodPost, "/orders"); status != http.StatusAccepted {
			t.Fatalf("got status %d: %s", status, body)
		}
	}
	app.awaitLog(t, `progress	{"shipped": 20}`)
	if took := time.Since(began); took < 1900*time.Millisecond {
		t.Errorf("20 shipments at 10/s took only %v", took)
	}
}

func TestDemonstrationReportsWhatHappened(t *testing.T) {
	t.Parallel()
	// However slow the machine, the burst fills this one.
	tinyEmailPool := writeConfig(t, "core: 4\n      max: 16\n      queueCapacity: 500", "core: 1\n      max: 2\n      queueCapacity: 1")
	// This one queues half a minute of mail, and runs out of time long before fx does.
	slowEmailPool := writeConfig(t,
		"core: 4\n      max: 16\n      queueCapacity: 500\n      threadNamePrefix: email-\n      awaitTermination: 15s",
		"core: 1\n      queueCapacity: 1000\n      awaitTermination: 1s")
	for name, test := range map[string]struct {
		args []string
		exit int
		want string
	}{
		"nothing lost":  {nil, 0, `(?s)with [1-9]\d* tasks still queued.*800 orders, 800 receipts, 800 audit records and 800 shipments`},
		"full pool":     {[]string{"-config", tinyEmailPool}, 0, `email +1 +2 +800 +[1-9]\d* +0 +800 +0 +0 +40\n`},
		"short drain":   {[]string{"-config", slowEmailPool}, 1, `(?s)pool "email": \d+ failed after a stop hook.*accepted work was lost`},
		"missing pool":  {[]string{"-config", writeConfig(t, "quotes:", "prices:")}, 1, `unknown pool "quotes"`},
		"bad setting":   {[]string{"-config", writeConfig(t, "max: 16", "max: 2")}, 1, `app.yaml:\d+:\d+: executors.pools.email`},
		"missing file":  {[]string{"-config", "absent.yaml"}, 1, `absent.yaml`},
		"stray operand": {[]string{"app.yaml"}, 1, `unexpected argument "app.yaml"`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cmd := command(t, test.args...)
			output, _ := cmd.CombinedOutput()
			if exit := cmd.ProcessState.ExitCode(); exit != test.exit || !regexp.MustCompile(test.want).Match(output) {
				t.Errorf("got exit %d, want %d and a match for %s:\n%s", exit, test.exit, test.want, output)
			}
		})
	}
}

// command runs the example in an empty folder, and kills it if it hangs.
func command(t *testing.T, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, must(os.Executable()), args...)
	cmd.Dir = t.TempDir()
	cmd.Env = append(os.Environ(), testkit.QuickExit, runMain+"=1", "TMPDIR="+cmd.Dir)
	return cmd
}

func writeConfig(t *testing.T, old, replacement string) (path string) {
	path = filepath.Join(t.TempDir(), "app.yaml")
	if err := os.WriteFile(path, []byte(strings.Replace(string(builtInPools), old, replacement, 1)), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

type process struct {
	cmd     *exec.Cmd
	log     *bufio.Scanner
	address string
}

func serve(t *testing.T, args ...string) *process {
	p := &process{cmd: command(t, append(args, "-listen", "127.0.0.1:0")...)}
	p.log = bufio.NewScanner(must(p.cmd.StderrPipe()))
	if err := p.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = p.cmd.Wait() }) // the test's context has killed it by then
	p.address, _, _ = strings.Cut(p.awaitLog(t, "listening on http://"), "\t")
	return p
}

// awaitLog returns the rest of the next log line that has the words.
func (p *process) awaitLog(t *testing.T, words string) string {
	t.Helper()
	for p.log.Scan() {
		t.Log(p.log.Text())
		if _, rest, found := strings.Cut(p.log.Text(), words); found {
			return rest
		}
	}
	t.Fatalf("the process ended without logging %q", words)
	return ""
}

func (p *process) request(method, path string) (status int, body string) {
	return reply(http.DefaultClient.Do(must(http.NewRequest(method, "http://"+p.address+path, nil))))
}

func (p *process) metric(t *testing.T, series string) int {
	t.Helper()
	_, body := p.request(http.MethodGet, "/metrics")
	match := regexp.MustCompile(regexp.QuoteMeta(series) + ` (\d+)`).FindStringSubmatch(body)
	if match == nil {
		t.Fatalf("no %s in:\n%s", series, body)
	}
	return must(strconv.Atoi(match[1]))
}

func reply(response *http.Response, err error) (status int, body string) {
	defer must(response, err).Body.Close()
	return response.StatusCode, string(must(io.ReadAll(response.Body)))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

//go:build unix

package main

import (
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/poolhouse/poolhouse/internal/pgtest"
	"github.com/poolhouse/poolhouse/internal/testkit"
)

const runMain = "POOLHOUSE_EXAMPLE_RUN_MAIN"

// TestMain lets the test binary be the example, race detector included.
func TestMain(m *testing.M) {
	if os.Getenv(runMain) != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

func TestAnExportResumesAfterSIGKILL(t *testing.T) {
	t.Run("after a restart on SQLite", func(t *testing.T) {
		t.Parallel()
		dir := t.TempDir()
		first := start(t, dir, "")
		path := first.beginExport()
		first.killDuringExport()
		start(t, dir, "").finishExport(path)
	})
	t.Run("on the other replica on PostgreSQL", func(t *testing.T) {
		t.Parallel()
		server := pgtest.New(t)
		pooler, err := server.StartPooler(4)
		pgtest.Require(t, err)
		victim, survivor := start(t, t.TempDir(), server.URL()), start(t, t.TempDir(), pgtest.Via(server.URL(), pooler))
		path := survivor.beginExport()
		exports := func(r *replica) bool { return strings.Contains(r.output.String(), "export is running") }
		eventually(t, "the export", func() bool { return exports(victim) || exports(survivor) })
		if exports(survivor) { // either may have fetched it
			victim, survivor = survivor, victim
		}
		victim.killDuringExport()
		survivor.finishExport(path)
	})
}

const exportedProducts = 6 * partSize

type replica struct {
	t      *testing.T
	cmd    *exec.Cmd
	output transcript
}

func start(t *testing.T, dir, databaseURL string) *replica {
	program, err := os.Executable()
	testkit.NoError(t, err)
	r := &replica{t: t, cmd: exec.Command(program, "-listen", "127.0.0.1:0", "-status", "127.0.0.1:0")}
	r.cmd.Dir, r.cmd.Stdout, r.cmd.Stderr = dir, &r.output, &r.output
	r.cmd.Env = append(os.Environ(), testkit.QuickExit, runMain+"=1", "DATABASE_URL="+databaseURL)
	testkit.NoError(t, r.cmd.Start())
	t.Cleanup(func() {
		r.kill()
		if output := r.output.String(); t.Failed() || strings.Contains(output, "DATA RACE") || strings.Contains(output, "ERROR") {
			t.Error(output)
		}
	})
	return r
}

func (r *replica) kill() {
	_ = r.cmd.Process.Kill() // it may have ended already
	_ = r.cmd.Wait()
}

func (r *replica) beginExport() (path string) {
	batch := pathIn(r.request("POST", "shop", importPath, catalogue(exportedProducts)))
	eventually(r.t, "the import", func() bool { return strings.Contains(r.request("GET", "shop", batch, ""), "finished") })
	return pathIn(r.request("POST", "shop", "/exports", ""))
}

func (r *replica) killDuringExport() {
	r.await(`msg=exported id=\d+ rows=20`)
	r.kill()
}

func (r *replica) finishExport(path string) {
	t := r.t
	if from := r.await(`fromRow=(\d+)`); from == "0" {
		t.Error("the export began again from nothing")
	}
	testkit.Equal(t, "the file", r.request("GET", "shop", path+"/file", ""), catalogue(exportedProducts))

	// The unit tests' store ignores transactions, so only here does an order meet a real one.
	r.request("POST", "shop", "/orders", "cart=cart-1&email=ann@example.com")
	r.await("Your receipt for cart-1")
	r.await(`webhook received" type=order.placed order=cart-1`)
	if status := r.request("GET", "status page", "/api", ""); !strings.Contains(status, `"exports"`) {
		t.Errorf("the status page lacks a pool: %s", status)
	}
	testkit.NoError(t, r.cmd.Process.Signal(syscall.SIGTERM))
	testkit.NoError(t, r.cmd.Wait())
}

// request goes to the address that the replica has printed for the server.
func (r *replica) request(method, server, path, body string) string {
	r.t.Helper()
	request, err := http.NewRequest(method, r.await(server+`( is)? at (\S+)\s`)+path, strings.NewReader(body))
	testkit.NoError(r.t, err)
	request.Header.Set("Content-Type", form)
	response, err := (&http.Client{Timeout: time.Minute}).Do(request)
	testkit.NoError(r.t, err)
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode >= 300 {
		r.t.Fatalf("%s %s: %s, %q, %v", method, path, response.Status, reply, err)
	}
	return string(reply)
}

// await returns the pattern's last group, once the replica has printed a match.
func (r *replica) await(pattern string) string {
	r.t.Helper()
	var match []string
	eventually(r.t, pattern, func() bool {
		match = regexp.MustCompile(pattern).FindStringSubmatch(r.output.String())
		return match != nil
	})
	return match[len(match)-1]
}

func eventually(t *testing.T, what string, happened func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !happened(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited a minute for %s", what)
		}
	}
}

package admin

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/poolhouse/poolhouse/internal/testkit"
)

// A browser runs on the real clock, and slowly on a busy machine.
const browserPatience = 30 * time.Second

// tab is a page in headless Chromium, driven by the DevTools protocol over two pipes.
type tab struct {
	t        *testing.T
	commands *os.File
	replies  *bufio.Reader
	lastID   int
	session  string
}

type object = map[string]any

// openTab starts Chromium with one empty tab, at desktop width.
func openTab(t *testing.T) *tab {
	t.Helper()
	chromium := testkit.Program(t, "chromium")
	// t.TempDir would fail the test if one of Chromium's processes were still writing there.
	profile := must(os.MkdirTemp("", "chromium")) //nolint:usetesting // see above
	args := []string{
		"--headless", "--disable-gpu", "--disable-dev-shm-usage", "--no-first-run", "--user-data-dir=" + profile, "--remote-debugging-pipe",
		// These keep it from contacting anything but the test's servers.
		"--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic",
		"--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // Chromium does not start as root otherwise
	}
	itsInput, commands, err := os.Pipe()
	testkit.NoError(t, err)
	replies, itsOutput, err := os.Pipe()
	testkit.NoError(t, err)
	cmd := exec.Command(chromium, args...) //nolint:noctx // closing the pipe ends it, along with its child processes
	cmd.ExtraFiles = []*os.File{itsInput, itsOutput}
	testkit.NoError(t, cmd.Start())
	_, _ = itsInput.Close(), itsOutput.Close()
	_ = replies.SetReadDeadline(time.Now().Add(10 * browserPatience))
	t.Cleanup(func() {
		_, _ = commands.Close(), replies.Close()
		defer time.AfterFunc(browserPatience, func() { _ = cmd.Process.Kill() }).Stop()
		_ = cmd.Wait()
		_ = os.RemoveAll(profile)
	})

	b := &tab{t: t, commands: commands, replies: bufio.NewReader(replies)}
	target := b.call("Target.createTarget", object{"url": "about:blank"})["targetId"]
	b.session = fmt.Sprint(b.call("Target.attachToTarget", object{"targetId": target, "flatten": true})["sessionId"])
	b.resize(1280)
	return b
}

// call sends a command and returns its result. Each message ends with a zero byte.
func (b *tab) call(method string, params object) object {
	b.t.Helper()
	b.lastID++
	command := object{"id": b.lastID, "method": method, "params": params}
	if b.session != "" {
		command["sessionId"] = b.session
	}
	_, err := b.commands.Write(append(must(json.Marshal(command)), 0))
	testkit.NoError(b.t, err)
	for {
		message, err := b.replies.ReadBytes(0)
		testkit.NoError(b.t, err)
		var reply struct {
			ID            int
			Result, Error object
		}
		testkit.NoError(b.t, json.Unmarshal(message[:len(message)-1], &reply))
		if reply.ID != b.lastID {
			continue // an event
		}
		if reply.Error != nil {
			b.t.Fatalf("%s: %v", method, reply.Error)
		}
		return reply.Result
	}
}

// serve returns the address of a server for site.
func serve(t *testing.T, site http.Handler) string {
	server := httptest.NewServer(site)
	t.Cleanup(server.Close)
	return server.URL
}

// visit loads the page and waits for the outcome of its first request.
func (b *tab) visit(address string) {
	b.t.Helper()
	b.call("Page.navigate", object{"url": address})
	b.waitFor(`document.querySelector("main:not([hidden]), #lost:not([hidden])")`)
}

func (b *tab) resize(width int) {
	b.call("Emulation.setDeviceMetricsOverride", object{"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false})
}

// eval returns the value of a JavaScript expression, as text.
func (b *tab) eval(expression string) string {
	b.t.Helper()
	result := b.call("Runtime.evaluate", object{"expression": expression, "returnByValue": true, "awaitPromise": true})
	if failure := result["exceptionDetails"]; failure != nil {
		b.t.Fatalf("%s: %v", expression, failure)
	}
	return fmt.Sprint(result["result"].(object)["value"])
}

// eventually reports whether the condition comes true.
func eventually(condition func() bool) bool {
	for deadline := time.Now().Add(browserPatience); !condition(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

func (b *tab) waitFor(condition string) {
	b.t.Helper()
	if !eventually(func() bool { return b.eval("Boolean("+condition+")") == "true" }) {
		b.t.Fatalf("%s never came true, and the page says: %s", condition, b.text("body"))
	}
}

// text returns what a reader sees in an element, with single spaces.
func (b *tab) text(selector string) string {
	b.t.Helper()
	return strings.Join(strings.Fields(b.eval(fmt.Sprintf(`document.querySelector(%q)?.innerText ?? ""`, selector))), " ")
}

// expectText waits for each phrase to be seen in an element.
func (b *tab) expectText(selector string, phrases ...string) {
	b.t.Helper()
	for _, phrase := range phrases {
		if !eventually(func() bool { return strings.Contains(b.text(selector), phrase) }) {
			b.t.Fatalf("no %q in %s: %s", phrase, selector, b.text(selector))
		}
	}
}

// expectNone checks that an expression, which lists what is wrong, gives an empty list.
func (b *tab) expectNone(what, expression string) {
	b.t.Helper()
	if found := b.eval(expression); found != "[]" {
		b.t.Errorf("%s: %.1000s", what, found)
	}
}

func (b *tab) click(selector string) {
	b.t.Helper()
	b.eval(fmt.Sprintf(`document.querySelector(%q).click()`, selector))
}

// openEverything opens each line, and then what the cards have inside them.
func (b *tab) openEverything() {
	b.t.Helper()
	const open = `document.querySelectorAll("details").forEach(d => d.open = true)`
	b.eval(open)
	b.waitFor(`[...document.querySelectorAll(".entry")].every(entry => entry.querySelector(".card"))`)
	b.eval(open)
}

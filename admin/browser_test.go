package admin

import (
	"context"
	"html"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/poolhouse/poolhouse/internal/testkit"
)

// rendering is the page after a few polls in headless Chromium.
type rendering struct {
	dom      string   // without the templates and the script
	requests []string // the paths that the browser asked for
}

func render(t *testing.T, site http.Handler, path string) rendering {
	t.Helper()
	chromium := testkit.Program(t, "chromium")
	var (
		mu   sync.Mutex
		page rendering
	)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		page.requests = append(page.requests, r.URL.Path)
		site.ServeHTTP(w, r)
	}))
	defer server.Close()

	args := []string{
		"--headless", "--disable-gpu", "--disable-dev-shm-usage", "--no-first-run", "--user-data-dir=" + profileDir(t),
		// Nothing but the test's server.
		"--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic",
		"--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
		// Virtual time skips the waits between polls, and stands still during a request.
		"--virtual-time-budget=5500", "--dump-dom",
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // Chromium does not start as root otherwise
	}
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	var log strings.Builder
	cmd := exec.CommandContext(ctx, chromium, append(args, server.URL+path)...)
	cmd.Stderr, cmd.WaitDelay = &log, time.Minute
	dom, err := cmd.Output()
	if err != nil {
		t.Fatalf("chromium: %v\n%s", err, &log)
	}
	server.Close()
	_, body, _ := strings.Cut(string(dom), "<body>")
	page.dom, _, _ = strings.Cut(body, "<template")
	return page
}

// profileDir is not t.TempDir, which fails the test if one of Chromium's
// processes is still writing there.
func profileDir(t *testing.T) string {
	dir := must(os.MkdirTemp("", "chromium")) //nolint:usetesting // see above
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

// pool returns the part of the page that shows one pool.
func (r rendering) pool(name string) rendering {
	_, section, _ := strings.Cut(r.dom, `id="pool-`+name+`"`)
	section, _, _ = strings.Cut(section, "</section>")
	return rendering{dom: "<section" + section}
}

var tag = regexp.MustCompile(`<("[^"]*"|[^">])*>`)

// expectText checks for phrases in what a reader sees.
func (r rendering) expectText(t *testing.T, phrases ...string) {
	t.Helper()
	text := strings.Join(strings.Fields(html.UnescapeString(tag.ReplaceAllString(r.dom, " "))), " ")
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("no %q in: %s", phrase, text)
		}
	}
}

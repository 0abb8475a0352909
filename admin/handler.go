// Package admin serves a live, read-only status page for a registry's pools,
// and the same figures as JSON. It opens no port: the application mounts the
// [Handler] where it likes.
//
//	mux.Handle("/debug/pools/", admin.NewHandler(pools))
//
// The page shows task names, keys, errors and stacks, and asks for no password. Keep it
// as private as net/http/pprof. The repository's docs/operations.md describes
// the page and the JSON.
package admin

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	"github.com/poolhouse/poolhouse/health"
	"github.com/poolhouse/poolhouse/registry"
)

// Handler serves the status of a registry's pools and schedules, including those
// that a reload adds. Make one with [NewHandler].
type Handler struct {
	monitor *health.Monitor
}

// NewHandler returns a handler for pools. It watches them from now until
// [Handler.Close] or their shutdown, so that the page has their history when
// someone first opens it. If pools is nil, the handler answers with an error.
func NewHandler(pools *registry.Registry) *Handler {
	if pools == nil {
		return &Handler{}
	}
	return &Handler{monitor: health.NewMonitor(pools)}
}

// Close stops watching the pools, so that they need not time their tasks. Call it
// if the pools outlive the handler. It may be called again, and the handler goes
// on serving the counters.
func (h *Handler) Close() {
	if h.monitor != nil {
		h.monitor.Close()
	}
}

// ServeHTTP answers with JSON if the path's last element is "api" or the Accept
// header is "application/json", and otherwise with the page. So it works under
// any prefix, stripped or not. Methods other than GET and HEAD get 405.
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	switch {
	case r.Method != http.MethodGet && r.Method != http.MethodHead:
		w.Header().Set("Allow", "GET, HEAD")
		http.Error(w, "the status page is read-only: change settings in the configuration file", http.StatusMethodNotAllowed)
	case h.monitor == nil:
		http.Error(w, "admin.NewHandler was given a nil registry", http.StatusInternalServerError)
	case wantsJSON(r):
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(h.status(wantsDetails(r))) // fails only if the client has gone
	default:
		servePage(w)
	}
}

// wantsJSON also looks at Accept, because a handler that is mounted on one exact
// path never gets a request for "api".
func wantsJSON(r *http.Request) bool {
	return strings.HasSuffix("/"+r.URL.Path, "/api") || r.Header.Get("Accept") == "application/json"
}

// wantsDetails tells for which pools the request wants the long lists: those named
// by its "details" parameters, or all if it has none. The page names only its open
// cards, which keeps the answer small and causes no stack dump that nobody reads.
func wantsDetails(r *http.Request) func(pool string) bool {
	names, limited := r.URL.Query()["details"]
	return func(pool string) bool { return !limited || slices.Contains(names, pool) }
}

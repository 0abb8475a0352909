// Package admin serves a live, read-only status page for a registry's pools,
// and the same figures as JSON. It opens no port: the application mounts the
// [Handler] where it likes.
//
//	mux.Handle("/debug/pools/", admin.NewHandler(pools))
//
// The page shows task names, keys and stacks, and asks for no password. Keep it
// as private as net/http/pprof. The repository's docs/operations.md describes
// the page and the JSON.
package admin

import (
	"encoding/json"
	"net/http"
	"strings"

	"github.com/poolhouse/poolhouse/internal/seam"
	"github.com/poolhouse/poolhouse/registry"
)

// Handler serves the status of all pools of a registry, including those that a
// reload adds. Make one with [NewHandler].
type Handler struct {
	pools      *registry.Registry
	stopTiming func()
	stacks     stackCache
}

// NewHandler returns a handler for pools, which time their tasks from now until
// [Handler.Close], so that a task's age is right when someone first looks. If
// pools is nil, the handler answers with an error.
func NewHandler(pools *registry.Registry) *Handler {
	if pools == nil {
		return &Handler{}
	}
	return &Handler{pools: pools, stopTiming: seam.Of(pools).Observe()}
}

// Close spares the pools the cost of timing tasks, unless something else wants
// the times. Only a handler that is given up before its pools needs it. It may be
// called again, and the handler goes on serving the other figures.
func (h *Handler) Close() {
	if h.pools != nil {
		h.stopTiming()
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
	case h.pools == nil:
		http.Error(w, "admin.NewHandler was given a nil registry", http.StatusInternalServerError)
	case wantsJSON(r):
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(h.status()) // fails only if the client has gone
	default:
		servePage(w)
	}
}

// wantsJSON heeds Accept for a page mounted on one exact path, from which no
// other reaches the handler.
func wantsJSON(r *http.Request) bool {
	return strings.HasSuffix("/"+r.URL.Path, "/api") || r.Header.Get("Accept") == "application/json"
}

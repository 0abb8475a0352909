package admin

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/fx"
	"go.uber.org/fx/fxtest"

	"github.com/poolhouse/poolhouse/registry"
)

func TestHandlerWorksWhereverItIsMounted(t *testing.T) {
	h := newHandler(t, "email: {}")
	for _, mount := range []struct{ pattern, strip, page, api string }{
		{"/", "", "/", "/api"},
		{"/debug/pools/", "", "/debug/pools/", "/debug/pools/api"},
		{"/debug/pools/", "/debug/pools", "/debug/pools/", "/debug/pools/api"},
		{"/debug/pools/", "/debug/pools/", "/debug/pools/", "/debug/pools/api?x=1"},
		{"/", "/pools", "/pools", "/pools/api"},
		{"/api/", "", "/api/", "/api/api"},
		{"/", "", "/openapi", "/openapi/api"},
	} {
		mux := http.NewServeMux()
		mux.Handle(mount.pattern, http.StripPrefix(mount.strip, h))
		for path, want := range map[string]string{mount.page: "text/html; charset=utf-8", mount.api: "application/json"} {
			response := request(mux, http.MethodGet, path)
			if got := response.Header().Get("Content-Type"); response.Code != http.StatusOK || got != want {
				t.Errorf("%+v: %s gave %d %s, want %s", mount, path, response.Code, got, want)
			}
		}
	}
}

func TestAcceptHeaderAsksForJSON(t *testing.T) {
	r, response := httptest.NewRequest(http.MethodGet, "/pools", nil), httptest.NewRecorder()
	r.Header.Set("Accept", "application/json")
	newHandler(t, "email: {}").ServeHTTP(response, r)
	if !strings.HasPrefix(response.Body.String(), `{"time":`) {
		t.Errorf("got %.80s", response.Body)
	}
}

func TestOnlyReadingIsAllowed(t *testing.T) {
	h := newHandler(t, "email: {}")
	for _, path := range []string{"/", "/api"} {
		for _, method := range []string{http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete, http.MethodOptions} {
			response := request(h, method, path)
			if allow := response.Header().Get("Allow"); response.Code != http.StatusMethodNotAllowed || allow != "GET, HEAD" {
				t.Errorf("%s %s: got %d and Allow %q", method, path, response.Code, allow)
			}
		}
		if response := request(h, http.MethodHead, path); response.Code != http.StatusOK {
			t.Errorf("HEAD %s: got %d", path, response.Code)
		}
	}
}

func TestPageForbidsOutsideRequestsAndCaching(t *testing.T) {
	response := request(newHandler(t, "email: {}"), http.MethodGet, "/")
	if policy := response.Header().Get("Content-Security-Policy"); !strings.HasPrefix(policy, "default-src 'none';") {
		t.Errorf("the policy is %q", policy)
	}
	if cache := response.Header().Get("Cache-Control"); cache != "no-store" {
		t.Errorf("Cache-Control is %q", cache)
	}
	if strings.Contains(response.Body.String(), "://") {
		t.Error("the page has an absolute address in it")
	}
}

func TestNilRegistryIsAnErrorThatSaysSo(t *testing.T) {
	h := NewHandler(nil)
	defer h.Close()
	if response := request(h, http.MethodGet, "/api"); response.Code != http.StatusInternalServerError || !strings.Contains(response.Body.String(), "nil registry") {
		t.Errorf("got %d %s", response.Code, response.Body)
	}
}

func TestModuleTimesTasksUntilItStops(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		closed := newHandler(t, "email: {}")
		closed.Close()
		runFor := func(d time.Duration) {
			execute(t, closed, "email", sleep(d))
			time.Sleep(time.Minute)
		}
		runFor(1 * time.Second)
		var h *Handler
		app := fxtest.New(t, fx.NopLogger, Module(), fx.Provide(func() *registry.Registry { return closed.pools }), fx.Populate(&h))
		app.RequireStart()
		runFor(2 * time.Second)
		app.RequireStop()
		runFor(4 * time.Second)
		if pool := getStatus(t, h).Pools[0]; pool.Ran != (timeSpent{1, 2}) || pool.Succeeded != 3 {
			t.Errorf("got %+v, want three tasks, with the second timed", pool)
		}
	})
}

package admin

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/registry"
)

func configOf(pools string) *config.Config {
	return must(config.Parse(fmt.Appendf(nil, "executors: {defaults: {awaitTermination: 1ms}, pools: {%s}}", pools)))
}

// service is a handler together with the pools that it shows.
type service struct {
	*Handler
	pools *registry.Registry
}

func newHandler(t *testing.T, pools string) service { return newService(t, configOf(pools)) }

func newService(t *testing.T, cfg *config.Config) service {
	pools := must(registry.New(cfg, registry.WithLogger(zap.NewNop())))
	t.Cleanup(func() { _ = pools.Shutdown(context.Background()) }) // it cancels the tasks that hang
	return service{NewHandler(pools), pools}
}

func execute(t *testing.T, h service, pool string, task executor.Task, options ...executor.TaskOption) {
	t.Helper()
	if err := must(h.pools.Get(pool)).Execute(t.Context(), task, options...); err != nil {
		t.Fatal(err)
	}
}

func hang(ctx context.Context) error {
	<-ctx.Done()
	return nil
}

func sleep(d time.Duration) executor.Task {
	return func(context.Context) error {
		time.Sleep(d)
		return nil
	}
}

func request(h http.Handler, method, path string) *httptest.ResponseRecorder {
	response := httptest.NewRecorder()
	h.ServeHTTP(response, httptest.NewRequest(method, path, nil))
	return response
}

func getStatus(t *testing.T, h http.Handler) (s status) {
	t.Helper()
	if err := json.Unmarshal(request(h, http.MethodGet, "/api").Body.Bytes(), &s); err != nil {
		t.Error(err)
	}
	return s
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

package metrics_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/metrics"
	"github.com/poolhouse/poolhouse/registry"
)

func configOf(pools string) *config.Config {
	return must(config.Parse(fmt.Appendf(nil, "executors: {pools: {%s}}", pools)))
}

func newPools(t *testing.T, yaml string) *registry.Registry {
	pools := must(registry.New(configOf(yaml), registry.WithLogger(zap.NewNop())))
	t.Cleanup(func() { _ = pools.Shutdown(context.Background()) }) // some tests leave work unfinished
	return pools
}

func collect(t *testing.T, pools *registry.Registry) *prometheus.Registry {
	return register(t, metrics.NewCollector(pools))
}

// register uses the pedantic registry, which checks Collect against Describe.
func register(t *testing.T, collector *metrics.Collector) *prometheus.Registry {
	gatherer := prometheus.NewPedanticRegistry()
	t.Cleanup(collector.Close)
	gatherer.MustRegister(collector)
	return gatherer
}

func exposition(gatherer prometheus.Gatherer) string {
	response := httptest.NewRecorder()
	promhttp.HandlerFor(gatherer, promhttp.HandlerOpts{}).ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/", nil))
	return response.Body.String()
}

// expect checks that a scrape has each of the lines.
func expect(t *testing.T, gatherer prometheus.Gatherer, lines ...string) {
	t.Helper()
	exposed := exposition(gatherer)
	for _, line := range lines {
		if !strings.Contains(exposed, "\n"+line+"\n") {
			t.Fatalf("no %s in:\n%s", line, exposed)
		}
	}
}

func sleep(d time.Duration) executor.Task {
	return func(ctx context.Context) error {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
		return nil
	}
}

func execute(t *testing.T, pool *executor.Pool, tasks ...executor.Task) {
	t.Helper()
	for _, task := range tasks {
		if err := pool.Execute(t.Context(), task); err != nil {
			t.Fatal(err)
		}
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

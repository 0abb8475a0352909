package metrics_test

import (
	"strings"
	"testing"
	"testing/synctest"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/fx"
	"go.uber.org/fx/fxtest"
	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/internal/inside"
	"github.com/poolhouse/poolhouse/internal/inspect"
	"github.com/poolhouse/poolhouse/internal/observe"
	"github.com/poolhouse/poolhouse/internal/testkit"
	"github.com/poolhouse/poolhouse/lifecycle"
	"github.com/poolhouse/poolhouse/metrics"
	"github.com/poolhouse/poolhouse/registry"
)

func newApp(t *testing.T, options ...fx.Option) *fxtest.App {
	return fxtest.New(t, fx.NopLogger, fx.Supply(zap.NewNop()),
		lifecycle.Module(configOf("email: {core: 3}"), lifecycle.WithoutGlobal()),
		metrics.Module(), fx.Options(options...))
}

func TestModuleRegistersWithTheBestRegistererWhileRunning(t *testing.T) {
	own, behindInterface := prometheus.NewRegistry(), prometheus.NewRegistry()
	registerer := fx.Provide(func() prometheus.Registerer {
		return prometheus.WrapRegistererWith(prometheus.Labels{"service": "orders"}, behindInterface)
	})
	for name, test := range map[string]struct {
		provided fx.Option
		want     prometheus.Gatherer
	}{
		"nothing":    {fx.Options(), prometheus.DefaultGatherer},
		"registry":   {fx.Supply(own), own},
		"registerer": {registerer, behindInterface},
		"both":       {fx.Options(fx.Supply(own), registerer), behindInterface},
	} {
		t.Run(name, func(t *testing.T) {
			check := func(when string, running bool) {
				for _, gatherer := range []prometheus.Gatherer{prometheus.DefaultGatherer, own, behindInterface} {
					got, want := strings.Contains(exposition(gatherer), "executor_"), running && gatherer == test.want
					if got != want {
						t.Errorf("%s: registered is %v, want %v", when, got, want)
					}
				}
			}
			app := newApp(t, test.provided)
			check("built", false)
			app.RequireStart()
			check("started", true)
			app.RequireStop()
			check("stopped", false)
		})
	}
}

func TestSecondApplicationOnARegistererFailsAndLeavesTheFirst(t *testing.T) {
	shared := prometheus.NewRegistry()
	defer newApp(t, fx.Supply(shared)).RequireStart().RequireStop()
	if err := newApp(t, fx.Supply(shared)).Start(t.Context()); err == nil || !strings.Contains(err.Error(), "its own *prometheus.Registry") {
		t.Errorf("got %v, want an error that names the fix", err)
	}
	expect(t, shared, `executor_pool_core_threads{name="email"} 3`)
}

func TestModuleStopsTheTimingWhenItStops(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pools := newPools(t, "email: {}")
		email := must(pools.Get("email"))
		app := fxtest.New(t, fx.NopLogger, metrics.Module(),
			fx.Provide(prometheus.NewRegistry, func() *registry.Registry { return pools })).RequireStart()
		execute(t, email, sleep(0))
		synctest.Wait()
		app.RequireStop()
		execute(t, email, sleep(0))
		synctest.Wait()
		if ran := inside.Of(pools).Snapshot().Pools[0].Ran; ran.Count() != 1 {
			t.Errorf("%d tasks were timed, want only the first", ran.Count())
		}
	})
}

func TestSeriesByTaskNameAreOptIn(t *testing.T) {
	for want, module := range map[bool]fx.Option{false: metrics.Module(), true: metrics.ModuleByTaskName()} {
		pools, gatherer := newPools(t, "email: {}"), prometheus.NewPedanticRegistry()
		app := fxtest.New(t, fx.NopLogger, module, fx.Supply(gatherer, pools)).RequireStart()
		must(inside.Of(pools).Attach(inside.Store, describer(func(s *observe.Snapshot) { s.Pools[0].Names = []inspect.NameStats{{Name: "send"}} })))
		testkit.Equal(t, "has series by name", strings.Contains(exposition(gatherer), "executor_task_"), want)
		app.RequireStop()
	}
}

func TestListingBothModulesFailsAndSaysSo(t *testing.T) {
	err := newApp(t, fx.Provide(prometheus.NewRegistry), metrics.ModuleByTaskName()).Start(t.Context())
	testkit.Mentions(t, err, "list one of Module and ModuleByTaskName")
}

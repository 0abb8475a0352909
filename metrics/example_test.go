package metrics_test

import (
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/fx"

	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/lifecycle"
	"github.com/poolhouse/poolhouse/metrics"
	"github.com/poolhouse/poolhouse/registry"
)

func ExampleModule() {
	cfg, err := config.Parse([]byte("executors.pools.email: {core: 4, max: 16}"))
	if err != nil {
		log.Fatal(err)
	}
	gatherer := prometheus.NewRegistry() // serve it with promhttp.HandlerFor
	app := fx.New(lifecycle.Module(cfg), metrics.Module(), fx.Supply(gatherer), fx.NopLogger)
	if err := app.Start(context.Background()); err != nil {
		log.Fatal(err)
	}

	families, err := gatherer.Gather()
	if err != nil {
		log.Fatal(err)
	}
	for _, family := range families {
		if strings.HasPrefix(family.GetName(), "executor_pool_") {
			fmt.Println(family.GetName(), family.GetMetric()[0].GetGauge().GetValue())
		}
	}

	if err := app.Stop(context.Background()); err != nil {
		log.Fatal(err)
	}
	// Output:
	// executor_pool_core_threads 4
	// executor_pool_max_threads 16
	// executor_pool_size_threads 0
}

func ExampleNewCollector() {
	cfg, err := config.Parse([]byte("executors.pools: {audit: {core: 2}, email: {core: 4}}"))
	if err != nil {
		log.Fatal(err)
	}
	pools, err := registry.New(cfg)
	if err != nil {
		log.Fatal(err)
	}
	gatherer := prometheus.NewRegistry()
	gatherer.MustRegister(metrics.NewCollector(pools))

	families, err := gatherer.Gather()
	if err != nil {
		log.Fatal(err)
	}
	for _, family := range families {
		if family.GetName() == "executor_pool_core_threads" {
			for _, pool := range family.GetMetric() {
				fmt.Println(pool.GetLabel()[0].GetValue(), pool.GetGauge().GetValue())
			}
		}
	}
	// Output:
	// audit 2
	// email 4
}

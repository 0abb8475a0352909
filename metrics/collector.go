// Package metrics reports a registry's pools to Prometheus, under the names that
// Micrometer gives to Java's executors, so that dashboards for those work.
//
// With fx, add [Module]. Without it, register a [Collector]. The repository's
// docs/operations.md lists the metrics, and alerts.yaml in this folder has alert
// rules for them.
package metrics

import (
	"errors"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/poolhouse/poolhouse/internal/inspect"
	"github.com/poolhouse/poolhouse/internal/seam"
	"github.com/poolhouse/poolhouse/registry"
)

var errNilRegistry = errors.New("metrics.NewCollector was given a nil registry")

// Collector is a [prometheus.Collector] for all pools of a registry, including
// those that a reload adds. The label "name" tells them apart.
type Collector struct {
	pools      *registry.Registry
	stopTiming func()
}

// NewCollector returns a collector for pools, which time their tasks from now
// until [Collector.Close]. If pools is nil, registering the collector fails.
func NewCollector(pools *registry.Registry) *Collector {
	if pools == nil {
		return &Collector{}
	}
	return &Collector{pools: pools, stopTiming: seam.Of(pools).Observe()}
}

// Close spares the pools the cost of timing tasks, unless something else wants
// the times. Only a collector that is given up before its pools needs it. It
// does not unregister the collector, and may be called again.
func (c *Collector) Close() {
	if c.pools != nil {
		c.stopTiming()
	}
}

// Describe implements [prometheus.Collector].
func (c *Collector) Describe(descs chan<- *prometheus.Desc) {
	if c.pools == nil {
		descs <- prometheus.NewInvalidDesc(errNilRegistry)
		return
	}
	for _, s := range scalars {
		descs <- s.desc
	}
	descs <- droppedTasks
	descs <- runSeconds
	descs <- waitSeconds
}

// Collect implements [prometheus.Collector].
func (c *Collector) Collect(metrics chan<- prometheus.Metric) {
	if c.pools == nil {
		return
	}
	for _, name := range c.pools.Names() {
		pool, err := c.pools.Get(name)
		if err != nil {
			continue // a registry never loses a pool
		}
		r := &reading{settings: pool.Settings(), stats: pool.Stats(), details: inspect.Of(pool).Details()}
		// A pool's name is ASCII, so it is a valid label and nothing here can panic.
		for _, s := range scalars {
			metrics <- prometheus.MustNewConstMetric(s.desc, s.kind, s.read(r), name)
		}
		for reason := range inspect.DropReasons {
			count := float64(r.details.Dropped[reason])
			metrics <- prometheus.MustNewConstMetric(droppedTasks, prometheus.CounterValue, count, name, reason.String())
		}
		metrics <- histogram(runSeconds, &r.details.Ran, name)
		metrics <- histogram(waitSeconds, &r.details.Waited, name)
	}
}

func histogram(desc *prometheus.Desc, h *inspect.Histogram, pool string) prometheus.Metric {
	cumulative := make(map[float64]uint64, len(inspect.Bounds))
	var count uint64
	for i, bound := range inspect.Bounds {
		count += h.Counts[i]
		cumulative[bound.Seconds()] = count
	}
	return prometheus.MustNewConstHistogram(desc, h.Count(), h.Seconds, cumulative, pool)
}

// Package metrics reports a registry's pools, schedules and stored tasks to
// Prometheus. It uses the names that Micrometer gives to Java's executors, so
// that dashboards for those work.
//
// With fx, add [Module]. Without it, register a [Collector]. The repository's
// docs/operations.md lists the metrics, and alerts.yaml in this folder has alert
// rules for them.
package metrics

import (
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/poolhouse/poolhouse/internal/inside"
	"github.com/poolhouse/poolhouse/internal/observe"
	"github.com/poolhouse/poolhouse/registry"
)

var errNilRegistry = errors.New("metrics.NewCollector was given a nil registry")

// Collector is a [prometheus.Collector] for a registry's pools, schedules and
// stored tasks, including those that a reload adds. The label "name" is the pool's.
type Collector struct {
	pools         *registry.Registry
	stopObserving func()
	byTaskName    bool
}

// NewCollector returns a collector for pools, which time their tasks from now
// until [Collector.Close]. If pools is nil, registering the collector fails.
func NewCollector(pools *registry.Registry) *Collector {
	if pools == nil {
		return &Collector{}
	}
	return &Collector{pools: pools, stopObserving: inside.Of(pools).Observe()}
}

// NewCollectorByTaskName is [NewCollector] with further series for each task name.
// A pool's first 100 names get their own, and the rest share the name "(other)".
func NewCollectorByTaskName(pools *registry.Registry) *Collector {
	collector := NewCollector(pools)
	collector.byTaskName = true
	return collector
}

// Close lets the pools stop timing their tasks, unless something else needs the
// times. Call it if the pools outlive the collector. It does not unregister the
// collector, and may be called again.
func (c *Collector) Close() {
	if c.pools != nil {
		c.stopObserving()
	}
}

// Describe implements [prometheus.Collector].
func (c *Collector) Describe(descs chan<- *prometheus.Desc) {
	if c.pools == nil {
		descs <- prometheus.NewInvalidDesc(errNilRegistry)
		return
	}
	poolMetrics.describe(descs)
	backlogMetrics.describe(descs)
	storeMetrics.describe(descs)
	scheduleMetrics.describe(descs)
	if c.byTaskName {
		taskMetrics.describe(descs)
	}
}

// Collect implements [prometheus.Collector]. All of a pool's figures are from one instant.
func (c *Collector) Collect(metrics chan<- prometheus.Metric) {
	if c.pools != nil {
		c.collect(metrics, inside.Of(c.pools).Snapshot())
	}
}

func (c *Collector) collect(metrics chan<- prometheus.Metric, snapshot observe.Snapshot) {
	stuckAfter := map[string]time.Duration{}
	for _, pool := range snapshot.Pools {
		name := pool.Config.Name
		stuckAfter[name] = pool.StuckAfter
		poolMetrics.collect(metrics, &pool, name)
		if pool.Backlog != nil {
			backlogMetrics.collect(metrics, pool.Backlog, name)
		}
		if c.byTaskName {
			for _, tasks := range pool.Names {
				taskMetrics.collect(metrics, &tasks, name, tasks.Name)
			}
		}
	}
	for _, s := range snapshot.Schedules {
		scheduleMetrics.collect(metrics, &schedule{s, stuckAfter[s.Config.Pool]}, s.Config.Pool, s.Name)
	}
	if snapshot.Store != nil {
		storeMetrics.collect(metrics, snapshot.Store)
	}
}

// Package health tells what is wrong with a registry's pools and schedules, and
// what to change. A [Monitor] keeps 15 minutes of their history, and answers a
// readiness probe.
//
//	monitor := health.NewMonitor(pools)
//	mux.Handle("/readyz", monitor)
//	fmt.Print(monitor.Report())
//
// The repository's docs/health.md describes the verdicts and the advice.
package health

import (
	"sync/atomic"

	"github.com/poolhouse/poolhouse/internal/seam"
	"github.com/poolhouse/poolhouse/registry"
)

// Monitor watches a registry. Make one with [NewMonitor] or [Module].
type Monitor struct {
	pools              seam.Registry
	stopObserving      func()
	starting, stopping atomic.Bool
}

// NewMonitor watches pools until [Monitor.Close] or their shutdown. It starts no
// goroutine. For that long the pools time their tasks and count them by name.
func NewMonitor(pools *registry.Registry) *Monitor {
	inside := seam.Of(pools)
	return &Monitor{pools: inside, stopObserving: inside.Observe()}
}

// Close stops the sampling. It may be called again, and the other methods go on working.
func (m *Monitor) Close() { m.stopObserving() }

// Report diagnoses every pool and schedule as it is now.
func (m *Monitor) Report() Report {
	report := Report{snapshot: m.pools.Snapshot(), Pools: []Pool{}, Schedules: []Schedule{}}
	report.Time = report.snapshot.Time
	for _, pool := range report.snapshot.Pools {
		report.Pools = append(report.Pools, Pool{Name: pool.Config.Name})
	}
	for _, schedule := range report.snapshot.Schedules {
		report.Schedules = append(report.Schedules, Schedule{Name: schedule.Name})
	}
	return report
}

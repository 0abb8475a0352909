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
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/fx"

	"github.com/poolhouse/poolhouse/health/internal/history"
	"github.com/poolhouse/poolhouse/internal/inside"
	"github.com/poolhouse/poolhouse/internal/stophook"
	"github.com/poolhouse/poolhouse/registry"
)

// Monitor watches a registry's pools, including those that a reload adds. Make one
// with [NewMonitor] or [Module]. Its methods are safe for concurrent use.
type Monitor struct {
	recorder *recorder // nil for a nil registry
	release  func()
	// starting and stopping are set by the fx module.
	starting, stopping atomic.Bool
}

// NewMonitor watches pools until [Monitor.Close] or their shutdown. For that long
// they time their tasks and count them by name. It samples on a timer, and keeps
// no goroutine. The monitors and status pages of one registry share their history.
// If pools is nil, the monitor is never ready and its report is empty.
func NewMonitor(pools *registry.Registry) *Monitor {
	if pools == nil {
		return &Monitor{}
	}
	r := acquireRecorder(pools)
	return &Monitor{recorder: r, release: sync.OnceFunc(r.release)}
}

// Close stops the sampling, and spares the pools the cost of timing their tasks,
// unless something else wants either. It may be called again. Ready and Report go
// on working.
func (m *Monitor) Close() {
	if m.recorder != nil {
		m.release()
	}
}

// Report diagnoses every pool and schedule as it is now.
func (m *Monitor) Report() Report {
	report := Report{Time: time.Now().UTC(), Pools: []Pool{}, Schedules: []Schedule{}}
	r := m.recorder
	if r == nil {
		return report
	}
	snapshot, now := inside.Of(r.pools).Snapshot(), time.Now()
	report.door, report.Time = inside.NewDoor(snapshot), snapshot.Time.UTC()
	for i := range snapshot.Schedules {
		schedule := &snapshot.Schedules[i]
		report.Schedules = append(report.Schedules, Schedule{schedule.Name, diagnoseSchedule(&snapshot, schedule)})
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	for i := range snapshot.Pools {
		pool := &snapshot.Pools[i]
		e := r.recordLocked(pool).examine(&snapshot, pool, history.NewSample(now, pool))
		report.Pools = append(report.Pools, Pool{
			Name:      pool.Config.Name,
			Diagnosis: e.report(),
			Failures:  e.failures(),
			Recent:    pointOf(e.all.Last(recently)),
			History:   pointsOf(e.all),
		})
	}
	return report
}

var (
	errNoRegistry = errors.New("health.NewMonitor was given a nil registry")
	errStarting   = errors.New("the application has not started yet")
	errStopping   = errors.New("the application is stopping")
	errDraining   = errors.New("the pools are draining")
	errShutDown   = errors.New("the pools have been shut down")
)

// Ready returns nil if the service should be sent requests. It returns an error
// before fx has started the monitor, and once the shutdown has begun.
//
// No verdict makes it fail. Overload or a lost database hits all replicas at
// once, and taking them all out of service would make that worse.
func (m *Monitor) Ready() error {
	switch {
	case m.recorder == nil:
		return errNoRegistry
	case inside.Of(m.recorder.pools).IsClosed():
		return errShutDown
	case inside.Of(m.recorder.pools).IsDraining():
		return errDraining
	case m.stopping.Load():
		return errStopping
	case m.starting.Load():
		return errStarting
	}
	return nil
}

// ServeHTTP answers a readiness probe: 200 if [Monitor.Ready] returns nil, and
// otherwise 503 with the reason. The answer says nothing about any task, so it
// may be public.
func (m *Monitor) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	if err := m.Ready(); err != nil {
		http.Error(w, "not ready: "+err.Error(), http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	fmt.Fprintln(w, "ready")
}

// Module provides a *[Monitor] for the application's pools. The monitor is ready
// from its start hook until its stop hook, or until the drain if that comes first.
func Module() fx.Option {
	return fx.Module("poolhouse-health", fx.Provide(func(lc fx.Lifecycle, pools *registry.Registry) *Monitor {
		monitor := NewMonitor(pools)
		monitor.starting.Store(true)
		lc.Append(fx.Hook{
			OnStart: func(context.Context) error { monitor.starting.Store(false); return nil },
			OnStop: stophook.Exempt(func(context.Context) error {
				monitor.stopping.Store(true)
				monitor.Close()
				return nil
			}),
		})
		return monitor
	}))
}

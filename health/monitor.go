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
	"sync"
	"sync/atomic"
	"time"

	"github.com/poolhouse/poolhouse/health/internal/history"
	"github.com/poolhouse/poolhouse/internal/seam"
	"github.com/poolhouse/poolhouse/registry"
)

// Monitor watches a registry's pools, including those that a reload adds. Make one
// with [NewMonitor] or [Module]. Its methods are safe for concurrent use.
type Monitor struct {
	pools         *registry.Registry
	inside        seam.Registry
	stopObserving func()
	// starting and stopping are set by the fx module.
	starting, stopping atomic.Bool

	// Only tick uses these, and ticks never overlap.
	probes     probes
	nextSample time.Time

	mu        sync.Mutex
	timer     *time.Timer
	closed    bool
	sampledAt time.Time
	records   map[string]*record
}

// NewMonitor watches pools until [Monitor.Close] or their shutdown. For that long
// they time their tasks and count them by name. It samples on a timer, and keeps
// no goroutine. If pools is nil, the monitor is never ready and its report is empty.
func NewMonitor(pools *registry.Registry) *Monitor {
	if pools == nil {
		return &Monitor{}
	}
	m := &Monitor{pools: pools, inside: seam.Of(pools), probes: probes{}, records: map[string]*record{}}
	m.stopObserving = m.inside.Observe()
	snapshot, now := m.inside.Snapshot(), time.Now()
	for i := range snapshot.Pools {
		m.records[snapshot.Pools[i].Config.Name] = newRecord(now, &snapshot.Pools[i])
	}
	m.sampledAt, m.nextSample = now, now.Add(history.Interval)

	m.mu.Lock()
	defer m.mu.Unlock()
	m.timer = time.AfterFunc(history.Interval, m.tick)
	return m
}

// Close stops the sampling, and spares the pools the cost of timing their tasks
// unless something else wants the times. It may be called again. Ready goes on
// working, and so does Report, with a history that no longer grows.
func (m *Monitor) Close() {
	if m.pools == nil {
		return
	}
	m.mu.Lock()
	m.closed = true
	m.timer.Stop()
	m.mu.Unlock()
	m.stopObserving()
}

// Report diagnoses every pool and schedule as it is now.
func (m *Monitor) Report() Report {
	report := Report{Time: time.Now().UTC(), Pools: []Pool{}, Schedules: []Schedule{}}
	if m.pools == nil {
		return report
	}
	snapshot, now := m.inside.Snapshot(), time.Now()
	report.snapshot, report.Time = snapshot, snapshot.Time.UTC()
	for i := range snapshot.Schedules {
		schedule := &snapshot.Schedules[i]
		report.Schedules = append(report.Schedules, Schedule{schedule.Name, diagnoseSchedule(&snapshot, schedule)})
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	for i := range snapshot.Pools {
		pool := &snapshot.Pools[i]
		e := m.recordLocked(pool).examine(&snapshot, pool, history.NewSample(now, pool))
		report.Pools = append(report.Pools, Pool{
			Name:      pool.Config.Name,
			Diagnosis: e.diagnose().Diagnosis,
			Failures:  e.failures(),
			Recent:    pointOf(e.all.Last(recently)),
			History:   pointsOf(e.all),
		})
	}
	return report
}

// tick takes a sample if one is due, and sets the timer again.
func (m *Monitor) tick() {
	if isClosed(m.inside.Closed()) {
		m.Close()
		return
	}
	m.probes.count(m.pools)
	if now := time.Now(); !now.Before(m.nextSample) {
		m.sample()
		// Keep to the beat, and skip the samples that a stalled process has missed.
		m.nextSample = m.nextSample.Add(now.Sub(m.nextSample).Truncate(history.Interval) + history.Interval)
	}
	wait := time.Until(m.nextSample)
	if len(m.probes) > 0 {
		wait = min(wait, history.ProbeInterval)
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.closed {
		m.timer.Reset(wait)
	}
}

func (m *Monitor) sample() {
	snapshot, now := m.inside.Snapshot(), time.Now()
	m.mu.Lock()
	defer m.mu.Unlock()
	for i := range snapshot.Pools {
		pool := &snapshot.Pools[i]
		r, sample := m.recordLocked(pool), history.NewSample(now, pool)
		sample.Spike = m.probes.takeSpike(pool.Config.Name)
		r.add(&snapshot, pool, sample)
		if r.lacksRoom() {
			m.probes.start(pool)
		}
	}
	m.sampledAt = now
}

// recordLocked returns the pool's record. A pool without one was added by a reload
// after the last sample, so at that time all its counts were zero.
func (m *Monitor) recordLocked(pool *seam.Pool) *record {
	name := pool.Config.Name
	if m.records[name] == nil {
		m.records[name] = newRecord(m.sampledAt, &seam.Pool{Config: pool.Config})
	}
	return m.records[name]
}

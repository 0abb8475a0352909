package health

import (
	"sync"
	"time"

	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/health/internal/history"
	"github.com/poolhouse/poolhouse/internal/inside"
	"github.com/poolhouse/poolhouse/internal/observe"
	"github.com/poolhouse/poolhouse/registry"
)

// recorder samples one registry's pools, for all of its monitors.
type recorder struct {
	pools         *registry.Registry
	stopObserving func()
	monitors      int // guarded by recorders.mu

	// Only tick uses these, and ticks never overlap.
	probes     probes
	nextSample time.Time

	mu        sync.Mutex
	timer     *time.Timer
	closed    bool
	sampledAt time.Time
	records   map[string]*record
}

// recorders has those that are sampling.
var recorders = struct {
	mu         sync.Mutex
	byRegistry map[*registry.Registry]*recorder
}{byRegistry: map[*registry.Registry]*recorder{}}

// acquireRecorder returns the registry's recorder, which the caller must release.
func acquireRecorder(pools *registry.Registry) *recorder {
	fresh := startRecorder(pools) // it calls the pools, so not under the lock
	recorders.mu.Lock()
	r := recorders.byRegistry[pools]
	if r == nil {
		r, recorders.byRegistry[pools] = fresh, fresh
	}
	r.monitors++
	recorders.mu.Unlock()
	if r != fresh {
		fresh.close()
	}
	return r
}

func startRecorder(pools *registry.Registry) *recorder {
	r := &recorder{pools: pools, stopObserving: inside.Of(pools).Observe(), probes: probes{}, records: map[string]*record{}}
	snapshot, now := inside.Of(pools).Snapshot(), time.Now()
	for i := range snapshot.Pools {
		r.records[snapshot.Pools[i].Config.Name] = newRecord(now, &snapshot.Pools[i])
	}
	r.sampledAt, r.nextSample = now, now.Add(history.Interval)

	r.mu.Lock()
	defer r.mu.Unlock()
	r.timer = time.AfterFunc(history.Interval, r.tick)
	return r
}

// release closes the recorder with its last monitor.
func (r *recorder) release() {
	recorders.mu.Lock()
	r.monitors--
	last := r.monitors == 0
	if last {
		r.forgetLocked()
	}
	recorders.mu.Unlock()
	if last {
		r.close()
	}
}

func (r *recorder) forgetLocked() {
	if recorders.byRegistry[r.pools] == r {
		delete(recorders.byRegistry, r.pools)
	}
}

func (r *recorder) close() {
	recorders.mu.Lock()
	r.forgetLocked()
	recorders.mu.Unlock()
	r.mu.Lock()
	r.closed = true
	r.timer.Stop()
	r.mu.Unlock()
	r.stopObserving()
}

// tick takes a sample if one is due, and sets the timer again.
func (r *recorder) tick() {
	if inside.Of(r.pools).IsClosed() {
		r.close()
		return
	}
	r.probes.count(r.pools)
	if now := time.Now(); !now.Before(r.nextSample) {
		r.sample()
		// Keep to the beat, and skip the samples that a stalled process has missed.
		r.nextSample = r.nextSample.Add(now.Sub(r.nextSample).Truncate(history.Interval) + history.Interval)
	}
	wait := time.Until(r.nextSample)
	if len(r.probes) > 0 {
		wait = min(wait, history.ProbeInterval)
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.closed {
		r.timer.Reset(wait)
	}
}

func (r *recorder) sample() {
	snapshot, now := inside.Of(r.pools).Snapshot(), time.Now()
	r.mu.Lock()
	defer r.mu.Unlock()
	for i := range snapshot.Pools {
		pool := &snapshot.Pools[i]
		record, sample := r.recordLocked(pool), history.NewSample(now, pool)
		sample.Spike = r.probes.takeSpike(pool.Config.Name)
		record.add(&snapshot, pool, sample)
		if record.lacksRoom() {
			r.probes.start(pool)
		}
	}
	r.sampledAt = now
}

// recordLocked returns the pool's record. A pool without one was added by a reload
// after the last sample, so at that time all its counts were zero.
func (r *recorder) recordLocked(pool *observe.Pool) *record {
	name := pool.Config.Name
	if r.records[name] == nil {
		r.records[name] = newRecord(r.sampledAt, &observe.Pool{Config: pool.Config})
	}
	return r.records[name]
}

// record is what a recorder remembers of one pool.
type record struct {
	samples history.Window
	names   history.Names

	// settings are those of the last sample, and the flags are from its finding.
	settings             executor.Settings
	hindered, catchingUp bool
	// fairSince is when the settings last changed, or the pool was last hindered.
	// What it refused before then says nothing about the size it has now.
	fairSince time.Time
	// soundSince is when the attempts of the last outage had ended.
	soundSince time.Time
	usual      pace
	// lastOverload is the diagnosis from the last time since then that it had no room.
	lastOverload pastOverload
}

// pastOverload has a zero time if there was none.
type pastOverload struct {
	at          time.Time
	provisional bool
	Diagnosis
}

func newRecord(now time.Time, pool *observe.Pool) *record {
	return &record{
		samples:   history.Window{history.NewSample(now, pool)},
		names:     history.NewNames(pool.Names),
		settings:  pool.Config.Settings,
		fairSince: now,
	}
}

// examine puts a pool's present state beside its record, which it does not change.
// The result shares memory with the record, so use it under the same lock.
func (r *record) examine(snapshot *observe.Snapshot, pool *observe.Pool, now history.Sample) *exam {
	e := &exam{Pool: pool, snapshot: snapshot, now: now.At, names: r.names, all: r.samples.Add(now)}
	e.sound = e.all.Since(r.soundSince)
	e.measurePace(r.usual)
	e.wasCatchingUp = r.catchingUp && r.settings == pool.Config.Settings
	e.startsAfresh = r.hindered || r.settings != pool.Config.Settings
	if e.startsAfresh {
		e.fair = e.all[len(e.all)-1:]
	} else {
		e.fair, e.lastOverload = e.all.Since(r.fairSince), r.lastOverload
	}
	return e
}

// add records a sample, and what a diagnosis at that instant finds.
func (r *record) add(snapshot *observe.Snapshot, pool *observe.Pool, now history.Sample) {
	e := r.examine(snapshot, pool, now)
	found := e.diagnose()
	r.samples, r.lastOverload, r.usual = e.all, e.lastOverload, e.usual
	if found.outage {
		r.soundSince = now.At.Add(history.Interval + min(pool.Config.TaskTimeout, lately))
	}
	if until := now.At.Add(found.aftermath); e.startsAfresh && until.After(r.fairSince) {
		r.fairSince = until
	}
	r.settings, r.hindered, r.catchingUp = pool.Config.Settings, found.hindered, found.catchingUp
	r.names.Record(now.At, pool.Names)
	if found.overloaded {
		r.lastOverload = pastOverload{now.At, found.provisional, found.Diagnosis}
	}
}

// lacksRoom reports whether tasks have lately found the pool full, or expired in it.
func (r *record) lacksRoom() bool {
	return r.samples.Last(lately).Counts().Overload() > 0
}

// probes counts the submissions of some pools between two samples. One sample a
// second cannot tell 80 tasks at once from 80 in a steady stream, and the two need
// different advice. Only pools that have lately been full are probed.
type probes map[string]*probe

type probe struct {
	submitted uint64 // the pool's total at the last count
	spike     uint64 // the most submissions between two counts
	// blocks is true if submitters wait for room. Stats leaves them out, so the count
	// then needs the pool's details, which cost more.
	blocks bool
}

func submitted(stats executor.Stats, blocked int) uint64 {
	return stats.Accepted + stats.Rejected + uint64(blocked)
}

// start probes a pool until the next call to takeSpike.
func (ps probes) start(pool *observe.Pool) {
	ps[pool.Config.Name] = &probe{submitted: submitted(pool.Stats, pool.Blocked), blocks: pool.Blocked > 0}
}

func (ps probes) count(pools *registry.Registry) {
	for name, p := range ps {
		if pool, err := pools.Get(name); err == nil {
			total := max(p.submitted, p.read(pool))
			p.spike, p.submitted = max(p.spike, total-p.submitted), total
		}
	}
}

func (p *probe) read(pool *executor.Pool) uint64 {
	if !p.blocks {
		return submitted(pool.Stats(), 0)
	}
	_, stats, details := inside.Of(pool).Snapshot()
	return submitted(stats, details.Blocked)
}

// takeSpike ends a pool's probe and returns its result, or 0 if there was none.
func (ps probes) takeSpike(name string) int32 {
	p := ps[name]
	if p == nil {
		return 0
	}
	delete(ps, name)
	return int32(p.spike)
}

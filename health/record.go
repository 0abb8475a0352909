package health

import (
	"time"

	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/health/internal/history"
	"github.com/poolhouse/poolhouse/internal/seam"
)

// record is what a monitor remembers of one pool.
type record struct {
	samples history.Window
	names   history.Names

	// settings are those of the last sample, and the flags are from its finding.
	settings             executor.Settings
	hindered, catchingUp bool
	// fairSince is when the settings last changed, or the pool was last hindered.
	// What it refused before then says nothing about the size it has now.
	fairSince time.Time
	// lastOverload is the diagnosis from the last time since then that it had no room.
	lastOverload pastOverload
}

// pastOverload has a zero time if there was none.
type pastOverload struct {
	at time.Time
	Diagnosis
}

func newRecord(now time.Time, pool *seam.Pool) *record {
	return &record{
		samples:   history.Window{history.NewSample(now, pool)},
		names:     history.NewNames(pool.Names),
		settings:  pool.Config.Settings,
		fairSince: now,
	}
}

// examine puts a pool's present state beside its record, which it does not change.
// The result shares memory with the record, so use it under the same lock.
func (r *record) examine(snapshot *seam.Snapshot, pool *seam.Pool, now history.Sample) *exam {
	e := &exam{Pool: pool, snapshot: snapshot, now: now.At, names: r.names, all: r.samples.Add(now)}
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
func (r *record) add(snapshot *seam.Snapshot, pool *seam.Pool, now history.Sample) {
	e := r.examine(snapshot, pool, now)
	found := e.diagnose()
	r.samples, r.lastOverload = e.all, e.lastOverload
	if until := now.At.Add(found.aftermath); e.startsAfresh && until.After(r.fairSince) {
		r.fairSince = until
	}
	r.settings, r.hindered, r.catchingUp = pool.Config.Settings, found.hindered, found.catchingUp
	r.names.Record(now.At, pool.Names)
	if found.overloaded {
		r.lastOverload = pastOverload{now.At, found.Diagnosis}
	}
}

// lacksRoom reports whether tasks have lately found the pool full, or expired in it.
func (r *record) lacksRoom() bool {
	counts := r.samples.Last(lately).Counts()
	return counts.NoRoom()+counts.Expired > 0
}

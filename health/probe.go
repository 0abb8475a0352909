package health

import (
	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/inspect"
	"github.com/poolhouse/poolhouse/internal/seam"
	"github.com/poolhouse/poolhouse/registry"
)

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

// snapshotter is the part of a pool's inside that [inspect.Pool] cannot declare.
type snapshotter interface {
	Snapshot() (executor.Settings, executor.Stats, inspect.Details)
}

func submitted(stats executor.Stats, blocked int) uint64 {
	return stats.Accepted + stats.Rejected + uint64(blocked)
}

// start probes a pool until the next call to takeSpike.
func (ps probes) start(pool *seam.Pool) {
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
	_, stats, details := inspect.Of(pool).(snapshotter).Snapshot()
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

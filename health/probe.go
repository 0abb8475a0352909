package health

import (
	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/registry"
)

// probes counts the submissions of some pools between two samples. One sample a
// second cannot tell 80 tasks at once from 80 in a steady stream, and the two need
// different advice. Only pools that have lately been full are probed.
type probes map[string]*probe

type probe struct {
	submitted uint64 // the pool's total at the last count
	spike     uint64 // the most submissions between two counts
}

func submitted(stats executor.Stats) uint64 { return stats.Accepted + stats.Rejected }

// start probes a pool until the next call to takeSpike.
func (ps probes) start(name string, stats executor.Stats) {
	ps[name] = &probe{submitted: submitted(stats)}
}

func (ps probes) count(pools *registry.Registry) {
	for name, p := range ps {
		if pool, err := pools.Get(name); err == nil {
			total := max(p.submitted, submitted(pool.Stats()))
			p.spike, p.submitted = max(p.spike, total-p.submitted), total
		}
	}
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

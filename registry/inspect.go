package registry

import (
	"sync"

	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/internal/seam"
)

func init() {
	seam.Of = func(r interface{ Names() []string }) seam.Registry { return inspector{Registry: r.(*Registry)} }
}

// inspector implements seam.Registry, where its methods are documented.
type inspector struct {
	*Registry
	unbuilt
}

type unbuilt interface{ seam.Registry }

func (r inspector) Observe() (stop func()) {
	add := func(observers int) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.observers += observers
		for _, m := range r.members() {
			m.observeLocked(r.observers > 0)
		}
	}
	add(1)
	return sync.OnceFunc(func() { add(-1) })
}

func (m *member) observeLocked(wanted bool) {
	switch {
	case wanted && m.stopObserving == nil:
		m.stopObserving = m.inside.Observe()
	case !wanted && m.stopObserving != nil:
		m.stopObserving()
		m.stopObserving = nil
	}
}

type refusal struct {
	pool string
	err  error
}

func (r inspector) LogRefusal(pool string, err error) { r.refusals.Add(1, refusal{pool, err}) }

func (r *Registry) logRefusals(count int, latest refusal) {
	r.log.Error("tasks could not be submitted", zap.String("pool", latest.pool), zap.Int("count", count), zap.Error(latest.err))
}

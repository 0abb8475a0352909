package registry

import (
	"time"

	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/inspect"
	"github.com/poolhouse/poolhouse/internal/seam"
)

func init() {
	seam.Of = func(r interface{ Names() []string }) seam.Registry { return inspector{r.(*Registry)} }
}

// inspector implements seam.Registry, where its methods are documented.
type inspector struct{ *Registry }

func (r inspector) Config() *config.Config { return r.directory.Load().config }
func (r inspector) Logger() *zap.Logger    { return r.log }

// snapshotter is the method of inspect.Pool that package inspect cannot declare.
type snapshotter interface {
	Snapshot() (executor.Settings, executor.Stats, inspect.Details)
}

func (r inspector) Snapshot() seam.Snapshot {
	d := r.directory.Load()
	snapshot := seam.Snapshot{Time: time.Now(), Draining: r.isDraining(), Pools: make([]seam.Pool, len(d.members))}
	for i, m := range d.members {
		pool := &snapshot.Pools[i]
		pool.Config = d.config.Pools[m.name]
		pool.Config.Settings, pool.Stats, pool.Details = m.inside.(snapshotter).Snapshot()
	}
	for _, part := range r.attachedParts() {
		part.Describe(&snapshot)
	}
	return snapshot
}

package registry

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/inspect"
	"github.com/poolhouse/poolhouse/internal/logging"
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

// refusal is a submission that failed before any pool could log it.
type refusal struct {
	pool   string
	err    error
	fields []zap.Field
}

func (r inspector) LogRefusal(pool string, err error) {
	r.LogRefusalContext(context.Background(), pool, err)
}

func (r inspector) LogRefusalContext(ctx context.Context, pool string, err error) {
	if r.onRefusal != nil {
		r.onRefusal(err)
	}
	r.refusals.Add(1, refusal{pool, err, logging.FieldsOf(ctx, r.options.logFields)})
}

func (r inspector) OnRefusal(hear func(error)) { r.onRefusal = hear }

func (r *Registry) logRefusals(count int, latest refusal) {
	fields := []zap.Field{zap.String("pool", latest.pool), zap.Int("count", count), zap.Error(latest.err)}
	r.log.Error("tasks could not be submitted", append(fields, latest.fields...)...)
}

func (r inspector) GetForClosure(pool string) (*executor.Pool, error) {
	m := r.directory.Load().find(pool)
	if m == nil {
		return r.Get(pool)
	}
	// The Load keeps busy submitters from all writing to the flag.
	if m.warnOfClosures.Load() && m.warnOfClosures.Swap(false) {
		r.log.Warn("a function given to async.Run stays in memory even on a durable pool, and will not survive a crash; "+
			"use durable.Define for work that must", zap.String("pool", m.name))
	}
	return m.pool, nil
}

package registry

import (
	"context"

	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/logging"
)

// refusal is a submission that failed before any pool could log it.
type refusal struct {
	pool   string
	err    error
	fields []zap.Field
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

package registry

import (
	"context"

	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/logging"
)

// Option configures [New].
type Option struct{ apply func(*options) }

type options struct {
	logger    *zap.Logger
	logFields []logging.Fields
	allPools  []executor.Option
	byPool    map[string][]executor.Option
}

// WithLogger sets where the registry and its pools log. Without it, or with nil,
// they log to standard error.
func WithLogger(logger *zap.Logger) Option {
	return Option{func(o *options) { o.logger = logger }}
}

// WithLogFields adds fields, such as a request's ID, to the lines that are logged
// about a task. fields gets the task's context, or the submitter's if the task was
// refused, and should return nil if what it looks for is not there. A line that
// counts several tasks has the fields of the last one.
//
// The fields of several WithLogFields options add up. A nil function adds none.
func WithLogFields(fields func(context.Context) []zap.Field) Option {
	if fields == nil {
		return Option{}
	}
	return Option{func(o *options) { o.logFields = append(o.logFields, fields) }}
}

// WithPoolOptions gives handlers, decorators and the like to every pool,
// including those that [Registry.Apply] adds.
func WithPoolOptions(poolOptions ...executor.Option) Option {
	return Option{func(o *options) { o.allPools = append(o.allPools, poolOptions...) }}
}

// WithOptionsFor gives options to one configured pool, after those for all.
// [New] fails if there is no such pool.
func WithOptionsFor(pool string, poolOptions ...executor.Option) Option {
	return Option{func(o *options) {
		if o.byPool == nil {
			o.byPool = map[string][]executor.Option{}
		}
		o.byPool[pool] = append(o.byPool[pool], poolOptions...)
	}}
}

package registry

import (
	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/executor"
)

// Option configures [New].
type Option struct{ apply func(*options) }

type options struct {
	logger   *zap.Logger
	allPools []executor.Option
	byPool   map[string][]executor.Option
}

// WithLogger sets where the registry and its pools log. Without it, or with nil,
// they log to standard error.
func WithLogger(logger *zap.Logger) Option {
	return Option{func(o *options) { o.logger = logger }}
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

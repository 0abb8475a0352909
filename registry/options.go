package registry

import (
	"context"
	"log/slog"

	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/extension"
	"github.com/poolhouse/poolhouse/internal/logging"
)

// Option configures [New].
type Option extension.Option

func option(apply func(*extension.Options)) Option { return Option(extension.NewOption(apply)) }

// WithLogger sets where the registry and its pools log. Without it, or with nil,
// they log to standard error.
func WithLogger(logger *zap.Logger) Option {
	return option(func(o *extension.Options) { o.Logger = logger })
}

// WithSlog is [WithLogger] for log/slog, and of the two the last one given wins. The
// handler gets a line about a task with a context that has the values of the task's submitter.
func WithSlog(logger *slog.Logger) Option {
	if logger == nil {
		return WithLogger(nil)
	}
	return option(func(o *extension.Options) {
		o.Logger, o.LogFields = logging.ToSlog(logger), append(o.LogFields, logging.ContextForSlog)
	})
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
	return option(func(o *extension.Options) { o.LogFields = append(o.LogFields, fields) })
}

// WithPoolOptions gives handlers, decorators and the like to every pool,
// including those that [Registry.Apply] adds.
func WithPoolOptions(poolOptions ...executor.Option) Option {
	return option(func(o *extension.Options) { o.AllPools = append(o.AllPools, poolOptions...) })
}

// WithOptionsFor gives options to one configured pool, after those for all.
// [New] fails if there is no such pool.
func WithOptionsFor(pool string, poolOptions ...executor.Option) Option {
	return option(func(o *extension.Options) {
		if o.ByPool == nil {
			o.ByPool = map[string][]executor.Option{}
		}
		o.ByPool[pool] = append(o.ByPool[pool], poolOptions...)
	})
}

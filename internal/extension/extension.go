// Package extension is what the packages above the registry give to it: sources of
// tasks, and options that users cannot write.
package extension

import (
	"context"

	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/logging"
	"github.com/poolhouse/poolhouse/internal/observe"
)

// Source feeds the registry's pools: it is the scheduler or the store. The
// registry holds no lock when it calls these methods.
type Source interface {
	// Apply follows a reload, once the pools have. Calls come one at a time, in order.
	// One that is under way when the drain begins may overlap StopFeeding.
	Apply(cfg *config.Config)
	// StopFeeding is called once, before any task hears of the drain. It does not wait
	// for anything. If its logger stalls, the drain goes on without it.
	StopFeeding()
	// Close releases what the source holds, once the pools are closed. It may be repeated.
	Close(ctx context.Context) error
	// Describe adds the source's state to a snapshot that has the pools already. It
	// does not wait for anything.
	Describe(snapshot *observe.Snapshot)
}

// Starter is a [Source] with something to open before the application's own start
// hooks run. The start hook of lifecycle.Module calls Start, so the source must be
// attached while fx builds the application. If Start fails, so does the hook, and
// the registry is shut down, which closes the source.
type Starter interface {
	Start(ctx context.Context) error
}

// Idler is a [Source] that keeps tasks outside the pools, and can wait for them in a unit test.
type Idler interface {
	// WaitIdle waits until those tasks and the pools are idle at the same moment, or the stop has begun.
	WaitIdle()
}

// Options is what a registry's options have set.
type Options struct {
	Logger    *zap.Logger
	LogFields []logging.Fields
	// AllPools come before a pool's own options in ByPool.
	AllPools []executor.Option
	ByPool   map[string][]executor.Option

	Carried []Carried
	// OnStoring, if not nil, hears that a task or a batch is about to be stored. That is done with the
	// context that it returns, and then stored is called.
	OnStoring func(ctx context.Context, task executor.TaskInfo) (_ context.Context, stored func(Stored, error))
	// StoreInMemory is for a unit test. Its durable pools open no database.
	StoreInMemory bool
}

// Carried is what registry.WithCarried was given.
type Carried struct {
	Name string
	From func(context.Context) string
	Into func(context.Context, string) context.Context
}

// Stored is a task or a batch that has been stored.
type Stored struct {
	ID int64
	// Members is nil for a task.
	Members *int
}

// Option is what registry.Option is defined as.
type Option struct{ apply func(*Options) }

// NewOption returns an option that makes that change.
func NewOption(apply func(*Options)) Option { return Option{apply} }

// Apply makes the option's change. The zero Option makes none.
func (o *Options) Apply(option Option) {
	if option.apply != nil {
		option.apply(o)
	}
}

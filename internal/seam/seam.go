// Package seam is where the packages above the registry meet it. The scheduler
// and the durable store attach to it as parts, and the packages that show a
// service's state read its snapshot. Users cannot import it.
package seam

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/executor"
)

// Of returns the inside of a *registry.Registry. Package registry sets it, and
// imports this one, which is why the parameter cannot name that type.
var Of func(registry interface{ Names() []string }) Registry

// Find returns the registry that async.RunContext would use with ctx. If there is
// none, the error matches async.ErrNoRegistry and has been logged. Package async
// sets Find, so a package that calls it must import async.
var Find func(ctx context.Context) (Registry, error)

// Registry is the inside of a registry.Registry.
type Registry interface {
	// Get is the registry's own Get.
	Get(name string) (*executor.Pool, error)
	// Config returns the configuration in force, which includes the pools that a
	// reload left out but could not remove. The caller must not change it.
	Config() *config.Config
	// Logger returns the logger that the registry was given.
	Logger() *zap.Logger
	// LogRefusalContext logs, throttled, a submission that failed for a reason that
	// no pool has logged. registry.WithLogFields takes its fields from ctx.
	LogRefusalContext(ctx context.Context, pool string, err error)
	// OnRefusal has every logged refusal passed to hear as well, unthrottled. Call
	// it before the registry is used.
	OnRefusal(hear func(error))
	// GetForClosure is Registry.Get for async.Run. It also says, once for each durable
	// pool, that a closure will not survive a crash.
	GetForClosure(pool string) (*executor.Pool, error)

	// Observe times the tasks of every pool, present and future, until stop is called.
	Observe() (stop func())
	// Snapshot returns the state of every pool and part.
	Snapshot() Snapshot

	// Attach adds a part. It fails if the role is taken or a drain has begun.
	// detach is for a part that then fails to start.
	Attach(role Role, part Part) (detach func(), err error)
	// Part returns the part in that role, or nil.
	Part(role Role) Part
	// StopDeadline is for a part that stops before the drain, in an fx hook of its
	// own. It returns how long the part may wait for its tasks on that pool. The
	// first call starts the budget that the drain then shares. However long the parts
	// wait, the drain keeps a second of it.
	StopDeadline(ctx context.Context, pool string) time.Time
	// PauseBudget is for a part whose stop hook is about to return. It stops the
	// budget's clock until the next StopDeadline or the drain, so that the hooks in
	// between, such as a slow server's, do not use up the pools' time.
	PauseBudget()
	// Draining returns a channel that closes when a drain begins or StopDeadline
	// is first called.
	Draining() <-chan struct{}
	// Closed returns a channel that closes when Shutdown has closed the pools and parts.
	Closed() <-chan struct{}
	// IsClosed reports whether that has happened. Unlike the channel, it may be used
	// outside the synctest bubble in which the registry was made.
	IsClosed() bool
	// ShutdownNow is Shutdown for an application whose time to stop has run out. It
	// stops the busy pools at once, and waits only for cancelled tasks and handlers.
	ShutdownNow(ctx context.Context) error
}

// Role says which part is meant. A registry has at most one in each.
type Role string

// The roles.
const (
	SchedulerRole Role = "scheduler"
	StoreRole     Role = "store"
)

// Part is something that feeds the registry's pools. The registry holds no lock
// when it calls these methods.
type Part interface {
	// Apply follows a reload, once the pools have. Calls come one at a time, in order.
	// One that is under way when the drain begins may overlap BeginDrain.
	Apply(cfg *config.Config)
	// BeginDrain stops feeding the pools, before any pool hears of the drain. It
	// does not wait for anything. If its logger stalls, the drain goes on without it.
	BeginDrain()
	// Close releases what the part holds, once the pools are closed. It may be repeated.
	Close(ctx context.Context) error
	// Describe adds the part's state to a snapshot that has the pools already. It
	// does not wait for anything.
	Describe(snapshot *Snapshot)
}

// Starter is a [Part] with something to open before the application's own start
// hooks run. The start hook of lifecycle.Module calls Start, so the part must be
// attached while fx builds the application. If Start fails, so does the hook, and
// the registry is shut down, which closes the part.
type Starter interface {
	Start(ctx context.Context) error
}

// OuterOption holds a registry.Option that must come before the application's own,
// so that its decorator is the outermost. lifecycle.Module collects values of
// OuterOption[registry.Option] from the fx group "poolhouse".
type OuterOption[Option any] struct{ Option Option }

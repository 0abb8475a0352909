// Package inspect is what poolhouse's own packages may do with a pool, and
// users may not.
package inspect

import (
	"context"
	"sync/atomic"
	"time"
)

// Package executor sets these. It imports this package, which is why they cannot
// name its types.
var (
	// Of returns the inside of an *executor.Pool. The result also has the method
	// Snapshot() (executor.Settings, executor.Stats, Details), whose three results
	// are from one instant.
	Of func(pool interface{ Prestart() }) Pool
	// DueAt returns when the attempt that has this context became due. It is the
	// zero time for a first attempt that was not delayed.
	DueAt func(ctx context.Context) time.Time
)

// Pool is the inside of an executor.Pool.
type Pool interface {
	// Submit is Execute for the packages that need to know how a task ended. It
	// never waits and never runs the task on the caller, unless the admission is
	// ByPolicy. After an error, the submission's Ended is not called.
	Submit(ctx context.Context, submission Submission) (Handle, error)

	// BeginDrain closes the tasks' Stopping channel and starts to track
	// [Activity.LastAccepted]. The pool stays open.
	BeginDrain()
	// GiveUpAfter tells a draining pool when it would be stopped: quiet after it
	// last accepted a task, and at deadline at the latest. From now on, a task whose
	// delay, retry or rate limit makes it wait past that time is given up at once,
	// and counted in [Activity.GivenUp]. A zero deadline turns that off again.
	GiveUpAfter(quiet time.Duration, deadline time.Time)
	// Activity tells whether the pool has work.
	Activity() Activity
	// Notify sends on changed, without blocking, until stop is called. It does so
	// whenever the pool turns idle or busy, is stopped, is left with nothing to do
	// but report its drops, or has reported the last of them.
	Notify(changed chan<- struct{}) (stop func())
	// WarnOnAccept logs message once, when the next task is accepted.
	WarnOnAccept(message string)
	// Close is Shutdown without the wait.
	Close()
	// Stop is ShutdownNow, but does not wait for the handlers, and calls none of
	// them on the caller. It returns what was lost, which leaves out stored tasks.
	Stop() Loss

	// WarnIfStuck logs tasks that run longer than after. Zero turns that off.
	WarnIfStuck(after time.Duration)
	// Observe times the pool's tasks, and counts them by name, until stop is called.
	Observe() (stop func())
	// Details returns what Stats leaves out.
	Details() Details
}

// Activity is what a drain needs to know of a pool.
type Activity struct {
	// Idle is true when Queued, Active and Reporting are all 0, and every submission
	// has heard of its end.
	Idle bool
	// Queued and Active are as in Stats. Reporting counts the tasks that were
	// dropped or given up, and whose handlers have not returned yet.
	Queued, Active, Reporting int
	// Accepted rises with each accepted task. A pool that was idle stays so until it changes.
	Accepted uint64
	// LastAccepted is when the drain began or, if later, when a task was last accepted.
	LastAccepted time.Time
	// GivenUp is all that [Pool.GiveUpAfter] has cost so far.
	GivenUp Loss
	// InTerminatedHook is true while the user's hook holds up termination.
	InTerminatedHook bool
}

// Loss is work that a pool gave up because it was stopping.
type Loss struct {
	// Dropped tasks never ran. Retries had failed, and were waiting for another attempt.
	Dropped, Retries int
	// Cancelled tasks were running. The longest running is first.
	Cancelled []Task
}

// RegistryKey is the context key under which package async looks for a
// *registry.Registry. It is here so that a task's context can answer for it at
// once, however long the chain of its submitters is.
type RegistryKey struct{}

// WithRegistry returns a context that has a *registry.Registry under [RegistryKey].
func WithRegistry(ctx context.Context, registry interface{ Names() []string }) context.Context {
	registryKeyUsed.Store(true)
	return context.WithValue(ctx, RegistryKey{}, registry)
}

// RegistryKeyUsed reports whether any context has been given a registry. Until one
// has, package async spares each submission the search.
func RegistryKeyUsed() bool { return registryKeyUsed.Load() }

var registryKeyUsed atomic.Bool

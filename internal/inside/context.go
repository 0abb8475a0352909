package inside

import (
	"context"
	"time"
)

// TaskKey is the key under which a task's context gives itself.
type TaskKey struct{}

// RegistryKey is the key under which a context has a *registry.Registry. It is here so
// that a task's context can answer for it at once, however long its chain of submitters is.
type RegistryKey struct{}

// DueKey is the key under which a task's context gives the answer of [DueAt].
type DueKey struct{}

// DueAt returns when the attempt that has this context became due. It is the zero
// time for a first attempt that was not delayed. Only the attempt itself may ask, since
// a retry changes the answer.
func DueAt(ctx context.Context) time.Time {
	due, _ := ctx.Value(DueKey{}).(time.Time)
	return due
}

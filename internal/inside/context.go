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

// CurrentKey is the key under which the context of a task of package durable gives its [Current].
type CurrentKey struct{}

// Current is a task of package durable during an attempt. That package knows more of its methods.
type Current interface {
	// Identify returns the task's id, which is 0 unless it is stored, and whether it is a schedule's run.
	Identify() (id int64, schedule bool)
}

// CurrentOf is like asking for [CurrentKey], but returns nil for a task that only has the values of such a task.
func CurrentOf(attempt context.Context) Current {
	if task, ok := attempt.Value(TaskKey{}).(interface{ OwnCurrent() Current }); ok {
		return task.OwnCurrent()
	}
	return nil
}

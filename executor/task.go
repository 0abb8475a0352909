package executor

import (
	"context"
	"time"
)

// Task is a unit of work. Its context has the submitter's values, and is
// cancelled, with a [context.Cause], by [Pool.ShutdownNow] and
// [Settings.TaskTimeout]. It may or may not be cancelled once the task returns.
type Task = func(context.Context) error

// TaskInfo identifies a task to handlers and decorators.
type TaskInfo struct {
	// Pool is the pool's name. Name and Key are those given with the task, if any.
	Pool, Name, Key string
}

// TaskOption describes one task: see [Name], [Key], [Priority], [After], [At] and
// [Retrying]. If two options set the same thing, the last one wins.
type TaskOption struct {
	// It is a value rather than a function, so that passing one allocates nothing.
	sets   taskField
	text   string
	number int64
	time   time.Time
	retry  Retry
}

type taskField uint8

const (
	nameField taskField = iota + 1
	keyField
	priorityField
	afterField
	atField
	retryField
)

// Name labels a task in logs, errors and the status page.
func Name(name string) TaskOption { return TaskOption{sets: nameField, text: name} }

// Key makes a task run after the earlier ones with the same key have ended,
// delays and retries included, while other keys run in parallel. The empty string
// is a key like any other. It needs a [FIFO] pool.
//
// A task whose key is busy needs room in the queue, and starts no worker.
// Without room, [CallerRuns] makes its submitter wait, as [Block] does.
func Key(key string) TaskOption { return TaskOption{sets: keyField, text: key} }

// Priority ranks a task in a [ByPriority] pool: higher runs first, and the
// default is 0. Other pools ignore it.
func Priority(priority int) TaskOption {
	return TaskOption{sets: priorityField, number: int64(priority)}
}

// After keeps a task from starting until that long after its submission.
//
// Meanwhile the task takes room in the queue, but no worker. Without room,
// [CallerRuns] makes its submitter wait, as [Block] does. A pool without a queue
// refuses it.
func After(delay time.Duration) TaskOption { return TaskOption{sets: afterField, number: int64(delay)} }

// At is [After] for the time from the submission until t. A time in the past
// delays nothing.
func At(t time.Time) TaskOption { return TaskOption{sets: atField, time: t} }

// Retrying gives one task retry settings of its own. Fields that are zero take the
// pool's values.
func Retrying(retry Retry) TaskOption { return TaskOption{sets: retryField, retry: retry} }

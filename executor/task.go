package executor

import (
	"context"
	"time"

	"github.com/poolhouse/poolhouse/executor/internal/queue"
	"github.com/poolhouse/poolhouse/internal/inside"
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

// Name labels a task in logs, errors and the status page. It also chooses the task's
// settings, if the pool's configuration has the name under tasks.
func Name(name string) TaskOption { return TaskOption{sets: nameField, text: name} }

// Key makes a task run after the earlier ones with the same key have ended,
// delays and retries included, while other keys run in parallel. The empty string
// is a key like any other. [Settings.MaxPerKey] lets several run together. It needs a
// [FIFO] or [Fair] pool.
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
// values of [Settings.ForTask].
func Retrying(retry Retry) TaskOption { return TaskOption{sets: retryField, retry: retry} }

// job is a task inside a pool. It is small, and is passed around by value.
type job = queue.Job[extras]

// extras holds what most tasks do without: options other than a name, a future, a
// history of attempts. A job gets its extras when it first needs any of that.
type extras struct {
	key         string
	keyed       bool                 // false for a stored task, whose key is only shown: the store gives the turns
	unique      bool                 // the key is a submission's, and holds only among those of its name
	trials      uint16               // how many of its runs were the breaker's
	hooksBefore int32                // how many stop hooks had begun when it, or the task that it follows up, was submitted
	due         instant              // when its latest attempt became or becomes due; 0 if it was never delayed
	undecorated Task                 // what ShutdownNow returns; nil in a pool without decorators
	retries     *retries             // nil without Retrying, until an attempt is retried
	promise     *promise             // nil unless the task can be cancelled and awaited
	runner      *runner              // while a task that is not plain runs
	entry       *queue.Entry[extras] // nil until the job has a key or a priority, or has to queue
}

// retries is what the pool knows of a task's attempts.
type retries struct {
	own     *Retry // from the option, or nil
	lastErr error  // of its latest run
	failed  int32  // the attempts before the current or next one
	number  uint32 // see Pool.numberLocked; 0 until that is needed
}

func (r *retries) snoozed() bool { return r.lastErr == errSnoozed } //nolint:errorlint // it is never wrapped

func extrasOf(j *job) *extras {
	if j.Extras == nil {
		j.Extras = new(extras)
	}
	return j.Extras
}

// extrasWithEntryOf is for a job that will need its entry. Making both at once, and
// before the locks are taken, saves a task with a key a tenth of its time.
func extrasWithEntryOf(j *job) *extras {
	if j.Extras == nil {
		both := new(struct {
			entry  queue.Entry[extras]
			extras extras
		})
		j.Extras, both.extras.entry = &both.extras, &both.entry
	}
	j.Extras.entryMade()
	return j.Extras
}

func (x *extras) retriesMade() *retries {
	if x.retries == nil {
		x.retries = new(retries)
	}
	return x.retries
}

func (x *extras) entryMade() *queue.Entry[extras] {
	if x.entry == nil {
		x.entry = new(queue.Entry[extras])
	}
	return x.entry
}

// The next methods also work on nil, for a job without extras.

// plain reports whether nothing but its place in line decides when the job leaves
// the queue, and whether its end concerns nobody else.
func (x *extras) plain() bool { return !x.needsScheduler() && !x.hasKey() }

// needsScheduler reports whether the job has a due time or can be cancelled and awaited.
func (x *extras) needsScheduler() bool { return x != nil && (x.promise != nil || x.due != 0) }

func (x *extras) hasKey() bool { return x != nil && x.keyed }

// line is for a job that has a key.
func (x *extras) line() queue.Key {
	if x.unique {
		return queue.Key{Text: x.key, UniqueTo: x.submission().name}
	}
	return queue.Key{Text: x.key}
}

// attempt returns the number of the current or next attempt, from 1.
func (x *extras) attempt() int {
	if x == nil || x.retries == nil {
		return 1
	}
	return int(x.retries.failed) + 1
}

// hasRun is for a job that waits.
func (x *extras) hasRun() bool {
	return x != nil && x.retries != nil && (x.retries.failed > 0 || x.retries.snoozed())
}

func (x *extras) joinSet() *joinSet {
	if x == nil || x.promise == nil {
		return nil
	}
	return x.promise.joinSet.Load()
}

// submission returns nil unless the job came from a source.
func (x *extras) submission() *submission {
	if x == nil || x.promise == nil {
		return nil
	}
	return x.promise.submission
}

func (x *extras) stored() bool {
	return x.submission() != nil && x.submission().admission == inside.Stored
}

func (x *extras) scheduled() bool {
	return x.submission() != nil && x.submission().admission == inside.WhenThereIsRoom
}

func (x *extras) batched() bool { return x.joinSet() != nil && x.joinSet().isBatch }

// shield says what the job is safe from while it is queued. A batch queues its items
// ahead of its workers on purpose, so their wait says nothing of the pool's load.
func (x *extras) shield() queue.Shield {
	switch {
	case x.stored(), x.batched():
		return queue.Kept
	case x.scheduled(), x.hasRun():
		return queue.NotEvicted
	default:
		return queue.Exposed
	}
}

// awaited reports whether the job's error goes to a future or a group, rather than
// to the error handlers.
func (x *extras) awaited() bool { return x != nil && x.promise != nil && x.promise.submission == nil }

func (p *Pool) infoOf(j *job) TaskInfo {
	info := TaskInfo{Pool: p.name, Name: j.Name}
	if j.Extras != nil {
		info.Key = j.Extras.key
	}
	return info
}

package executor

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/poolhouse/poolhouse/internal/pertask"
)

// Unbounded lifts the limit on [Settings.Max] or [Settings.QueueCapacity].
const Unbounded = math.MaxInt

// Settings describe a pool. Every value is literal: zero never means unlimited.
// Those from a configuration also hold what it says under tasks: see [Settings.ForTask].
type Settings struct {
	// Name identifies the pool in errors, logs and profiles.
	Name string
	// Core is how many workers start before any task queues, and stay when
	// idle. Max is the most workers there can be: at least 1 and at least Core.
	Core, Max int
	// QueueCapacity is how many tasks may wait. With 0, a task is accepted only
	// if a worker can take it at once.
	QueueCapacity int
	// KeepAlive is how long a worker above Core may idle. With 0 it retires as
	// soon as it finds no task.
	KeepAlive time.Duration
	// AllowCoreTimeout lets core workers retire too. It needs a KeepAlive.
	AllowCoreTimeout bool
	// ThreadNamePrefix starts each worker's name, and a counter from 1 ends it.
	// The default is Name + "-".
	ThreadNamePrefix string
	// Policy decides the fate of a task for which there is no room.
	Policy Policy
	// Order decides which waiting task runs next.
	Order Order
	// Growth decides whether the queue fills or the workers grow first.
	Growth Growth
	// TaskTimeout cancels a task's context that long after an attempt starts.
	// QueueTimeout gives up a task that has been due that long. 0 turns each off.
	TaskTimeout, QueueTimeout time.Duration
	// Retry says how often a task that returns an error is tried.
	Retry Retry
	// RateLimit says how often attempts may start.
	RateLimit Rate
	// QueueCapacityPerKey is how many tasks with one [Key] may wait, besides those
	// that are running. 0 sets no such limit.
	QueueCapacityPerKey int
	// MaxPerKey lets a task start when fewer than that many older tasks with its
	// [Key] are unfinished. 0 means 1.
	MaxPerKey int
	// Breaker holds the tasks back while too many of them fail.
	Breaker Breaker

	ownOfTasks `yaml:"-"` // or yaml.Marshal panics
}

// ownOfTasks lets poolhouse's own packages reach the settings of single tasks, with pertask.Of.
type ownOfTasks = pertask.Holder

// ForTask returns the settings that apply to the tasks with that [Name]. Where the
// configuration gives them a TaskTimeout or fields of Retry, those replace the pool's.
func (s Settings) ForTask(name string) Settings {
	own, _ := pertask.Of(&s).Find(name)
	s.TaskTimeout, s.Retry = own.Timeout.Or(s.TaskTimeout), s.Retry.with(own)
	return s
}

// Policy is what a pool does with a task when its workers and queue are full.
type Policy int

const (
	// Abort refuses the task with [ErrRejected].
	Abort Policy = iota
	// CallerRuns runs the task's first attempt on the submitting goroutine. While
	// the task may not start, as when its [Key] is busy or the pool is paused, the
	// submitter waits as under Block. A task that would be the 65th to run inside
	// another on one goroutine is queued beyond the capacity instead.
	CallerRuns
	// Discard accepts the task and drops it.
	Discard
	// DiscardOldest makes room by dropping the task that has waited longest.
	// Under [ByPriority] it drops the task that would run last, which may be
	// the new one. It needs a queue. It spares retries, scheduled runs, a batch's items
	// and tasks that are not due, and drops the new task if there are no others.
	DiscardOldest
	// Block makes the submitter wait for room, first come first served, until
	// its context ends or the pool shuts down. A wait without a deadline is refused
	// with [ErrRejected] if only the waiting tasks themselves could end it.
	Block
)

// String returns the policy as YAML spells it, such as "caller-runs".
func (p Policy) String() string {
	return enumName(p, "abort", "caller-runs", "discard", "discard-oldest", "block")
}

// Order is the order in which waiting tasks run.
type Order int

const (
	// FIFO runs the oldest task that may start.
	FIFO Order = iota
	// LIFO runs the newest task first.
	LIFO
	// ByPriority runs the highest [Priority] first, and the oldest among equals.
	ByPriority
	// Fair is FIFO, except that a task joins the back of the line when its [Key] lets it
	// in. So a newcomer waits behind at most MaxPerKey tasks of each key.
	Fair
)

// String returns the order as YAML spells it, such as "priority".
func (o Order) String() string { return enumName(o, "fifo", "lifo", "priority", "fair") }

// Growth is when a pool starts workers beyond its core.
type Growth int

const (
	// QueueFirst grows only once the queue is full, as the JDK does.
	QueueFirst Growth = iota
	// Eager grows whenever no worker is idle and queues only at Max, as Tomcat does.
	Eager
	// Adaptive is Eager up to a limit that the pool keeps between Core and Max, where more workers
	// would add waiting and no throughput. A time-out or a [RetryAfter] is a sign of
	// overload, and other errors are not. A full queue does not lift the limit.
	Adaptive
)

// String returns the growth as YAML spells it, such as "queue-first".
func (g Growth) String() string { return enumName(g, "queue-first", "eager", "adaptive") }

func enumName[E ~int](value E, names ...string) string {
	if value < 0 || int(value) >= len(names) {
		return fmt.Sprintf("unknown(%d)", int(value))
	}
	return names[value]
}

func (s Settings) withDefaults() Settings {
	if s.ThreadNamePrefix == "" {
		s.ThreadNamePrefix = s.Name + "-"
	}
	return s
}

// validate reports every fault at once.
func (s Settings) validate() error {
	var faults []error
	need := func(holds bool, fault error) {
		if !holds {
			faults = append(faults, fmt.Errorf("pool %q: %w", s.Name, fault))
		}
	}
	need(s.Core >= 0, fmt.Errorf("core is %d; it must be 0 or more", s.Core))
	need(s.Core != Unbounded, errors.New("core cannot be unbounded; only max and queueCapacity can"))
	need(s.Max >= 1, fmt.Errorf("max is %d; it must be 1 or more", s.Max))
	need(s.Max < 1 || s.Core <= s.Max, fmt.Errorf("core (%d) is above max (%d)", s.Core, s.Max))
	need(s.QueueCapacity >= 0, fmt.Errorf("queueCapacity is %d; it must be 0 or more, or Unbounded", s.QueueCapacity))
	need(s.KeepAlive >= 0, fmt.Errorf("keepAlive is %v; it must not be negative", s.KeepAlive))
	need(s.KeepAlive != 0 || !s.AllowCoreTimeout, errors.New("allowCoreTimeout needs a keepAlive above 0"))
	need(s.TaskTimeout >= 0, fmt.Errorf("taskTimeout is %v; it must not be negative", s.TaskTimeout))
	need(s.QueueTimeout >= 0, fmt.Errorf("queueTimeout is %v; it must not be negative", s.QueueTimeout))
	need(s.Policy >= Abort && s.Policy <= Block, fmt.Errorf("policy is %v", s.Policy))
	need(s.Order >= FIFO && s.Order <= Fair, fmt.Errorf("order is %v", s.Order))
	need(s.Growth >= QueueFirst && s.Growth <= Adaptive, fmt.Errorf("growth is %v", s.Growth))
	need(s.Policy != DiscardOldest || s.QueueCapacity != 0,
		errors.New("policy discard-oldest needs a queue, but queueCapacity is 0"))
	need(s.QueueCapacityPerKey >= 0, fmt.Errorf("queueCapacityPerKey is %d; it must not be negative", s.QueueCapacityPerKey))
	need(s.MaxPerKey >= 0, fmt.Errorf("maxPerKey is %d; it must not be negative", s.MaxPerKey))
	for _, fault := range []error{s.Retry.validate(), s.RateLimit.validate(), s.Breaker.validate()} {
		need(fault == nil, fault)
	}
	return errors.Join(faults...)
}

// Package poolkey states each key of the configuration once: its names, its
// field, the values it takes and the rules they obey. A key belongs to a [Pool],
// to a [Task], to a [Schedule] or to the whole [Service].
package poolkey

import (
	"time"

	"github.com/poolhouse/poolhouse/executor"
)

// Pool has the fields of config.Pool, which this package cannot import. The
// two convert to each other, so the compiler keeps them alike.
type Pool struct {
	executor.Settings
	Prestart                         bool
	AwaitTermination                 time.Duration
	WaitForTasksToCompleteOnShutdown bool
	StuckAfter                       time.Duration
	Paused                           bool
	Durable                          bool
}

func (*Pool) isTarget() {}

// The keys of a pool. The names after a key's kind are Spring's.
var (
	Core             = define("core", func(p *Pool) *int { return &p.Core }, coreCount, "corePoolSize", "coreSize")
	Max              = define("max", func(p *Pool) *int { return &p.Max }, maxCount, "maxPoolSize", "maxSize")
	QueueCapacity    = define("queueCapacity", func(p *Pool) *int { return &p.QueueCapacity }, capacity)
	KeepAlive        = define("keepAlive", func(p *Pool) *time.Duration { return &p.KeepAlive }, duration, "keepAliveSeconds")
	AllowCoreTimeout = define("allowCoreTimeout", func(p *Pool) *bool { return &p.AllowCoreTimeout }, boolean, "allowCoreThreadTimeOut")
	Prestart         = define("prestart", func(p *Pool) *bool { return &p.Prestart }, boolean, "prestartAllCoreThreads")
	ThreadNamePrefix = define("threadNamePrefix", func(p *Pool) *string { return &p.ThreadNamePrefix }, freeText)
	Policy           = define("policy", func(p *Pool) *executor.Policy { return &p.Policy }, policy, "rejectedExecutionHandler")
	Order            = define("order", func(p *Pool) *executor.Order { return &p.Order }, choice(executor.Fair))
	Growth           = define("growth", func(p *Pool) *executor.Growth { return &p.Growth }, choice(executor.Adaptive))
	TaskTimeout      = define("taskTimeout", func(p *Pool) *time.Duration { return &p.TaskTimeout }, timeout)
	QueueTimeout     = define("queueTimeout", func(p *Pool) *time.Duration { return &p.QueueTimeout }, timeout)
	StuckAfter       = define("stuckAfter", func(p *Pool) *time.Duration { return &p.StuckAfter }, timeout)
	AwaitTermination = define("awaitTermination", func(p *Pool) *time.Duration { return &p.AwaitTermination }, drainTime, "awaitTerminationSeconds")
	WaitForTasks     = define("waitForTasksToCompleteOnShutdown", func(p *Pool) *bool { return &p.WaitForTasksToCompleteOnShutdown }, boolean)

	QueueCapacityPerKey = define("queueCapacityPerKey", func(p *Pool) *int { return &p.QueueCapacityPerKey }, perKeyCount)
	MaxPerKey           = define("maxPerKey", func(p *Pool) *int { return &p.MaxPerKey }, atLeastOne)
	RateLimit           = defineWith("rateLimit", rateOf, setRate, rate)
	RateBurst           = define("rateBurst", func(p *Pool) *int { return &p.RateLimit.Burst }, atLeastOne)
	Paused              = define("paused", func(p *Pool) *bool { return &p.Paused }, boolean)
	Durable             = define("durable", func(p *Pool) *bool { return &p.Durable }, boolean)
)

// All holds every key of a pool, in the order in which settings are shown.
var All = []*Key{
	Core, Max, QueueCapacity, KeepAlive, AllowCoreTimeout, Prestart, ThreadNamePrefix, Policy, Order, Growth,
	TaskTimeout, QueueTimeout, StuckAfter, AwaitTermination, WaitForTasks,
	QueueCapacityPerKey, MaxPerKey, Attempts, Backoff, Multiplier, MaxBackoff, Jitter, RateLimit, RateBurst,
	BreakerEnabled, FailureRate, Minimum, Wait, MaxWait, Paused, Durable,
}

// PoolKeys finds the keys of a pool by name.
var PoolKeys = newTable(All...).withSection(Tasks)

// Find returns the key of a pool that name spells.
func Find(name string) (Spelling, bool) { return PoolKeys.Find(name) }

package describe

import (
	"math"
	"slices"
	"time"

	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/pertask"
	"github.com/poolhouse/poolhouse/internal/yaml/fault"
	"github.com/poolhouse/poolhouse/internal/yaml/poolkey"
)

func poolSurprises(p poolkey.Pool, gracePeriod time.Duration) messages {
	return slices.Concat(workerSurprises(p), queueSurprises(p), waitSurprises(p), drainSurprises(p, gracePeriod), taskSurprises(p))
}

// taskSurprises has what the tasks' own retries add to the pool's surprises.
func taskSurprises(p poolkey.Pool) (m messages) {
	ofRetries := func(p poolkey.Pool) messages { return slices.Concat(waitSurprises(p), drainSurprises(p, 0)) }
	ofPool := ofRetries(p)
	for name := range pertask.Of(&p).Names() {
		task := p
		task.Settings = p.ForTask(name)
		for _, message := range ofRetries(task) {
			m.addIf(!slices.Contains(ofPool, message), "task %s: %s", fault.Quote(name), message)
		}
	}
	return m
}

// endless also counts Java's Integer.MAX_VALUE, which Spring files use for "no limit".
func endless(limit int) bool { return limit >= math.MaxInt32 }

func workerSurprises(p poolkey.Pool) (m messages) {
	// A queued task starts a worker even when core is 0.
	workersBeforeQueueing := max(p.Core, 1)
	// A durable pool grows to its limit whatever its growth says.
	growsOnlyWhenFull := p.Growth == executor.QueueFirst && p.Max > workersBeforeQueueing && !p.Durable

	m.addIf(growsOnlyWhenFull && endless(p.QueueCapacity),
		"max (%s) is never reached: the pool grows past %d only when its queue is full, and the queue is unbounded; "+
			"bound queueCapacity, set growth: eager, or make core and max equal",
		poolkey.Max.Format(&p), workersBeforeQueueing)
	m.addIf(growsOnlyWhenFull && p.Core == 0 && p.QueueCapacity > 0 && !endless(p.QueueCapacity),
		"with core 0, one worker runs everything until %d tasks are waiting; "+
			"raise core, set growth: eager, or set queueCapacity: 0", p.QueueCapacity)
	m.addIf(p.Growth == executor.Adaptive && p.Max <= workersBeforeQueueing,
		"growth: adaptive has no effect, because it keeps a limit between core (%d) and max (%s); lower core or raise max", p.Core, poolkey.Max.Format(&p))
	m.addIf(p.Core > poolkey.ManyWorkers && !p.AllowCoreTimeout,
		"with core %d, every task starts a worker and none retires; lower core, and keep max with growth: eager", p.Core)
	m.addIf(p.Prestart && p.Core == 0, "prestart starts no worker, because core is 0; raise core or remove prestart")
	return m
}

func queueSurprises(p poolkey.Pool) (m messages) {
	// A retry waits in the queue whatever its capacity.
	queues := p.QueueCapacity > 0 || p.Retry.Attempts > 1
	for name := range pertask.Of(&p).Names() {
		queues = queues || p.ForTask(name).Retry.Attempts > 1
	}
	limitsKeys := p.QueueCapacityPerKey > 0

	m.addIf(p.Policy != executor.Abort && endless(p.QueueCapacity) && !limitsKeys,
		"policy %v never applies, because the queue is unbounded; bound queueCapacity or remove the policy", p.Policy)
	ranks := p.Order == executor.LIFO || p.Order == executor.ByPriority
	m.addIf(ranks && p.Durable,
		"order %v does not apply to stored tasks, which start oldest first; set order: fifo or fair, unless the pool also runs closures", p.Order)
	m.addIf(p.MaxPerKey > 1 && ranks && !p.Durable,
		"maxPerKey has no effect, because order %v takes no keys; set order: fifo or fair, or remove it", p.Order)
	m.addIf(p.Order != executor.FIFO && !queues && !p.Durable,
		"order %v has no effect, because nothing queues; raise queueCapacity above 0 or remove the order", p.Order)
	m.addIf(p.QueueTimeout > 0 && !queues,
		"queueTimeout has no effect, because nothing queues; raise queueCapacity above 0 or remove queueTimeout")
	m.addIf(limitsKeys && ranks,
		"queueCapacityPerKey has no effect, because order %v takes no keys; set order: fifo or fair, or remove it", p.Order)
	m.addIf(limitsKeys && p.QueueCapacityPerKey >= p.QueueCapacity,
		"queueCapacityPerKey (%d) lets one key fill the queue (%d); lower it or raise queueCapacity", p.QueueCapacityPerKey, p.QueueCapacity)
	m.addIf(p.Durable && p.QueueTimeout > 0,
		"queueTimeout never drops a stored task; remove it, unless the pool also runs closures")
	m.addIf(p.Durable && limitsKeys,
		"queueCapacityPerKey never refuses a stored task; remove it, unless the pool also runs closures with keys")
	m.addIf(p.Durable && (p.Policy == executor.Discard || p.Policy == executor.DiscardOldest),
		"policy %v never drops a stored task; remove it, unless the pool also runs closures", p.Policy)
	return m
}

// waitSurprises covers retries, rate limits and pauses.
func waitSurprises(p poolkey.Pool) (m messages) {
	m.addIf(p.Retry.MaxBackoff > 0 && p.Retry.Backoff > p.Retry.MaxBackoff,
		"retry.backoff (%s) is above retry.maxBackoff (%s), which cuts every wait to that; raise maxBackoff or set it to none",
		poolkey.Backoff.Format(&p), poolkey.MaxBackoff.Format(&p))
	m.addIf(p.RateLimit.Tasks == 0 && p.RateLimit.Burst > 1,
		"rateBurst has no effect without a rate; set rateLimit, as in 20/s, or remove rateBurst")
	waitsForRoom := p.Policy == executor.Block || p.Policy == executor.CallerRuns
	m.addIf(p.Breaker != (executor.Breaker{}) && p.QueueCapacity == 0 && !p.Durable && !waitsForRoom,
		"an open breaker has no queue to hold new tasks in; raise queueCapacity above 0, or set policy: block")
	m.addIf(p.Paused && p.QueueCapacity == 0 && !p.Durable,
		"the pool is paused and has no queue, so it has room for no task; raise queueCapacity above 0 or remove paused")
	return m
}

func drainSurprises(p poolkey.Pool, gracePeriod time.Duration) (m messages) {
	firstWait := p.Retry.Backoff
	if p.Retry.MaxBackoff > 0 {
		firstWait = min(firstWait, p.Retry.MaxBackoff)
	}
	drains := p.WaitForTasksToCompleteOnShutdown && p.AwaitTermination > 0

	m.addIf(p.WaitForTasksToCompleteOnShutdown && p.AwaitTermination == 0,
		"awaitTermination is 0, so shutdown does not wait for tasks to complete; "+
			"give it a duration, or set waitForTasksToCompleteOnShutdown: false")
	m.addIf(drains && p.Retry.Attempts > 1 && firstWait > p.AwaitTermination && !p.Durable,
		"retry.backoff (%s) is longer than awaitTermination (%s), so a shutdown gives up the tasks that have just failed; "+
			"shorten backoff, raise awaitTermination, or set durable: true",
		poolkey.Backoff.Format(&p), poolkey.AwaitTermination.Format(&p))
	longestDrain := (gracePeriod - poolkey.ReportingTime) / 5 * 4 // a drain leaves a fifth of its time to the later stop hooks
	m.addIf(longestDrain > 0 && p.AwaitTermination > longestDrain,
		"awaitTermination (%s) is cut short, because a drain gets at most %v of gracePeriod (%s); "+
			"lower it, or raise gracePeriod here and on the platform",
		poolkey.AwaitTermination.Format(&p), longestDrain, poolkey.FormatDuration(gracePeriod))
	return m
}

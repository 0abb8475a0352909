package describe

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/yaml/poolkey"
)

// Warning is a setting that is legal but unlikely to do what was meant.
// Its message names the fix.
type Warning struct{ Pool, Message string }

// Warnings returns the warnings for a valid configuration, sorted by pool.
func Warnings(cfg *config.Config) []Warning {
	if cfg == nil {
		return nil
	}
	var warnings []Warning
	for _, name := range slices.Sorted(maps.Keys(cfg.Pools)) {
		for _, message := range surprises(poolkey.Pool(cfg.Pools[name])) {
			warnings = append(warnings, Warning{name, message})
		}
	}
	return warnings
}

// endless also counts Java's Integer.MAX_VALUE, which Spring files use for "no limit".
func endless(limit int) bool { return limit >= math.MaxInt32 }

func surprises(p poolkey.Pool) (messages []string) {
	warnIf := func(surprising bool, message string) {
		if surprising {
			messages = append(messages, message)
		}
	}
	// A queued task starts a worker even when core is 0.
	workersBeforeQueueing := max(p.Core, 1)
	growsOnlyWhenFull := p.Growth == executor.QueueFirst && p.Max > workersBeforeQueueing
	queues := p.QueueCapacity > 0

	warnIf(growsOnlyWhenFull && endless(p.QueueCapacity), fmt.Sprintf(
		"max (%s) is never reached: the pool grows past %d only when its queue is full, and the queue is unbounded; "+
			"bound queueCapacity, set growth: eager, or make core and max equal",
		poolkey.Max.Format(&p), workersBeforeQueueing))
	warnIf(growsOnlyWhenFull && p.Core == 0 && queues && !endless(p.QueueCapacity), fmt.Sprintf(
		"with core 0, one worker runs everything until %d tasks are waiting; "+
			"raise core, set growth: eager, or set queueCapacity: 0", p.QueueCapacity))
	warnIf(p.Policy != executor.Abort && endless(p.QueueCapacity), fmt.Sprintf(
		"policy %v never applies, because the queue is unbounded; bound queueCapacity or remove the policy", p.Policy))
	warnIf(p.Order != executor.FIFO && !queues, fmt.Sprintf(
		"order %v has no effect, because nothing queues; raise queueCapacity above 0 or remove the order", p.Order))
	warnIf(p.QueueTimeout > 0 && !queues,
		"queueTimeout has no effect, because nothing queues; raise queueCapacity above 0 or remove queueTimeout")
	warnIf(p.Prestart && p.Core == 0,
		"prestart starts no worker, because core is 0; raise core or remove prestart")
	warnIf(p.WaitForTasksToCompleteOnShutdown && p.AwaitTermination == 0,
		"awaitTermination is 0, so shutdown does not wait for tasks to complete; "+
			"give it a duration, or set waitForTasksToCompleteOnShutdown: false")
	return messages
}

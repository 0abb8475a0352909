package springboot

import (
	"cmp"

	"github.com/poolhouse/poolhouse/internal/yaml/poolkey"
	"github.com/poolhouse/poolhouse/internal/yaml/yamlfile"
)

// These methods choose the settings that make a pool behave as Boot's executor would.

func (w *poolWriter) writeSettings() {
	prefix := executorPrefix
	if w.isScheduler() {
		prefix = schedulerPrefix
		w.warn(w.first, "this became the pool "+yamlfile.Quote(w.name)+"; declare each @Scheduled method under executors.schedules, with pool: "+yamlfile.Quote(w.name))
	}
	switch {
	case w.virtual:
		w.writeVirtual()
	case w.isScheduler():
		w.carry(schedulerPool...)
		w.writeLine(poolkey.QueueCapacity, poolkey.Unbounded, "as in Spring's scheduler")
	default:
		w.carry(executorPool...)
	}
	w.carry(prefix)
	w.writeShutdown()
}

// writeVirtual imitates SimpleAsyncTaskExecutor, which starts a thread for each
// task. At its limit, if it has one, the submitter waits.
func (w *poolWriter) writeVirtual() {
	w.warn(w.settings.lookup(virtualPath), "with virtual threads Spring Boot ignores pool.*, so the pool "+w.name+
		" has no queue and starts a worker for each task, with no limit but simple.concurrency-limit")
	w.writeLine(poolkey.Core, "0", "in place of virtual threads")
	w.carry(concurrencyLimit)
	w.writeLine(poolkey.QueueCapacity, "0", "")
	switch limited := w.origins[poolkey.Max] != nil; {
	case w.name == executionBlock && w.isTrue(w.settings, w.take(rejectKey)):
		w.writeLine(poolkey.Policy, "abort", "")
	case limited:
		w.writeLine(poolkey.Policy, "block", "")
	}
}

// writeShutdown always lets the pool drain. Our false would cancel running
// tasks at once, but since Spring 6.1 Boot's false gives them time to finish.
func (w *poolWriter) writeShutdown() {
	await := w.take(awaitKey)
	waits := w.isTrue(w.settings, await)
	period := w.take(awaitPeriod.name)
	if period != nil && yamlfile.IsEmpty(period.value) {
		period = nil
	}
	w.writeLine(poolkey.WaitForTasks, "true", "")
	switch {
	case period != nil:
		w.convert(awaitPeriod, period)
	case !waits && !w.virtual:
		w.convert(phaseTimeout, w.settings.lookup(phaseTimeoutPath))
	}

	switch subject := cmp.Or(await, period); {
	case subject == nil || waits && period != nil:
	case waits || w.virtual:
		w.warn(subject, "Spring Boot waits only if await-termination is true and has a period; the pool drains all the same, for up to its awaitTermination")
	default:
		w.warn(subject, "unless await-termination is true, Spring 6.1 and later give running tasks up to 30s to finish "+
			"(spring.lifecycle.timeout-per-shutdown-phase), so the pool drains, for up to its awaitTermination; "+
			"set waitForTasksToCompleteOnShutdown: false to cancel them at once")
	}
}

package metrics

import (
	"math"

	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/inspect"
	"github.com/poolhouse/poolhouse/internal/observe"
)

var poolMetrics = newFamily([]string{"name"},
	// These have Micrometer's names.
	counter("executor_completed_tasks_total", "Tasks that ran to their end, with or without an error.",
		func(p *observe.Pool) uint64 { return p.Stats.Succeeded + p.Stats.Failed }),
	gauge("executor_active_threads", "Tasks running now, on workers or on their callers.",
		func(p *observe.Pool) int { return p.Stats.Active }),
	gauge("executor_queued_tasks", "Tasks waiting in the pool, for whatever reason.",
		func(p *observe.Pool) int { return p.Stats.Queued }),
	gauge("executor_queue_remaining_tasks", "Room left in the queue; +Inf if it is unbounded.",
		// Retries and reloads can leave a queue above its capacity.
		func(p *observe.Pool) float64 { return max(0, limit(p.Config.QueueCapacity)-float64(p.Stats.Queued)) }),
	gauge("executor_pool_size_threads", "Workers, busy or idle.",
		func(p *observe.Pool) int { return p.Stats.Workers }),
	gauge("executor_pool_core_threads", "The pool's core setting.",
		func(p *observe.Pool) int { return p.Config.Core }),
	gauge("executor_pool_max_threads", "The pool's max setting; +Inf if it is unbounded.",
		func(p *observe.Pool) float64 { return limit(p.Config.Max) }),
	histogram("executor_seconds", "How long attempts ran.",
		func(p *observe.Pool) *inspect.Histogram { return &p.Ran }),
	histogram("executor_idle_seconds", "How long attempts waited in the queue before they started.",
		func(p *observe.Pool) *inspect.Histogram { return &p.Waited }),

	// Micrometer has nothing like these.
	counter("executor_accepted_tasks_total", "Submissions that the pool took. A stored task is counted when it ends.",
		// A stored task may yet go back to the store, and a counter must never fall.
		func(p *observe.Pool) uint64 { return p.Stats.Accepted - uint64(p.Stored) }),
	counter("executor_rejected_tasks_total", "Submissions that the pool refused.",
		func(p *observe.Pool) uint64 { return p.Stats.Rejected }),
	counter("executor_failed_tasks_total", "Completed tasks whose last attempt returned an error or panicked.",
		func(p *observe.Pool) uint64 { return p.Stats.Failed }),
	counter("executor_panicked_tasks_total", "Failed tasks that panicked.",
		func(p *observe.Pool) uint64 { return p.Stats.Panicked }),
	counter("executor_caller_run_tasks_total", "Tasks run by their caller, under caller-runs or by Join.",
		func(p *observe.Pool) uint64 { return p.Stats.CallerRan }),
	counter("executor_retries_total", "Attempts that started after a task's first.",
		func(p *observe.Pool) uint64 { return p.Stats.Retried }),
	counterBy("reason", "executor_dropped_tasks_total", "Accepted tasks that never ran, by reason.", dropsByReason),
	gauge("executor_delayed_tasks", "Queued tasks that wait for their due time, their retry or the end of a snooze.",
		func(p *observe.Pool) int { return p.Stats.Delayed }),
	gauge("executor_waiting_for_key_tasks", "Queued tasks that are behind another with their key.",
		func(p *observe.Pool) int { return p.WaitingForKey }),
	gauge("executor_waiting_for_worker_tasks", "Queued tasks that need only a free worker.", waitingForWorker),
	gauge("executor_blocked_submitters", "Submitters waiting for room.",
		func(p *observe.Pool) int { return p.Blocked }),
	flag("executor_paused", "1 while the pool is paused.",
		func(p *observe.Pool) bool { return p.Paused() }),
	flag("executor_rate_limited", "1 while the rate limit holds back a task that could start.",
		func(p *observe.Pool) bool { return p.RateLimited }),
	gauge("executor_limit_threads", "How many workers may be busy: max, or what growth: adaptive has chosen.",
		func(p *observe.Pool) float64 { return limit(p.Stats.Limit) }),
	flag("executor_breaker_open", "1 while the breaker is open.",
		func(p *observe.Pool) bool { return p.Stats.BreakerOpen }),
	gauge("executor_oldest_running_task_seconds", "How long the oldest running task has run; 0 if none is running.", oldestRunning),
	gauge("executor_stuck_after_seconds", "The pool's stuckAfter setting; 0 if it has none.",
		func(p *observe.Pool) float64 { return p.StuckAfter.Seconds() }),
)

var taskMetrics = newFamily([]string{"name", "task"},
	counterBy("outcome", "executor_task_completed_total", "Tasks of this name that ran to their end, by their last outcome.",
		func(n *inspect.NameStats) map[string]uint64 {
			return map[string]uint64{"succeeded": n.Succeeded, "failed": n.Failed}
		}),
	counter("executor_task_retries_total", "Attempts of this name that failed and were to be followed by another.",
		func(n *inspect.NameStats) uint64 { return n.Retried }),
	histogram("executor_task_seconds", "How long attempts of this name ran.",
		func(n *inspect.NameStats) *inspect.Histogram { return &n.Ran }),
)

// limit turns Unbounded into infinity, so that a share of it is 0 and no
// threshold reaches it.
func limit(setting int) float64 {
	if setting == executor.Unbounded {
		return math.Inf(1)
	}
	return float64(setting)
}

func dropsByReason(p *observe.Pool) map[string]uint64 {
	counts := map[string]uint64{}
	for reason := range inspect.DropReasons {
		counts[reason.String()] = p.Dropped[reason]
	}
	return counts
}

// waitingForWorker counts the tasks that more workers would help.
func waitingForWorker(p *observe.Pool) int {
	if p.Paused() || p.RateLimited || p.Stats.BreakerOpen {
		return 0
	}
	return p.Ready
}

func oldestRunning(p *observe.Pool) float64 {
	if len(p.Running) == 0 {
		return 0
	}
	return p.Running[0].Age.Seconds()
}

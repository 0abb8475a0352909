package metrics

import (
	"math"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/inspect"
)

// reading is one pool as a scrape finds it.
type reading struct {
	settings executor.Settings
	stats    executor.Stats
	details  inspect.Details
}

// scalar is a metric with one value for each pool.
type scalar struct {
	desc *prometheus.Desc
	kind prometheus.ValueType
	read func(*reading) float64
}

var scalars = []scalar{
	// Micrometer's.
	counter("executor_completed_tasks_total", "Tasks that ran to their end, with or without an error.",
		func(r *reading) uint64 { return r.stats.Succeeded + r.stats.Failed }),
	gauge("executor_active_threads", "Tasks running now, on workers or on their callers.",
		func(r *reading) float64 { return float64(r.stats.Active) }),
	gauge("executor_queued_tasks", "Tasks waiting for a worker or for their key.",
		func(r *reading) float64 { return float64(r.stats.Queued) }),
	gauge("executor_queue_remaining_tasks", "Room left in the queue; +Inf if it is unbounded.",
		// A reload can shrink a queue below its length.
		func(r *reading) float64 { return max(0, limit(r.settings.QueueCapacity)-float64(r.stats.Queued)) }),
	gauge("executor_pool_size_threads", "Workers, busy or idle.",
		func(r *reading) float64 { return float64(r.stats.Workers) }),
	gauge("executor_pool_core_threads", "The pool's core setting.",
		func(r *reading) float64 { return float64(r.settings.Core) }),
	gauge("executor_pool_max_threads", "The pool's max setting; +Inf if it is unbounded.",
		func(r *reading) float64 { return limit(r.settings.Max) }),

	// Those that Micrometer lacks.
	counter("executor_accepted_tasks_total", "Submissions that the pool took.",
		func(r *reading) uint64 { return r.stats.Accepted }),
	counter("executor_rejected_tasks_total", "Submissions that the pool refused.",
		func(r *reading) uint64 { return r.stats.Rejected }),
	counter("executor_failed_tasks_total", "Completed tasks that returned an error or panicked.",
		func(r *reading) uint64 { return r.stats.Failed }),
	counter("executor_panicked_tasks_total", "Failed tasks that panicked.",
		func(r *reading) uint64 { return r.stats.Panicked }),
	counter("executor_caller_run_tasks_total", "Tasks run by their caller, under caller-runs or by Join.",
		func(r *reading) uint64 { return r.stats.CallerRan }),
	gauge("executor_blocked_submitters", "Submitters waiting for room.",
		func(r *reading) float64 { return float64(r.details.Blocked) }),
	gauge("executor_oldest_running_task_seconds", "How long the oldest running task has run; 0 if none is running.",
		oldestRunning),
}

var (
	droppedTasks = describe("executor_dropped_tasks_total", "Accepted tasks that never ran, by reason.", "reason")
	runSeconds   = describe("executor_seconds", "How long tasks ran.")
	waitSeconds  = describe("executor_idle_seconds", "How long tasks waited in the queue before they started.")
)

func describe(name, help string, moreLabels ...string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, append([]string{"name"}, moreLabels...), nil)
}

func counter(name, help string, read func(*reading) uint64) scalar {
	return scalar{describe(name, help), prometheus.CounterValue, func(r *reading) float64 { return float64(read(r)) }}
}

func gauge(name, help string, read func(*reading) float64) scalar {
	return scalar{describe(name, help), prometheus.GaugeValue, read}
}

// limit turns Unbounded into infinity, so that a share of it is 0 and no
// threshold reaches it.
func limit(setting int) float64 {
	if setting == executor.Unbounded {
		return math.Inf(1)
	}
	return float64(setting)
}

func oldestRunning(r *reading) float64 {
	if len(r.details.Running) == 0 {
		return 0
	}
	return r.details.Running[0].Age.Seconds()
}

# Alert rules for poolhouse's pools: list this file under rule_files in Prometheus.
# The thresholds suit tasks of up to a few seconds. For a batch pool, where a
# backlog is normal, raise them or leave it out with {name!="batch"}.
groups:
  - name: poolhouse
    rules:
      # Compared with the workers there are, not with max: a pool grows only when
      # its queue is full. The second half is for pools without a queue.
      - alert: ExecutorSaturated
        expr: |
          (executor_queued_tasks > 0 and executor_active_threads >= executor_pool_size_threads)
          or
          (executor_queue_remaining_tasks == 0 and executor_active_threads >= executor_pool_max_threads)
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Pool {{ $labels.name }} has had no free worker for 5 minutes
          description: If tasks run longer than usual, look at what they call. If not, raise core and max.

      # Tasks dropped by a cancellation or a shutdown are left out: someone asked for that.
      - alert: ExecutorRejecting
        expr: |
          rate(executor_rejected_tasks_total[5m])
          + sum without (reason) (rate(executor_dropped_tasks_total{reason=~"discarded|evicted|queue_timeout"}[5m]))
          > 0
        labels:
          severity: critical
        annotations:
          summary: Pool {{ $labels.name }} is refusing or dropping tasks
          description: Raise max for steady load or queueCapacity for bursts, or choose the policy caller-runs or block.

      - alert: ExecutorTaskStuck
        expr: executor_oldest_running_task_seconds > 300
        labels:
          severity: warning
        annotations:
          summary: A task of pool {{ $labels.name }} has run for {{ $value | humanizeDuration }}
          description: The status page shows its stack, and so does the log if stuckAfter is set.

      # The mean wait is above a second, and more than twice the previous hour's.
      # "unless" lets it fire when that hour had no tasks.
      - alert: ExecutorQueueWaitRising
        expr: |
          rate(executor_idle_seconds_sum[5m]) / rate(executor_idle_seconds_count[5m]) > 1
          unless
          rate(executor_idle_seconds_sum[5m]) / rate(executor_idle_seconds_count[5m])
            <= 2 * rate(executor_idle_seconds_sum[1h] offset 15m) / rate(executor_idle_seconds_count[1h] offset 15m)
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Tasks of pool {{ $labels.name }} wait {{ $value | humanizeDuration }} for a worker
          description: Raise core, or set growth to eager so that the pool grows before its queue is full.

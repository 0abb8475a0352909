# For `promtool test rules`. Each test also has pools that must stay quiet.
rule_files: [../alerts.yaml]
evaluation_interval: 1m
tests:
  - name: saturated
    interval: 1m
    input_series:
      # A backlog at core: the queue is unbounded, so max is never reached.
      - {series: 'executor_queued_tasks{name="backlog"}', values: 40x10}
      - {series: 'executor_queue_remaining_tasks{name="backlog"}', values: Inf Inf Inf Inf Inf Inf Inf}
      - {series: 'executor_active_threads{name="backlog"}', values: 4x10}
      - {series: 'executor_pool_size_threads{name="backlog"}', values: 4x10}
      - {series: 'executor_pool_max_threads{name="backlog"}', values: 16x10}
      # No queue, and at max.
      - {series: 'executor_queued_tasks{name="hand-off"}', values: 0x10}
      - {series: 'executor_queue_remaining_tasks{name="hand-off"}', values: 0x10}
      - {series: 'executor_active_threads{name="hand-off"}', values: 8x10}
      - {series: 'executor_pool_size_threads{name="hand-off"}', values: 8x10}
      - {series: 'executor_pool_max_threads{name="hand-off"}', values: 8x10}
      # No queue, but it can always grow.
      - {series: 'executor_queued_tasks{name="cached"}', values: 0x10}
      - {series: 'executor_queue_remaining_tasks{name="cached"}', values: 0x10}
      - {series: 'executor_active_threads{name="cached"}', values: 500x10}
      - {series: 'executor_pool_size_threads{name="cached"}', values: 500x10}
      - {series: 'executor_pool_max_threads{name="cached"}', values: Inf Inf Inf Inf Inf Inf Inf}
      # Bursts that clear.
      - {series: 'executor_queued_tasks{name="bursty"}', values: 90 40 10 0 90 40 10}
      - {series: 'executor_queue_remaining_tasks{name="bursty"}', values: 10 60 90 100 10 60 90}
      - {series: 'executor_active_threads{name="bursty"}', values: 4x10}
      - {series: 'executor_pool_size_threads{name="bursty"}', values: 4x10}
      - {series: 'executor_pool_max_threads{name="bursty"}', values: 4x10}
    alert_rule_test:
      - {alertname: ExecutorSaturated, eval_time: 4m, exp_alerts: []}
      - alertname: ExecutorSaturated
        eval_time: 6m
        exp_alerts:
          - exp_labels: {name: backlog, severity: warning}
            exp_annotations:
              summary: Pool backlog has had no free worker for 5 minutes
              description: &saturated If tasks run longer than usual, look at what they call. If not, raise core and max.
          - exp_labels: {name: hand-off, severity: warning}
            exp_annotations:
              summary: Pool hand-off has had no free worker for 5 minutes
              description: *saturated

  - name: rejecting
    interval: 1m
    input_series:
      - {series: 'executor_rejected_tasks_total{name="abort"}', values: 0 0 7x10}
      - {series: 'executor_dropped_tasks_total{name="abort",reason="evicted"}', values: 0x12}
      - {series: 'executor_rejected_tasks_total{name="evict"}', values: 0x12}
      - {series: 'executor_dropped_tasks_total{name="evict",reason="evicted"}', values: 0 0 7x10}
      - {series: 'executor_rejected_tasks_total{name="cancel"}', values: 0x12}
      - {series: 'executor_dropped_tasks_total{name="cancel",reason="evicted"}', values: 0x12}
      - {series: 'executor_dropped_tasks_total{name="cancel",reason="cancelled"}', values: 0+9x12}
    alert_rule_test:
      - {alertname: ExecutorRejecting, eval_time: 1m, exp_alerts: []}
      - alertname: ExecutorRejecting
        eval_time: 3m
        exp_alerts:
          - exp_labels: {name: abort, severity: critical}
            exp_annotations:
              summary: Pool abort is refusing or dropping tasks
              description: &rejecting Raise max for steady load or queueCapacity for bursts, or choose the policy caller-runs or block.
          - exp_labels: {name: evict, severity: critical}
            exp_annotations:
              summary: Pool evict is refusing or dropping tasks
              description: *rejecting
      - {alertname: ExecutorRejecting, eval_time: 10m, exp_alerts: []}

  - name: stuck
    interval: 1m
    input_series:
      - {series: 'executor_oldest_running_task_seconds{name="hung"}', values: 0+60x10}
      - {series: 'executor_oldest_running_task_seconds{name="slow"}', values: 200x10}
    alert_rule_test:
      - {alertname: ExecutorTaskStuck, eval_time: 5m, exp_alerts: []}
      - alertname: ExecutorTaskStuck
        eval_time: 6m
        exp_alerts:
          - exp_labels: {name: hung, severity: warning}
            exp_annotations:
              summary: A task of pool hung has run for 6m 0s
              description: The status page shows its stack, and so does the log if stuckAfter is set.

  - name: queue wait rising
    interval: 1m
    input_series:
      # From 0.1 s to 3 s, after an hour and a half.
      - {series: 'executor_idle_seconds_sum{name="rising"}', values: 0+6x90 720+180x20}
      - {series: 'executor_idle_seconds_count{name="rising"}', values: 0+60x111}
      # From no tasks to 3 s.
      - {series: 'executor_idle_seconds_sum{name="woken"}', values: 0x90 180+180x20}
      - {series: 'executor_idle_seconds_count{name="woken"}', values: 0x90 60+60x20}
      # Always 3 s.
      - {series: 'executor_idle_seconds_sum{name="steady"}', values: 0+180x111}
      - {series: 'executor_idle_seconds_count{name="steady"}', values: 0+60x111}
      # From 0.01 s to 0.1 s.
      - {series: 'executor_idle_seconds_sum{name="short"}', values: 0+1x90 100+10x20}
      - {series: 'executor_idle_seconds_count{name="short"}', values: 0+100x111}
    alert_rule_test:
      - {alertname: ExecutorQueueWaitRising, eval_time: 90m, exp_alerts: []}
      - alertname: ExecutorQueueWaitRising
        eval_time: 100m
        exp_alerts:
          - exp_labels: {name: rising, severity: warning}
            exp_annotations:
              summary: Tasks of pool rising wait 3s for a worker
              description: &rising Raise core, or set growth to eager so that the pool grows before its queue is full.
          - exp_labels: {name: woken, severity: warning}
            exp_annotations:
              summary: Tasks of pool woken wait 3s for a worker
              description: *rising

# yaml-language-server: $schema=poolhouse.schema.json
# An order service. Programs embed this file through configs.App, so it never changes.
executors:
  default: email
  # Kubernetes kills a pod 30 s after it has asked it to stop. That leaves time for
  # the requests in flight, then for the longest awaitTermination.
  gracePeriod: 30s
  defaults:
    awaitTermination: 10s
  pools:
    # Sends receipts. When it is full, the request sends its own, which slows
    # the clients down instead of losing mail.
    email:
      core: 4
      max: 16
      queueCapacity: 500
      threadNamePrefix: email-
      awaitTermination: 15s
      policy: caller-runs
      stuckAfter: 10s
      # The mail server is flaky. A receipt that waits for its retry holds no worker.
      retry: {attempts: 4, backoff: 100ms}
    # Records each receipt. Mail waits for room here rather than lose a record.
    audit:
      core: 4
      queueCapacity: 1000
      policy: block
    # Asks a partner to ship each order, no faster than the partner allows.
    shipping:
      core: 8
      queueCapacity: 1000
      policy: block
      rateLimit: 200/s
    # Asks the carriers for prices while a request waits, so it fails fast.
    quotes:
      core: 3
      max: 24
      growth: eager
      queueCapacity: 50
      taskTimeout: 2s
      queueTimeout: 1s
    # Runs the schedule, which a burst of mail therefore cannot delay.
    reports:
      core: 1
  schedules:
    # Logs the service's progress. A nightly job would have cron: "0 30 2 * * *".
    progress: {fixedRate: 500ms, pool: reports}

# yaml-language-server: $schema=poolhouse.schema.json
# The pools of the order service in examples/app.
executors:
  default: email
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
      awaitTermination: 20s
      policy: caller-runs
      stuckAfter: 10s
    # Records each receipt. Mail waits for room here rather than lose a record.
    audit:
      core: 4
      queueCapacity: 1000
      policy: block
    # Asks the carriers for prices while a request waits, so it fails fast.
    quotes:
      core: 3
      max: 24
      growth: eager
      queueCapacity: 50
      taskTimeout: 2s
      queueTimeout: 1s

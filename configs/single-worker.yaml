# yaml-language-server: $schema=poolhouse.schema.json
# One task at a time, in the order of submission. To keep order per customer or
# account only, use a larger pool and executor.Key.
executors:
  pools:
    ordered:
      core: 1
      max: 1
      queueCapacity: 10000
      # Submitters wait for room. Under caller-runs they would overtake the queue.
      policy: block
      # Long enough to work off a full queue at shutdown.
      awaitTermination: 20s

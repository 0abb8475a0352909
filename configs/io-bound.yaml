# yaml-language-server: $schema=poolhouse.schema.json
# Work that mostly waits for a database or another service.
executors:
  pools:
    io:
      core: 16
      # The most calls that the other side should see at once.
      max: ${IO_MAX:128}
      # Add workers before queueing. The default would queue 500 tasks first.
      growth: eager
      queueCapacity: 500
      # Cancel the context of a call that hangs, and log one that ignores that.
      taskTimeout: 10s
      stuckAfter: 30s

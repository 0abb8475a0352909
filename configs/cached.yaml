# yaml-language-server: $schema=poolhouse.schema.json
# Short tasks that come in bursts and must not wait, as with Java's
# newCachedThreadPool. The pool shrinks to nothing between bursts.
executors:
  pools:
    cached:
      core: 0
      # Java's has no limit (max: unbounded), so a stalled dependency can use
      # up the memory. With a limit, the task after the last is refused.
      max: 1000
      # No queue: each task goes straight to an idle worker or a new one.
      queueCapacity: 0
      keepAlive: 60s

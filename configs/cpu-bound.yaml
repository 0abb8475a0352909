# yaml-language-server: $schema=poolhouse.schema.json
# Work that computes and seldom waits: images, compression, hashing.
executors:
  pools:
    compute:
      # More workers than CPUs only take turns. The extra one covers a pause.
      # cpu follows a container's CPU limit, and max follows core.
      core: cpu+1
      queueCapacity: 200
      # When the queue is full the submitter does the work, and so slows down.
      policy: caller-runs

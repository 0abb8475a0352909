executors:
  pools:
    email:
      core: 4
      max: 16
      policy: caller-runs

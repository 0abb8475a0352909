executors.pools.email.max: 100

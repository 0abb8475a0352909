executors:
  store: ${DATABASE_URL:sqlite:poolhouse.db}
  storeSchema: poolhouse_example # on PostgreSQL, this keeps the example away from your services' tasks
  pools:
    email: {max: 8, durable: true, retry: 5}

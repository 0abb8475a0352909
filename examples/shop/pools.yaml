# yaml-language-server: $schema=../../configs/poolhouse.schema.json
executors:
  # The shop's own tables are in this database too, so one transaction covers an order and its tasks.
  store: ${DATABASE_URL:sqlite:shop.db}
  storeSchema: shop_tasks # on PostgreSQL, this keeps the example away from your services' tasks
  gracePeriod: 30s
  defaults:
    durable: true
    retry: 5
    taskTimeout: 10s
  pools:
    email: {max: 8}
    # An endpoint may be down for hours. Its later events wait, and no other endpoint's do.
    webhooks:
      max: 16
      retry: {attempts: 20, maxBackoff: 1h}
    imports: {max: 4}
    exports: {max: 2, taskTimeout: none}

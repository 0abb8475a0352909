info:
  version: @project.version@ # filled in by Maven
server:
  port: ${PORT}
spring:
  datasource:
    url: jdbc:postgresql://${DB_HOST}/orders
  task:
    scheduling:
      thread-name-prefix: cron-
    execution:
      thread-name-prefix: "orders: #"
      pool:
        coreSize: ${ORDERS_CORE:4}
        max-size: 16
        queue-capacity: 100
        keep-alive: 5000
      shutdown:
        await-termination: true
        await-termination-period: PT20S
      simple:
        concurrency-limit: 5
    execution-one:
      pool.queue-capacity: -1
---
spring:
  config.activate.on-profile: prod
  task.execution.pool.max-size: 64

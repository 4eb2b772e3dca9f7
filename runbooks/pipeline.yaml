# yaml-language-server: $schema=../docs/runbook.schema.json
# This one runbook serves every release and environment. It needs no `from`, because flinkup
# started the running job with `deploy` and recorded which jar a rollback has to start.
version: 1
name: orders-${ENV}
job-pattern: orders-[0-9.]+
cluster:
  url: ${FLINK_URL}
state: /mnt/deploy/flinkup
savepoints:
  dir: s3://flink-state/${ENV}/savepoints/orders
  timeout: 15m
to:
  jar: ../target/orders-${RELEASE}.jar
  entry-class: com.example.Orders
  parallelism: ${PARALLELISM:-8}
  args: [--topic, orders, --db-password, "${secret:DB_PASSWORD}"]
  config:
    execution.checkpointing.interval: 30s
sinks:
  totals-sink: transactional
validate:
  checkpoints: 2
  observe: 2m
  commands:
    - name: totals match
      run: [./check-totals, --last, 1h]
      timeout: 10m
hooks:
  on-rollback:
    - name: page
      run: [./notify, "run ${run:id} was rolled back"]

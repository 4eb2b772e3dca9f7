# yaml-language-server: $schema=../docs/runbook.schema.json
# CI upgrades the job with this runbook. Because `state` is in an object store, the person on call
# needs only this file and a token to roll back.
version: 1
job: orders
cluster:
  url: https://ingress.example.com/flink/orders
  ca-file: certs/ca.pem
  headers:
    Authorization: Bearer ${secret:FLINK_TOKEN}
state: s3://flink-state/flinkup
savepoints:
  dir: s3://flink-state/savepoints/orders
to:
  jar: https://repo.example.com/orders/orders-${RELEASE}.jar
  args: [--topic, orders]

# yaml-language-server: $schema=../docs/runbook.schema.json
version: 1
job: orders
cluster:
  url: http://localhost:8081
savepoints:
  dir: s3://flink-state/savepoints/orders
from:
  jar: orders-2.3.0.jar
  args: [--topic, orders]
to:
  jar: orders-2.4.0.jar
  args: [--topic, orders]

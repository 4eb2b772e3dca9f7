# yaml-language-server: $schema=../docs/runbook.schema.json
# Application mode. Each build's own command starts its cluster, at the one address.
version: 1
job: orders
cluster:
  url: http://localhost:8081
flink-home: ${FLINK_HOME}
savepoints:
  dir: s3://flink-state/savepoints/orders
to:
  jar: orders-${RELEASE}.jar
  args: [--topic, orders]
  launch: [./start-job]

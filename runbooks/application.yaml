# yaml-language-server: $schema=../docs/runbook.schema.json
# This job runs in application mode. The `launch` command starts a new cluster for each release,
# always at the same address.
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

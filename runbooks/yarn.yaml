# yaml-language-server: $schema=../docs/runbook.schema.json
# This job runs on YARN in application mode. Without `mode`, flinkup expects a YARN session, which
# needs no `flink-home`.
version: 1
job: orders
cluster:
  yarn:
    resource-manager: http://rm-1:8088, http://rm-2:8088
    application: orders
    mode: application
flink-home: ${FLINK_HOME}
savepoints:
  dir: hdfs://namenode:8020/flink/savepoints/orders
to:
  jar: orders-${RELEASE}.jar
  args: [--topic, orders]
  config:
    yarn.application.queue: streaming
    taskmanager.memory.process.size: 4g

# yaml-language-server: $schema=../docs/runbook.schema.json
# A rollback restores the resource's old spec, so there is no `from`. flinkup uses `jar` and
# `flink-home` only for its checks.
version: 1
job: orders
cluster:
  kubernetes:
    namespace: streaming
    resource: flinkdeployment/orders
flink-home: ${FLINK_HOME}
state: s3://flink-state/flinkup
to:
  image: shop/orders:${RELEASE}
  jar: orders-${RELEASE}.jar
  config:
    kubernetes.operator.savepoint.cleanup.enabled: false

# yaml-language-server: $schema=../docs/runbook.schema.json
# The resource is the way back, so there is no `from`. The jar and the home only feed the checks.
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

# yaml-language-server: $schema=../docs/runbook.schema.json
# No pause. Both jobs write to one topic until someone types `flinkup promote`.
version: 1
job: orders
cluster:
  url: http://localhost:8081
savepoints:
  dir: s3://flink-state/savepoints/orders
strategy: blue-green
blue-green:
  duplicates: accept
  promote: manual
to:
  jar: orders-${RELEASE}.jar
  args: [--group, "${run:colour}-orders", --transactional-prefix, "${run:colour}-orders"]
validate:
  max-lag: 1000
  performance: {max-checkpoint-time: 2x}

# yaml-language-server: $schema=../docs/runbook.schema.json
# This upgrade does not pause the output. The old and the new job both write to the same topic
# until someone runs `flinkup promote`, which stops the old job.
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

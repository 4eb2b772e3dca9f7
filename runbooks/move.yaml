# yaml-language-server: $schema=../docs/runbook.schema.json
# This runbook moves a job to a cluster with a later version of Flink. `rollback` returns the job
# to the first cluster.
version: 1
job: orders
cluster:
  url: http://flink-1-17:8081
savepoints:
  dir: s3://flink-state/savepoints/orders
from:
  jar: orders-2.4.0-flink1.17.jar
to:
  jar: orders-2.4.0-flink1.20.jar
  cluster:
    url: http://flink-1-20:8081

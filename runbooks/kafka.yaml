# yaml-language-server: $schema=../docs/runbook.schema.json
# flinkup reads the topics, the consumer group and the transactional prefix from the jar, so the
# `kafka` block only says how to connect to the brokers.
version: 1
job: orders
cluster:
  url: http://localhost:8081
savepoints:
  dir: s3://flink-state/savepoints/orders
to:
  jar: orders-${RELEASE}.jar
  args: [--topic, orders]
kafka:
  bootstrap-servers: kafka-1:9093,kafka-2:9093
  properties:
    security.protocol: SASL_SSL
    sasl.mechanism: SCRAM-SHA-512
    sasl.username: flinkup
    sasl.password: ${secret:KAFKA_PASSWORD}
validate:
  max-lag: 10000
  max-watermark-lag: 5m
  max-output-age: 30s

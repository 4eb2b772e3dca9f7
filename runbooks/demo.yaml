# yaml-language-server: $schema=../docs/runbook.schema.json
# `cargo run --example demo` sets the variables, and runs this runbook against a real Flink.
version: 1
job: orders
cluster:
  url: ${FLINK_URL}
state: ${DEMO_DIR}/state
savepoints:
  dir: ${DEMO_DIR}/savepoints
to:
  jar: ${DEMO_DIR}/orders-${RELEASE}.jar
  args: [--out, "${DEMO_DIR}/out"]
  parallelism: 2
sinks:
  totals-sink: transactional
validate:
  observe: 3s

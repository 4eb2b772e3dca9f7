package sample;

import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.datastream.KeyedStream;

/** The operators that only some builds have. None of them changes the output. */
final class Extras {
  private Extras() {}

  /** The options that the job's own code gives its environment. */
  static Configuration ownOptions(Settings settings) {
    Configuration options = new Configuration();
    if (settings.has("claims")) {
      options.setString("execution.savepoint-restore-mode", "CLAIM");
      options.setString("execution.state-recovery.claim-mode", "CLAIM");
    }
    if (settings.has("own-path")) {
      options.setString("execution.savepoint.path", "/nowhere");
      options.setString("execution.state-recovery.path", "/nowhere");
    }
    return options;
  }

  /** Most of these are chained to the source, where REST does not show them. */
  static DataStream<Long> inLine(DataStream<Long> numbers, Settings settings) {
    for (String uid : new String[] {"filter", "filter-2"}) {
      if (settings.has(uid)) {
        numbers = numbers.filter(number -> true).uid(uid).name(uid).setParallelism(1);
      }
    }
    for (String uid : new String[] {"audit", "audit-2"}) {
      if (settings.has(uid)) {
        numbers = numbers.map(new Audit()).uid(uid).name("audit").setParallelism(1);
      }
    }
    if (settings.has("text-shuffle")) {
      DataStream<String> text = numbers.map(Object::toString).uid("sent").setParallelism(1);
      numbers = text.rebalance().map(Long::valueOf, Types.LONG).uid("received").setParallelism(1);
    }
    if (settings.has("long-shuffle")) {
      DataStream<Long> same = numbers.map(number -> number).uid("sent").setParallelism(1);
      numbers = same.rebalance().map(number -> number).uid("received").setParallelism(1);
    }
    if (settings.arg("--rows-mb", null) != null) {
      // Every record passes through this operator, so the output waits for its restore.
      Rows rows = new Rows(Long.parseLong(settings.arg("--rows-mb", null)));
      numbers = numbers.keyBy(n -> n % Orders.KEYS, Types.LONG).process(rows).uid("rows");
    }
    if (settings.has("keeps-path")) {
      Configuration options = (Configuration) numbers.getExecutionEnvironment().getConfiguration();
      String path = options.toMap().get("execution.state-recovery.path");
      numbers = numbers.filter(number -> !"".equals(path)).uid("path").setParallelism(1);
    }
    if (settings.has("kryo-stream")) {
      numbers = numbers.map(number -> number, Types.GENERIC(Long.class)).name("generic");
    }
    return numbers;
  }

  static DataStream<String> beside(
      KeyedStream<Long, Long> orders, DataStream<String> lines, Settings settings)
      throws ClassNotFoundException {
    if (settings.has("carts")) {
      Class<?> type = Class.forName(settings.has("avro") ? "records.Order" : "carts.Cart");
      lines = lines.union(orders.flatMap(new Carts<>(type, settings)).uid("carts").name("carts"));
    }
    if (settings.has("prices")) {
      lines = lines.union(orders.flatMap(new Prices(settings)).uid("prices").name("prices"));
    }
    return lines;
  }
}

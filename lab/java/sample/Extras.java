package sample;

import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.datastream.KeyedStream;

/** The operators that only some builds have. None of them changes the output. */
final class Extras {
  private Extras() {}

  /** These are chained to the source, where REST does not show them. */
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

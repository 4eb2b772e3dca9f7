package changes;

import java.io.File;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.datastream.SingleOutputStreamOperator;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/**
 * A job that exists in an old and a new build for each of many ordinary changes.
 *
 * <p>Its input is fixed, and can be paused halfway. So a change is harmless exactly if the restored
 * new build writes what the new build would have written had it read the whole input itself.
 */
public final class Job {
  private Job() {}

  /** Takes the change, the job's name, the output file, and optionally the source's pause file. */
  public static void main(String[] args) throws Exception {
    Configuration options = new Configuration();
    options.setString("restart-strategy.type", "none");
    options.setString("state.backend.type", args[0].endsWith("@rocksdb") ? "rocksdb" : "hashmap");
    options.setString("execution.checkpointing.interval", "200ms");
    StreamExecutionEnvironment env = StreamExecutionEnvironment.getExecutionEnvironment(options);
    String change = args[0].replace("@rocksdb", "");
    String out = args[2];
    build(change, orders(env, change, args.length > 3 ? new File(args[3]) : null, out), out)
        .map(
            line -> {
              StandardOpenOption[] modes = {StandardOpenOption.CREATE, StandardOpenOption.APPEND};
              return Files.writeString(Path.of(out), line + "\n", modes) != null;
            },
            Types.BOOLEAN);
    env.execute(args[1]);
  }

  private static DataStream<?> build(String change, DataStream<Order> orders, String out)
      throws ClassNotFoundException {
    String name = change.substring(change.indexOf('/') + 1);
    switch (change.split("/")[0]) {
      case "sql":
        return Queries.build(name, orders);
      case "graph":
        return name.equals("writes-in-operators")
            ? Openings.build(orders, out)
            : Operators.build(name, orders);
      case "source":
        return orders.map(order -> order.id, Types.LONG);
      default:
        Stateful function = States.build(change, orders, out);
        return orders.keyBy(order -> order.shop).map(function).uid("totals");
    }
  }

  @SuppressWarnings("deprecation")
  private static DataStream<Order> orders(
      StreamExecutionEnvironment env, String change, File pause, String out) {
    boolean isLegacy =
        change.equals("source/function-unchanged")
            || change.equals(pick("source/function-to-source", "source/source-to-function"));
    SingleOutputStreamOperator<Long> numbers =
        isLegacy
            ? env.addSource(new Numbers.Legacy(pause), Types.LONG)
            : env.fromSource(new Numbers(pause, out), WatermarkStrategy.noWatermarks(), "numbers");
    return numbers
        .uid("numbers")
        .map(Order::new, Types.POJO(Order.class))
        .assignTimestampsAndWatermarks(
            WatermarkStrategy.<Order>noWatermarks().withTimestampAssigner((it, no) -> it.id * 1000))
        .uid("event-time");
  }

  /** Returns the first value in the old build, and the second in the new build. */
  static <T> T pick(T before, T after) {
    return Shapes.isNew() ? after : before;
  }

  /** One record of the input. */
  public static class Order {
    public long id;
    public long shop;
    public long region;
    public long amount;
    public long tax;
    public String buyer;

    /** Flink needs this constructor for a POJO. */
    public Order() {}

    Order(long id) {
      this.id = id;
      shop = id % 5;
      region = id % 3;
      amount = id * 7 % 31;
      tax = id % 11;
      buyer = "buyer-" + id % 7;
    }
  }
}

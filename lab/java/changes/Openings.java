package changes;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.operators.AbstractStreamOperator;
import org.apache.flink.streaming.api.operators.OneInputStreamOperator;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;

/** A sink that is built of ordinary operators, as Iceberg's is. Each part notes when it opens. */
final class Openings {
  private Openings() {}

  static DataStream<String> build(DataStream<Job.Order> orders, String out) {
    return orders
        .keyBy(order -> order.shop)
        .map(noting("function", out))
        .uid("function")
        .transform("writer", Types.POJO(Job.Order.class), new Writer(out))
        .keyBy(order -> order.shop)
        .map(noting("committer", out))
        .uid("committer");
  }

  private static Stateful noting(String part, String out) {
    return new Stateful(
        context -> {
          note(part, out);
          return States.sum("total", 0).register(context);
        });
  }

  static void note(String part, String out) {
    try {
      StandardOpenOption[] modes = {StandardOpenOption.CREATE, StandardOpenOption.APPEND};
      Files.writeString(Path.of(out + ".opened"), part + "\n", modes);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  private static final class Writer extends AbstractStreamOperator<Job.Order>
      implements OneInputStreamOperator<String, Job.Order> {
    private static final long serialVersionUID = 1L;

    private final String out;

    Writer(String out) {
      this.out = out;
    }

    @Override
    public void open() {
      note("writer", out);
    }

    @Override
    public void processElement(StreamRecord<String> line) {
      output.collect(new StreamRecord<>(new Job.Order(1)));
    }
  }
}

package sample;

import org.apache.flink.api.common.functions.RichFlatMapFunction;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.common.typeutils.TypeSerializer;
import org.apache.flink.util.Collector;

/** Keeps an object of some class for each key, in state that it registers at run time. */
final class Carts<T> extends RichFlatMapFunction<Long, String> {
  private static final long serialVersionUID = 1L;
  private static final String SCALA = "org.apache.flink.api.scala.typeutils.UnitSerializer";

  private final Class<T> type;
  private final Settings settings;

  Carts(Class<T> type, Settings settings) {
    this.type = type;
    this.settings = settings;
  }

  @Override
  public void flatMap(Long number, Collector<String> out) throws Exception {
    ValueStateDescriptor<T> cart =
        settings.has("kryo")
            ? new ValueStateDescriptor<>("cart", Types.GENERIC(type))
            : new ValueStateDescriptor<>("cart", type);
    getRuntimeContext().getState(cart).update(type.getConstructor().newInstance());
    if (settings.has("scala")) {
      // Only Flink 1 has this serializer.
      Object unit = Class.forName(SCALA).getConstructor().newInstance();
      getRuntimeContext().getState(new ValueStateDescriptor<>("unit", (TypeSerializer<?>) unit));
    }
  }
}

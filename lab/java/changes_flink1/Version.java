package changes;

import com.esotericsoftware.kryo.Serializer;
import org.apache.flink.api.common.state.StateTtlConfig;
import org.apache.flink.api.common.time.Time;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.datastream.KeyedStream;
import org.apache.flink.streaming.api.functions.source.SourceFunction;

/** The calls that Flink 1 and Flink 2 spell differently, as Flink 1 has them. */
@SuppressWarnings("deprecation")
final class Version {
  private Version() {}

  static StateTtlConfig ttl(int days) {
    return StateTtlConfig.newBuilder(Time.days(days)).build();
  }

  static <T> KeyedStream.IntervalJoined<T, T, Long> join(
      KeyedStream<T, Long> left, DataStream<T> right) {
    return left.intervalJoin(right.keyBy(left.getKeySelector(), left.getKeyType()))
        .between(
            org.apache.flink.streaming.api.windowing.time.Time.seconds(0),
            org.apache.flink.streaming.api.windowing.time.Time.seconds(30));
  }

  static void registerKryo(
      DataStream<?> stream, Class<?> type, Class<? extends Serializer<?>> serializer) {
    stream.getExecutionConfig().registerTypeWithKryoSerializer(type, serializer);
  }

  /** The interface of sources that came before {@code Source}. */
  interface LegacySource extends SourceFunction<Long> {}
}

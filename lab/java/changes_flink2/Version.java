package changes;

import com.esotericsoftware.kryo.Serializer;
import java.time.Duration;
import org.apache.flink.api.common.serialization.SerializerConfigImpl;
import org.apache.flink.api.common.state.StateTtlConfig;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.datastream.KeyedStream;
import org.apache.flink.streaming.api.functions.source.legacy.SourceFunction;

/** The calls that Flink 1 and Flink 2 spell differently, as Flink 2 has them. */
@SuppressWarnings("deprecation")
final class Version {
  private Version() {}

  static StateTtlConfig ttl(int days) {
    return StateTtlConfig.newBuilder(Duration.ofDays(days)).build();
  }

  static <T> KeyedStream.IntervalJoined<T, T, Long> join(
      KeyedStream<T, Long> left, DataStream<T> right) {
    return left.intervalJoin(right.keyBy(left.getKeySelector(), left.getKeyType()))
        .between(Duration.ZERO, Duration.ofSeconds(30));
  }

  static void registerKryo(
      DataStream<?> stream, Class<?> type, Class<? extends Serializer<?>> serializer) {
    ((SerializerConfigImpl) stream.getExecutionConfig().getSerializerConfig())
        .registerTypeWithKryoSerializer(type, serializer);
  }

  /** The interface of sources that came before {@code Source}. */
  interface LegacySource extends SourceFunction<Long> {}
}

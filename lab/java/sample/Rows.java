package sample;

import java.util.concurrent.ThreadLocalRandom;
import org.apache.flink.api.common.state.MapState;
import org.apache.flink.api.common.state.MapStateDescriptor;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.util.Collector;

/** Builds up a large state of many entries. Each of the first records adds one megabyte. */
final class Rows extends KeyedProcessFunction<Long, Long, Long> {
  private static final long serialVersionUID = 1L;
  private static final int ROW_BYTES = 1000;
  private static final int ROWS_PER_RECORD = 1000;

  private final long megabytes;

  Rows(long megabytes) {
    this.megabytes = megabytes;
  }

  @Override
  public void processElement(Long number, Context context, Collector<Long> out) throws Exception {
    MapState<Long, byte[]> rows =
        getRuntimeContext().getMapState(new MapStateDescriptor<>("rows", Long.class, byte[].class));
    for (int index = 0; number < megabytes && index < ROWS_PER_RECORD; index++) {
      // Random bytes, so that RocksDB cannot compress them.
      byte[] row = new byte[ROW_BYTES];
      ThreadLocalRandom.current().nextBytes(row);
      rows.put(number * ROWS_PER_RECORD + index, row);
    }
    out.collect(number);
  }
}

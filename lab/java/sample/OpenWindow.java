package sample;

import org.apache.flink.api.common.functions.AggregateFunction;
import org.apache.flink.streaming.api.functions.windowing.WindowFunction;
import org.apache.flink.streaming.api.windowing.assigners.TumblingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.assigners.WindowStagger;
import org.apache.flink.streaming.api.windowing.windows.TimeWindow;
import org.apache.flink.util.Collector;

/**
 * A window whose end event time never reaches. It is a subclass because Flink 1.17 and 2.x have no
 * factory method in common.
 */
final class OpenWindow extends TumblingEventTimeWindows {
  static final long END = Long.MAX_VALUE / 4;
  private static final long serialVersionUID = 1L;

  OpenWindow() {
    super(END, 0, WindowStagger.ALIGNED);
  }

  /** Counts the window's records. */
  static final class Size implements AggregateFunction<Long, Long, Long> {
    private static final long serialVersionUID = 1L;

    @Override
    public Long createAccumulator() {
      return 0L;
    }

    @Override
    public Long add(Long number, Long size) {
      return size + 1;
    }

    @Override
    public Long getResult(Long size) {
      return size;
    }

    @Override
    public Long merge(Long left, Long right) {
      return left + right;
    }
  }

  /** Writes the window's size when it fires. */
  static final class Line implements WindowFunction<Long, String, Long, TimeWindow> {
    private static final long serialVersionUID = 1L;

    private final String build;

    Line(String build) {
      this.build = build;
    }

    @Override
    public void apply(Long key, TimeWindow window, Iterable<Long> size, Collector<String> out) {
      out.collect("window," + build + "," + key + "," + size.iterator().next());
    }
  }
}

package sample;

import org.apache.flink.api.common.functions.RichFlatMapFunction;
import org.apache.flink.api.common.state.MapStateDescriptor;
import org.apache.flink.util.Collector;

/** Has no state until it handles a record. The switch {@code no-prices} delays that. */
final class Prices extends RichFlatMapFunction<Long, String> {
  private static final long serialVersionUID = 1L;

  private final Settings settings;

  Prices(Settings settings) {
    this.settings = settings;
  }

  @Override
  public void flatMap(Long number, Collector<String> out) throws Exception {
    if (settings.has("prices-as-text")) {
      keep(String.class, number.toString());
    } else if (!settings.switchedOn("no-prices")) {
      keep(Long.class, number);
    }
  }

  private <T> void keep(Class<T> type, T price) throws Exception {
    MapStateDescriptor<String, T> prices = new MapStateDescriptor<>("prices", String.class, type);
    getRuntimeContext().getMapState(prices).put("last", price);
  }
}

package changes;

import static changes.Job.pick;

import changes.Job.Order;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.functions.KeySelector;
import org.apache.flink.cep.CEP;
import org.apache.flink.cep.pattern.Pattern;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.datastream.KeyedStream;
import org.apache.flink.streaming.api.datastream.SingleOutputStreamOperator;
import org.apache.flink.streaming.api.datastream.WindowedStream;
import org.apache.flink.streaming.api.functions.co.ProcessJoinFunction;
import org.apache.flink.streaming.api.windowing.assigners.EventTimeSessionWindows;
import org.apache.flink.streaming.api.windowing.assigners.SlidingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.assigners.TumblingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.assigners.WindowStagger;
import org.apache.flink.streaming.api.windowing.windows.TimeWindow;
import org.apache.flink.util.Collector;

/** The changes to Flink's own operators, to keys and to the shape of the graph. */
@SuppressWarnings("serial")
final class Operators {
  private Operators() {}

  static DataStream<?> build(String change, DataStream<Order> orders) {
    KeyedStream<Order, Long> shops = orders.keyBy(order -> order.shop);
    switch (change) {
      case "window-unchanged":
        return sum(tumbling(shops, 30, 0));
      case "window-resized":
        return sum(tumbling(shops, pick(30, 60), 0));
      case "window-offset":
        return sum(tumbling(shops, 30, pick(0, 7)));
      case "window-to-sliding":
        return sum(pick(tumbling(shops, 30, 0), sliding(shops, 30, 10)));
      case "window-to-equal-sliding":
        return sum(pick(tumbling(shops, 30, 0), sliding(shops, 30, 30)));
      case "window-to-sessions":
        EventTimeSessionWindows sessions = new EventTimeSessionWindows(9000) {};
        return sum(pick(tumbling(shops, 30, 0), shops.window(sessions)));
      case "window-to-count":
        return sum(Shapes.isNew() ? shops.countWindow(7) : tumbling(shops, 30, 0));
      case "count-window-resized":
        return sum(shops.countWindow(pick(7, 9)));
      case "window-sum-to-max":
        WindowedStream<Order, Long, TimeWindow> windows = tumbling(shops, 30, 0);
        return lines(Shapes.isNew() ? windows.max("amount") : windows.sum("amount"));
      case "sum-of-another-field":
        return shops.sum(pick("tax", "amount")).uid("totals").map(it -> it.amount, Types.LONG);
      case "key-of-another-field":
        return total(orders, order -> pick(order.shop, order.region));
      case "key-selector-rewritten":
        return total(orders, pick(order -> order.shop, order -> Math.abs(order.shop)));
      case "key-changed-upstream":
        return total(orders.map(Operators::moveShop).uid("shops"), order -> order.shop);
      case "filter-added":
        return total(Shapes.isNew() ? orders.filter(it -> true) : orders, order -> order.shop);
      case "uid-changed":
        return shops.map(new Stateful(States.sum("total", 0))).uid(pick("totals", "sums"));
      case "operator-renamed":
        return shops.map(new Stateful(States.sum("total", 0))).name(pick("totals", "sums"));
      case "swapped-with-no-uids":
        DataStream<String> first = shops.map(pick(new Amounts(), new Counts()));
        return first.union(shops.map(pick(new Counts(), new Amounts())));
      case "uids-swapped":
        DataStream<String> amounts = shops.map(new Amounts()).uid(pick("left", "right"));
        return amounts.union(shops.map(new Counts()).uid(pick("right", "left")));
      case "join-unchanged":
        return join(orders, false);
      case "join-sides-swapped":
        return join(orders, Shapes.isNew());
      case "pattern-unchanged":
        return matches(shops, "second");
      case "pattern-stage-renamed":
        return matches(shops, pick("second", "later"));
      default:
        throw new IllegalArgumentException(change);
    }
  }

  private static Order moveShop(Order order) {
    order.shop = pick(order.shop, order.region);
    return order;
  }

  private static DataStream<String> total(DataStream<Order> orders, KeySelector<Order, Long> key) {
    return orders.keyBy(key, Types.LONG).map(new Stateful(States.sum("total", 0))).uid("totals");
  }

  /** These are subclasses, because Flink 1.17 and 2.x have no factory method in common. */
  private static WindowedStream<Order, Long, TimeWindow> tumbling(
      KeyedStream<Order, Long> shops, long size, long offset) {
    return shops.window(
        new TumblingEventTimeWindows(size * 1000, offset * 1000, WindowStagger.ALIGNED) {});
  }

  private static WindowedStream<Order, Long, TimeWindow> sliding(
      KeyedStream<Order, Long> shops, long size, long slide) {
    return shops.window(new SlidingEventTimeWindows(size * 1000, slide * 1000, 0) {});
  }

  private static DataStream<String> sum(WindowedStream<Order, Long, ?> windows) {
    return lines(windows.sum("amount"));
  }

  private static DataStream<String> lines(SingleOutputStreamOperator<Order> totals) {
    return totals.uid("totals").name("totals").map(it -> it.shop + "," + it.amount, Types.STRING);
  }

  private static DataStream<String> join(DataStream<Order> orders, boolean isSwapped) {
    DataStream<Order> even = orders.filter(order -> order.id % 2 == 0).uid("even");
    DataStream<Order> odd = orders.filter(order -> order.id % 2 == 1).uid("odd");
    return Version.join((isSwapped ? odd : even).keyBy(it -> it.shop), isSwapped ? even : odd)
        .process(
            new ProcessJoinFunction<Order, Order, String>() {
              @Override
              public void processElement(Order a, Order b, Context at, Collector<String> out) {
                out.collect(a.id + "," + b.id);
              }
            })
        .uid("totals");
  }

  private static DataStream<String> matches(KeyedStream<Order, Long> shops, String stage) {
    return CEP.pattern(shops, Pattern.<Order>begin("first").next(stage))
        .inProcessingTime()
        .select(match -> match.get("first").get(0).id + "," + match.size(), Types.STRING)
        .uid("totals");
  }

  private static final class Amounts extends Stateful {
    Amounts() {
      super(States.sum("total", 0));
    }
  }

  private static final class Counts extends Stateful {
    Counts() {
      super(States.sum("total", 0));
    }

    @Override
    public String map(Order order) throws Exception {
      Order one = new Order(order.id);
      one.amount = 1;
      return "count," + super.map(one);
    }
  }
}

package changes;

import static changes.Job.pick;

import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.table.api.Schema;
import org.apache.flink.table.api.bridge.java.StreamTableEnvironment;

/** The edits of a SQL query. */
final class Queries {
  private Queries() {}

  static DataStream<?> build(String change, DataStream<Job.Order> orders) {
    StreamTableEnvironment tables = StreamTableEnvironment.create(orders.getExecutionEnvironment());
    Schema schema =
        Schema.newBuilder()
            .columnByMetadata("rowtime", "TIMESTAMP_LTZ(3)")
            .columnByExpression("arrival", "PROCTIME()")
            .watermark("rowtime", "SOURCE_WATERMARK()")
            .build();
    tables.createTemporaryView("orders", orders, schema);
    return tables.toChangelogStream(tables.sqlQuery(query(change)));
  }

  private static String query(String change) {
    switch (change) {
      case "unchanged":
        return grouped("shop", "COUNT(*), SUM(amount), AVG(tax), COUNT(DISTINCT buyer)");
      case "alias":
        return grouped("shop", "SUM(amount) AS " + pick("total", "revenue"));
      case "inner-alias":
        String inner = "SELECT shop AS %1$s, amount * 2 AS %2$s FROM orders";
        String outer = "SELECT %1$s, SUM(%2$s) FROM (" + inner + ") GROUP BY %1$s";
        return String.format(outer, pick("s", "store"), pick("twice", "doubled"));
      case "filter":
        String filter = pick("", " WHERE id <> 150");
        return "SELECT shop, SUM(amount) FROM orders" + filter + " GROUP BY shop";
      case "unused-column":
        return pick(
            "SELECT shop, SUM(amount) FROM orders GROUP BY shop",
            "SELECT o.shop, SUM(o.amount) FROM (SELECT tax, amount, shop FROM orders) o"
                + " GROUP BY o.shop");
      case "aggregate-added":
        return grouped("shop", pick("COUNT(*)", "COUNT(*), SUM(amount)"));
      case "aggregate-removed":
        return grouped("shop", pick("COUNT(*), SUM(amount)", "COUNT(*)"));
      case "aggregates-reordered":
        return grouped("shop", pick("COUNT(*), SUM(amount)", "SUM(amount), COUNT(*)"));
      case "sum-of-another-column":
        return grouped("shop", pick("SUM(amount)", "SUM(tax)"));
      case "sum-of-another-expression":
        return grouped("shop", pick("SUM(amount * 2)", "SUM(amount * 100)"));
      case "min-to-max":
        return grouped("shop", pick("MIN(amount)", "MAX(amount)"));
      case "distinct-of-another-column":
        return grouped("shop", pick("COUNT(DISTINCT region)", "COUNT(DISTINCT id)"));
      case "group-by-another-column":
        return grouped(pick("shop", "region"), "COUNT(*)");
      case "group-by-another-expression":
        return grouped(pick("MOD(id, 4)", "MOD(id, 8)"), "COUNT(*)");
      case "group-by-one-more-column":
        return grouped(pick("shop", "shop, region"), "COUNT(*)");
      case "key-lengthened":
        return grouped("CAST(buyer AS VARCHAR(" + pick(10, 20) + "))", "COUNT(*)");
      case "window-unchanged":
        return window(30, pick("total", "revenue"));
      case "window-resized":
        return window(pick(30, 60), "total");
      case "first-row-of-another-key":
        return firstRows(pick("shop", "tax"), "arrival", 1);
      case "top-unchanged":
        return firstRows("shop", "amount DESC, id", 2);
      case "top-reversed":
        return firstRows("shop", pick("amount DESC, id", "amount, id"), 2);
      case "join-alias":
        return join("shop", pick("a.amount", "a.amount AS paid"));
      case "join-on-another-column":
        return join(pick("shop", "region"), "a.shop, a.region, b.shop, b.region");
      case "join-keeps-another-column":
        return join("shop", pick("a.amount", "a.tax"));
      default:
        throw new IllegalArgumentException(change);
    }
  }

  private static String grouped(String key, String aggregates) {
    return String.format("SELECT %1$s, %2$s FROM orders GROUP BY %1$s", key, aggregates);
  }

  private static String window(int seconds, String alias) {
    return String.format(
        "SELECT shop, window_end, SUM(amount) AS %s FROM TABLE(TUMBLE(TABLE orders,"
            + " DESCRIPTOR(rowtime), INTERVAL '%d' SECOND))"
            + " GROUP BY shop, window_start, window_end",
        alias, seconds);
  }

  private static String firstRows(String key, String order, int rows) {
    return String.format(
        "SELECT id, shop, tax, amount FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY %s ORDER BY"
            + " %s) AS place FROM orders) WHERE place <= %d",
        key, order, rows);
  }

  private static String join(String key, String columns) {
    return String.format(
        "SELECT a.id, b.id, %2$s FROM orders a JOIN orders b ON a.%1$s = b.%1$s"
            + " WHERE MOD(a.id, 13) = 0 AND MOD(b.id, 17) = 0",
        key, columns);
  }
}

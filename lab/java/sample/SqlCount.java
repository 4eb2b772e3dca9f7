package sample;

import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.table.api.Schema;
import org.apache.flink.table.api.bridge.java.StreamTableEnvironment;

/** Writes the same records as {@link Count}, but counts with a SQL query. */
final class SqlCount {
  private SqlCount() {}

  static DataStream<String> of(
      StreamExecutionEnvironment env, DataStream<Long> numbers, String build) {
    StreamTableEnvironment tables = StreamTableEnvironment.create(env);
    Schema schema = Schema.newBuilder().columnByExpression("arrived", "PROCTIME()").build();
    tables.createTemporaryView("numbers", numbers, schema);
    String query =
        "SELECT f0, COUNT(*) OVER (PARTITION BY shop ORDER BY arrived)"
            + " FROM (SELECT f0, MOD(f0, 10) AS shop, arrived FROM numbers)";
    return tables
        .toDataStream(tables.sqlQuery(query))
        .map(row -> line(build, row.getField(0), row.getField(1)), Types.STRING)
        .uid("line");
  }

  private static String line(String build, Object number, Object count) {
    return "record," + build + "," + number + "," + count + "," + System.currentTimeMillis();
  }
}

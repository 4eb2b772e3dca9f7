package sample;

import java.io.IOException;
import org.apache.flink.table.api.EnvironmentSettings;
import org.apache.flink.table.api.TableEnvironment;

/** A SQL job with state. */
public final class Report {
  private Report() {}

  /**
   * Takes {@code --name NAME}, {@code --key EXPRESSION} to group by, and {@code --rest TEXT} to
   * append to the query.
   */
  public static void main(String[] args) throws IOException {
    Settings settings = new Settings(args);
    TableEnvironment tables = TableEnvironment.create(EnvironmentSettings.inStreamingMode());
    tables.getConfig().set("pipeline.name", settings.arg("--name", "report"));
    tables.getConfig().set("execution.checkpointing.interval", "1s");
    tables.executeSql(
        "CREATE TABLE orders (shop INT, amount INT)"
            + " WITH ('connector' = 'datagen', 'rows-per-second' = '10')");
    tables.executeSql(
        "CREATE TABLE totals (shop BIGINT, orders BIGINT) WITH ('connector' = 'blackhole')");
    tables.executeSql(
        String.format(
            "INSERT INTO totals SELECT %1$s, COUNT(*) FROM orders GROUP BY %1$s %2$s",
            settings.arg("--key", "shop"), settings.arg("--rest", "")));
  }
}

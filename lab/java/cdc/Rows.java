package cdc;

import org.apache.flink.api.common.serialization.SimpleStringEncoder;
import org.apache.flink.cdc.connectors.postgres.PostgreSQLSource;
import org.apache.flink.cdc.debezium.JsonDebeziumDeserializationSchema;
import org.apache.flink.connector.file.sink.FileSink;
import org.apache.flink.core.fs.Path;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.sink.filesystem.bucketassigners.BasePathBucketAssigner;
import org.apache.flink.streaming.api.functions.sink.filesystem.rollingpolicies.OnCheckpointRollingPolicy;
import sample.Settings;

/** Writes the id of each row of a Postgres table, in the sample job's format, exactly once. */
public final class Rows {
  private Rows() {}

  /** Takes {@code --port} and {@code --out FOLDER}. */
  @SuppressWarnings("deprecation")
  public static void main(String[] args) throws Exception {
    Settings settings = new Settings(args);
    StreamExecutionEnvironment env = StreamExecutionEnvironment.getExecutionEnvironment();
    env.enableCheckpointing(500);
    env.addSource(
            PostgreSQLSource.<String>builder()
                .hostname("127.0.0.1")
                .port(Integer.parseInt(settings.arg("--port", null)))
                .database("postgres")
                .schemaList("public")
                .tableList("public.orders")
                .username("lab")
                .password("unused")
                .slotName("orders")
                .decodingPluginName("pgoutput")
                .deserializer(new JsonDebeziumDeserializationSchema())
                .build())
        .uid("orders")
        .map(change -> line(change, settings))
        .uid("line")
        .setParallelism(1)
        .sinkTo(
            FileSink.forRowFormat(
                    new Path(settings.arg("--out", null)), new SimpleStringEncoder<String>())
                .withBucketAssigner(new BasePathBucketAssigner<>())
                .withRollingPolicy(OnCheckpointRollingPolicy.build())
                .build())
        .uid("totals-sink")
        .name("totals-sink");
    env.execute(settings.arg("--name", "rows"));
  }

  private static String line(String change, Settings settings) {
    long id = Long.parseLong(change.replaceFirst(".*\"after\":\\{\"id\":(\\d+).*", "$1"));
    long now = System.currentTimeMillis();
    return String.format("record,%s,%d,%d,%d", settings.build(), id, id / 10 + 1, now);
  }
}

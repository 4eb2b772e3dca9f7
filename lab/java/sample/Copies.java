package sample;

import java.time.Duration;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.connector.file.src.FileSource;
import org.apache.flink.connector.file.src.reader.TextLineInputFormat;
import org.apache.flink.core.fs.Path;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/** Copies the lines of each file that appears in a folder. It is idle while none does. */
public final class Copies {
  private Copies() {}

  /** Takes {@code --in FOLDER} and {@code --out FOLDER}. */
  public static void main(String[] args) throws Exception {
    Settings settings = new Settings(args);
    StreamExecutionEnvironment env = StreamExecutionEnvironment.getExecutionEnvironment();
    env.enableCheckpointing(1000);
    WatermarkStrategy<String> time =
        WatermarkStrategy.<String>forMonotonousTimestamps()
            .withTimestampAssigner((line, previous) -> System.currentTimeMillis());
    env.fromSource(files(settings), time, "files")
        .uid("files")
        .sinkTo(Orders.files(settings.arg("--out", null)))
        .uid("totals-sink")
        .name("totals-sink");
    env.execute(settings.arg("--name", "copies"));
  }

  private static FileSource<String> files(Settings settings) {
    Path folder = new Path(settings.arg("--in", null));
    return FileSource.forRecordStreamFormat(new TextLineInputFormat(), folder)
        .monitorContinuously(Duration.ofMillis(200))
        .build();
  }
}

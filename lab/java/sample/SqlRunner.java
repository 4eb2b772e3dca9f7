package sample;

import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.flink.table.api.EnvironmentSettings;
import org.apache.flink.table.api.TableEnvironment;

/** Runs a SQL script from a file in its image, which is how SQL usually runs on Kubernetes. */
public final class SqlRunner {
  private SqlRunner() {}

  /** Takes the path of the script. */
  public static void main(String[] args) throws Exception {
    TableEnvironment tables = TableEnvironment.create(EnvironmentSettings.inStreamingMode());
    for (String statement : Files.readString(Path.of(args[0])).split(";")) {
      tables.executeSql(statement);
    }
  }
}

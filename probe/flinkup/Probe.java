package flinkup;

import java.io.File;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.lang.management.MemoryPoolMXBean;
import java.net.URISyntaxException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.function.BooleanSupplier;
import org.apache.flink.api.common.JobID;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.configuration.GlobalConfiguration;
import org.apache.flink.core.fs.FileSystem;
import org.apache.flink.core.fs.Path;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.ObjectMapper;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.node.ObjectNode;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.util.ExceptionUtils;

/**
 * Answers one question in JSON, from inside Flink, and starts no job on a cluster.
 *
 * <p>The probe uses only APIs that are binary compatible from Flink 1.17 to 2.x. If the thing that
 * it checks fails, the answer reports that in {@code error}. Anything that the probe throws is a
 * failure of the probe itself.
 */
public final class Probe {
  static final ObjectMapper JSON = new ObjectMapper();

  private Probe() {}

  /**
   * On a cluster, the JobManager runs this for a plan request, and the question is the argument. In
   * a local run, the question comes on stdin.
   */
  public static void main(String[] args) throws Exception {
    if (args.length == 0) {
      answerLocally(JSON.readTree(System.in));
      // The job's main() may have left threads behind.
      Runtime.getRuntime().halt(0);
    }
    JsonNode question = JSON.readTree(args[0]);
    StreamExecutionEnvironment env = StreamExecutionEnvironment.getExecutionEnvironment();
    // A job's name is the only free text that Flink returns from a plan.
    String name = question.path("name").textValue();
    if (name == null) {
      Configuration config = new Configuration((Configuration) env.getConfiguration());
      name = Inquiry.ask(question.get("id").asText(), args[0], config);
    }
    env.fromSequence(0, 0).uid("in").print().uid("out");
    env.execute(name);
  }

  private static void answerLocally(JsonNode question) throws Exception {
    String conf = question.get("conf").textValue();
    Configuration config =
        conf == null ? new Configuration() : GlobalConfiguration.loadConfiguration(conf);
    String answer = answer(question, null, config, () -> true);
    Files.write(
        Paths.get(question.get("answer").asText()), answer.getBytes(StandardCharsets.UTF_8));
  }

  /** A jar's name is relative to {@code uploads}, if there is such a folder. */
  static String answer(
      JsonNode question, File uploads, Configuration config, BooleanSupplier isWanted)
      throws IOException {
    ObjectNode answer = JSON.createObjectNode();
    try {
      if (question.has("marker")) {
        touch(new Path(question.get("marker").asText()), question.get("action").asText());
      } else if (question.has("snapshot")) {
        SnapshotFiles.check(question, answer);
      } else if (question.has("latest_beside")) {
        Path earlier = new Path(question.get("latest_beside").asText());
        Path latest = SnapshotFiles.latestBeside(earlier);
        boolean exists = latest.getFileSystem().exists(latest);
        answer.put("folder", exists ? latest.getParent().getName() : null);
      } else if (question.has("upload_blobs")) {
        PreparedGraph prepared = new PreparedGraph(question.get("upload_blobs").asText());
        JobID job = JobID.fromHexString(question.get("job").asText());
        new Blobs(prepared, job, Blobs.localServer(config), config).uploadAhead();
      } else if (question.has("tap_folder")) {
        TapFiles.read(question, answer);
      } else if (question.has("metaspace")) {
        metaspace(answer);
      } else if (question.has("pack")) {
        return DryStart.runLocally(question);
      } else if (question.has("transport")) {
        Transport.check(question.get("transport"), answer);
      } else {
        File jar = new File(uploads, question.get("jar").asText());
        new Description(jar, question, config, answer).write(isWanted);
      }
    } catch (Exception e) {
      answer = JSON.createObjectNode().put("error", ExceptionUtils.stringifyException(e));
    }
    return JSON.writeValueAsString(answer);
  }

  static File ownJar() throws IOException {
    try {
      return new File(Probe.class.getProtectionDomain().getCodeSource().getLocation().toURI());
    } catch (URISyntaxException e) {
      throw new IOException(e);
    }
  }

  /**
   * Writes or reads an empty file, or deletes a path, with this cluster's plugins and credentials.
   */
  private static void touch(Path marker, String action) throws IOException {
    FileSystem files = marker.getFileSystem();
    if (action.equals("write")) {
      files.create(marker, FileSystem.WriteMode.OVERWRITE).close();
    } else if (action.equals("read")) {
      files.open(marker).close();
    } else {
      files.delete(marker, action.equals("delete-folder"));
    }
  }

  private static void metaspace(ObjectNode out) {
    for (MemoryPoolMXBean pool : ManagementFactory.getMemoryPoolMXBeans()) {
      if (pool.getName().equals("Metaspace") && pool.getUsage().getMax() > 0) {
        out.put("used", pool.getUsage().getUsed()).put("limit", pool.getUsage().getMax());
      }
    }
  }
}

package flinkup;

import java.io.File;
import java.net.URL;
import org.apache.flink.client.program.PackagedProgram;
import org.apache.flink.client.program.PackagedProgramUtils;
import org.apache.flink.configuration.ConfigUtils;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.configuration.CoreOptions;
import org.apache.flink.configuration.GlobalConfiguration;
import org.apache.flink.configuration.PipelineOptions;
import org.apache.flink.core.fs.FileSystem;
import org.apache.flink.core.fs.Path;
import org.apache.flink.runtime.jobgraph.JobGraph;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.ObjectMapper;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.node.ObjectNode;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.graph.StreamGraph;
import org.apache.flink.util.ExceptionUtils;

/**
 * Answers one question in JSON, from inside Flink, and starts no job.
 *
 * <p>It uses only what is binary compatible from Flink 1.17 to 2.x. A failure of the thing asked
 * about is the answer's {@code error}. Whatever is thrown is the probe's own failure.
 */
public final class Probe {
  private static final ObjectMapper JSON = new ObjectMapper();

  private Probe() {}

  /** A JobManager plans this with the question as its argument. A local run has it on stdin. */
  public static void main(String[] args) throws Exception {
    if (args.length == 0) {
      answerLocally(JSON.readTree(System.in));
      // The job's main() may have left threads behind.
      Runtime.getRuntime().halt(0);
    }
    JsonNode question = JSON.readTree(args[0]);
    StreamExecutionEnvironment env = StreamExecutionEnvironment.getExecutionEnvironment();
    URL self = Probe.class.getProtectionDomain().getCodeSource().getLocation();
    File uploads = new File(self.toURI()).getParentFile();
    // A job's name is the only free text that Flink returns from a plan.
    String name = question.path("name").asText();
    if (question.has("marker")) {
      Path marker = new Path(question.get("marker").asText());
      name = touch(marker, question.get("action").asText()).toString();
    } else if (question.has("jar")) {
      name = describe(question, uploads, (Configuration) env.getConfiguration()).toString();
    }
    env.fromSequence(0, 0).uid("in").print().uid("out");
    env.execute(name);
  }

  private static void answerLocally(JsonNode question) throws Exception {
    String conf = question.get("conf").textValue();
    Configuration config =
        conf == null ? new Configuration() : GlobalConfiguration.loadConfiguration(conf);
    JSON.writeValue(new File(question.get("answer").asText()), describe(question, null, config));
  }

  /** Loads and runs the jar with Flink's own calls, so that nested libraries count as they will. */
  private static JsonNode describe(JsonNode question, File folder, Configuration defaults)
      throws Exception {
    Configuration config = new Configuration(defaults);
    JsonNode options = question.get("config");
    options.fieldNames().forEachRemaining(key -> config.setString(key, options.get(key).asText()));
    int parallelism = question.get("parallelism").asInt();
    config.set(CoreOptions.DEFAULT_PARALLELISM, parallelism);
    File jar = new File(folder, question.get("jar").asText());

    ClassLoader own = Thread.currentThread().getContextClassLoader();
    JobGraph job = null;
    try (PackagedProgram program =
        PackagedProgram.newBuilder()
            .setJarFile(jar)
            .setEntryPointClassName(question.get("entry_class").textValue())
            .setArguments(JSON.treeToValue(question.get("args"), String[].class))
            .setUserClassPaths(
                ConfigUtils.decodeListFromConfig(config, PipelineOptions.CLASSPATHS, URL::new))
            .setConfiguration(config)
            .build()) {
      ConfigUtils.encodeCollectionToConfig(
          config, PipelineOptions.JARS, program.getJobJarAndDependencies(), URL::toString);
      StreamGraph graph =
          (StreamGraph)
              PackagedProgramUtils.getPipelineFromProgram(program, config, parallelism, true);
      Thread.currentThread().setContextClassLoader(program.getUserCodeClassLoader());
      job = graph.getJobGraph();

      ObjectNode answer = JSON.createObjectNode();
      Graphs.describe(graph, job, config, answer);
      Libraries.describe(jar, answer.putObject("libraries"));
      ObjectNode classes = answer.putObject("classes");
      for (JsonNode name : question.get("classes")) {
        Types.describe(name.asText(), graph.getExecutionConfig(), classes);
      }
      return answer;
    } catch (Exception e) {
      if (job != null) {
        throw e;
      }
      return error(e);
    } finally {
      Thread.currentThread().setContextClassLoader(own);
    }
  }

  /** Writes, reads or deletes an empty file with this cluster's plugins and credentials. */
  private static JsonNode touch(Path marker, String action) {
    try {
      FileSystem files = marker.getFileSystem();
      if (action.equals("write")) {
        files.create(marker, FileSystem.WriteMode.OVERWRITE).close();
      } else if (action.equals("read")) {
        files.open(marker).close();
      } else {
        files.delete(marker, false);
      }
      return JSON.createObjectNode();
    } catch (Exception e) {
      return error(e);
    }
  }

  private static JsonNode error(Exception e) {
    return JSON.createObjectNode().put("error", ExceptionUtils.stringifyException(e));
  }
}

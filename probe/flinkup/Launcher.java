package flinkup;

import java.io.File;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import org.apache.flink.api.common.JobID;
import org.apache.flink.configuration.ConfigOption;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.configuration.PipelineOptions;
import org.apache.flink.core.execution.PipelineExecutorServiceLoader;
import org.apache.flink.runtime.jobgraph.JobGraph;
import org.apache.flink.runtime.jobgraph.SavepointRestoreSettings;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.graph.StreamGraph;
import org.apache.flink.util.ExceptionUtils;
import org.apache.flink.util.TemporaryClassLoaderContext;

/**
 * Submits a build's job in place of a plain {@code /jars/:id/run} of that build.
 *
 * <p>The job gets the id and the restore settings of the request, whatever its {@code main()} sets.
 */
public final class Launcher {
  /** Each option is listed twice: with its name up to Flink 1.19, and then with its later name. */
  static final String[] RESTORE_OPTIONS = {
    "execution.savepoint.path",
    "execution.state-recovery.path",
    "execution.savepoint-restore-mode",
    "execution.state-recovery.claim-mode",
    "execution.savepoint.ignore-unclaimed-state",
    "execution.state-recovery.ignore-unclaimed-state"
  };

  private static final String JOB_ID = "$internal.pipeline.job-id";

  private Launcher() {}

  /** Takes one argument, which names a prepared graph, or an upload and how to call it. */
  public static void main(String[] args) throws Exception {
    JsonNode request = Probe.JSON.readTree(args[0]);
    StreamExecutionEnvironment env = StreamExecutionEnvironment.getExecutionEnvironment();
    Configuration asked = (Configuration) env.getConfiguration();
    PipelineExecutorServiceLoader executors = executorsOf(env);
    if (request.has("prepared")) {
      submitPrepared(new PreparedGraph(request.get("prepared").asText()), executors, asked);
    } else {
      runMain(request, executors, asked);
    }
  }

  private static void submitPrepared(
      PreparedGraph prepared, PipelineExecutorServiceLoader executors, Configuration asked)
      throws Exception {
    Dispatcher dispatcher;
    JobGraph job;
    prepared.checkExists();
    try {
      JobID id = JobID.fromHexString(asked.get(Program.option(JOB_ID)));
      dispatcher = new Dispatcher(executors, asked);
      job = new Blobs(prepared, id, dispatcher.blobServer(), asked).graph();
      job.setSavepointRestoreSettings(SavepointRestoreSettings.fromConfiguration(asked));
      enforce(asked, job.getJobConfiguration());
    } catch (Exception | LinkageError e) {
      // flinkup searches for this message, and then has `main()` submit the job.
      Throwable cause = ExceptionUtils.findThrowable(e, it -> it.getCause() == null).orElse(e);
      throw new Exception("the prepared job graph cannot be used: " + cause);
    }
    // A rollback deletes the file, and the upload of a large jar may have taken seconds.
    prepared.checkExists();
    dispatcher.submit(job);
  }

  private static void runMain(
      JsonNode request, PipelineExecutorServiceLoader executors, Configuration asked)
      throws Exception {
    Interceptor interceptor =
        new Interceptor(
            (graph, own, loader) -> {
              Configuration config = new Configuration(own);
              enforce(asked, config);
              if (request.hasNonNull("taps")) {
                addTaps((StreamGraph) graph, request.get("taps"), config, loader);
              }
              return executors
                  .getExecutorFactory(config)
                  .getExecutor(config)
                  .execute(graph, config, loader);
            });
    Guard.PRINTED.echo();
    File jar = new File(Probe.ownJar().getParentFile(), request.get("jar").asText());
    Configuration options = Program.options(asked, request);
    enforce(asked, options);
    try (Program program = new Program(jar, request, options)) {
      program.run(interceptor, () -> true);
    }
  }

  /** Returns the executors with which a JobManager submits the job of an uploaded jar. */
  static PipelineExecutorServiceLoader executorsOf(StreamExecutionEnvironment env)
      throws IllegalAccessException {
    return (PipelineExecutorServiceLoader)
        Program.accessible(StreamExecutionEnvironment.class, "executorServiceLoader").get(env);
  }

  @SuppressWarnings("try")
  private static void addTaps(
      StreamGraph graph, JsonNode request, Configuration config, ClassLoader loader)
      throws IOException, IllegalAccessException {
    try (TemporaryClassLoaderContext context = TemporaryClassLoaderContext.of(loader)) {
      new TappedGraph(graph, request).rewrite();
    }
    List<String> jars = new ArrayList<>(config.get(PipelineOptions.JARS));
    jars.add(Probe.ownJar().toURI().toString());
    config.set(PipelineOptions.JARS, jars);
  }

  /** Gives {@code config} the job id and the restore settings of {@code asked}, and no others. */
  static void enforce(Configuration asked, Configuration config) {
    List<String> keys = new ArrayList<>(Arrays.asList(RESTORE_OPTIONS));
    Collections.addAll(keys, JOB_ID, "execution.attached");
    for (String key : keys) {
      ConfigOption<String> option = Program.option(key);
      config.removeConfig(option);
      asked.getOptional(option).ifPresent(value -> config.set(option, value));
    }
  }
}

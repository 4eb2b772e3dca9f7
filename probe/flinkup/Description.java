package flinkup;

import java.io.File;
import java.util.concurrent.CompletableFuture;
import java.util.function.BooleanSupplier;
import org.apache.flink.api.dag.Pipeline;
import org.apache.flink.client.deployment.application.WebSubmissionJobClient;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.core.execution.JobClient;
import org.apache.flink.runtime.jobgraph.JobGraph;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.node.ObjectNode;
import org.apache.flink.streaming.api.graph.StreamGraph;
import org.apache.flink.util.ExceptionUtils;
import org.apache.flink.util.TemporaryClassLoaderContext;

/** Runs a build's {@code main()} with an {@code execute()} that only describes the job. */
final class Description {
  private final File jar;
  private final JsonNode question;
  private final Configuration given;
  private final ObjectNode out;

  Description(File jar, JsonNode question, Configuration defaults, ObjectNode out) {
    this.jar = jar;
    this.question = question;
    this.out = out;
    given = Program.options(defaults, question);
    if (question.hasNonNull("savepoint")) {
      given.setString("execution.savepoint.path", question.get("savepoint").asText());
      given.setString("execution.state-recovery.path", question.get("savepoint").asText());
    }
  }

  void write(BooleanSupplier isWanted) throws Exception {
    Interceptor interceptor = new Interceptor(this::describe);
    try (Program program = new Program(jar, question, given)) {
      boolean hasEnded = program.run(interceptor, isWanted);
      ObjectNode main = out.putObject("main").put("has_ended", hasEnded);
      interceptor.jobs().forEach(main.putArray("jobs")::add);
    }
  }

  /**
   * If Flink cannot translate the graph, that is an error of the build. Any later failure is an
   * error of the probe.
   */
  @SuppressWarnings("try")
  private CompletableFuture<JobClient> describe(
      Pipeline pipeline, Configuration config, ClassLoader loader) {
    if (!(pipeline instanceof StreamGraph)) {
      throw new UnsupportedOperationException("main() executes a DataSet job, which has no state");
    }
    StreamGraph graph = (StreamGraph) pipeline;
    try (TemporaryClassLoaderContext context = TemporaryClassLoaderContext.of(loader)) {
      JobGraph job = graph.getJobGraph();
      Graphs.outline(graph, job, out);
      try {
        KryoLayouts kryo = new KryoLayouts(graph.getExecutionConfig(), out.putObject("kryo"));
        Graphs.describe(graph, job, config, kryo, question.get("packs").asBoolean(), out);
        Libraries.describe(jar, out.putObject("libraries"));
        Options.describe(question.get("config"), given, config, graph, out.putObject("options"));
        ObjectNode classes = out.putObject("classes");
        JsonNode saved = question.get("classes");
        for (String name : (Iterable<String>) saved::fieldNames) {
          Types.describe(name, saved.get(name), graph.getExecutionConfig(), kryo, classes);
        }
      } catch (Exception | LinkageError e) {
        out.put("probe_error", ExceptionUtils.stringifyException(e));
      }
      return CompletableFuture.completedFuture(new WebSubmissionJobClient(job.getJobID()));
    }
  }
}

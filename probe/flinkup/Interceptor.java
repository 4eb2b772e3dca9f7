package flinkup;

import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Stream;
import org.apache.flink.api.dag.Pipeline;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.core.execution.JobClient;
import org.apache.flink.core.execution.PipelineExecutor;
import org.apache.flink.core.execution.PipelineExecutorFactory;
import org.apache.flink.core.execution.PipelineExecutorServiceLoader;
import org.apache.flink.streaming.api.graph.StreamGraph;

/**
 * Receives each job that a {@code main()} executes. It passes the first job to the handler, and
 * refuses the others.
 */
final class Interceptor
    implements PipelineExecutorServiceLoader, PipelineExecutorFactory, PipelineExecutor {
  /**
   * The result of the first job. It is kept here because the program may catch and hide an error.
   */
  final CompletableFuture<JobClient> first = new CompletableFuture<>();

  private final PipelineExecutor handler;
  private final List<String> names = new ArrayList<>();
  private boolean isClosed;

  Interceptor(PipelineExecutor handler) {
    this.handler = handler;
  }

  /** The names of all jobs so far. */
  synchronized List<String> jobs() {
    return new ArrayList<>(names);
  }

  /** Blocks all later jobs if no job has started yet. Returns whether a job has started. */
  synchronized boolean closeIfUnused() {
    isClosed |= names.isEmpty();
    return !isClosed;
  }

  @Override
  public CompletableFuture<JobClient> execute(
      Pipeline pipeline, Configuration config, ClassLoader loader) {
    synchronized (this) {
      if (isClosed || Guard.isOver()) {
        throw new IllegalStateException("flinkup has ended this program");
      }
      boolean isStream = pipeline instanceof StreamGraph;
      names.add(isStream ? ((StreamGraph) pipeline).getJobName() : "a DataSet job");
      if (names.size() > 1) {
        throw new IllegalStateException("flinkup starts only the first job of a main()");
      }
    }
    try {
      first.complete(handler.execute(pipeline, config, loader).get());
    } catch (Throwable e) {
      first.completeExceptionally(e);
    }
    return first;
  }

  @Override
  public PipelineExecutorFactory getExecutorFactory(Configuration config) {
    return this;
  }

  @Override
  public PipelineExecutor getExecutor(Configuration config) {
    return this;
  }

  @Override
  public Stream<String> getExecutorNames() {
    return Stream.of(getName());
  }

  @Override
  public String getName() {
    return "flinkup";
  }

  @Override
  public boolean isCompatibleWith(Configuration config) {
    return true;
  }
}

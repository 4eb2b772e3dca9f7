package flinkup;

import java.lang.reflect.Method;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.time.Duration;
import java.util.Arrays;
import java.util.Collection;
import java.util.concurrent.Future;
import org.apache.flink.api.common.JobID;
import org.apache.flink.api.common.JobStatus;
import org.apache.flink.client.ClientUtils;
import org.apache.flink.client.cli.ClientOptions;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.core.execution.PipelineExecutorServiceLoader;
import org.apache.flink.runtime.dispatcher.DispatcherGateway;
import org.apache.flink.runtime.jobgraph.JobGraph;
import org.apache.flink.runtime.jobmaster.JobResult;

/**
 * Submits a finished job graph to the JobManager's dispatcher, with the calls that Flink's own
 * executor makes. That executor cannot be used, because it takes only a graph that has yet to be
 * translated, and so needs the build's classes.
 *
 * <p>The calls are reflective, because the types of their parameters differ between Flink 1 and 2.
 */
final class Dispatcher {
  private static final String APPLICATION =
      "org.apache.flink.runtime.application.SingleJobApplication";
  private static final long POLL_MS = 2;

  private final DispatcherGateway gateway;
  private final Collection<JobID> submitted;
  private final Duration timeout;

  @SuppressWarnings("unchecked")
  Dispatcher(PipelineExecutorServiceLoader executors, Configuration config)
      throws IllegalAccessException {
    Class<?> type = executors.getClass();
    gateway = (DispatcherGateway) Program.accessible(type, "dispatcherGateway").get(executors);
    submitted = (Collection<JobID>) Program.accessible(type, "submittedJobIds").get(executors);
    timeout = config.get(ClientOptions.CLIENT_TIMEOUT);
  }

  InetSocketAddress blobServer() throws Exception {
    int port = (Integer) call("getBlobServerPort");
    try {
      return new InetSocketAddress((InetAddress) call("getBlobServerAddress"), port);
    } catch (NoSuchMethodException e) {
      // Up to Flink 2.0, the BLOB server is always at the dispatcher's address.
      return new InetSocketAddress(gateway.getHostname(), port);
    }
  }

  /** Returns once the job has been initialized, and throws if Flink cannot restore its state. */
  void submit(JobGraph job) throws Exception {
    JobID id = job.getJobID();
    // The reply to the REST request is taken from this list.
    submitted.add(id);
    try {
      // From Flink 2.3 on, every job belongs to an application.
      Class<?> plan = method(DispatcherGateway.class, "submitJob").getParameterTypes()[0];
      call("submitApplication", Class.forName(APPLICATION).getConstructor(plan).newInstance(job));
    } catch (ClassNotFoundException e) {
      call("submitJob", job);
    }
    ClientUtils.waitUntilJobInitializationFinished(
        () -> statusOnceInitialized(id),
        () -> (JobResult) call("requestJobResult", id),
        JobGraph.class.getClassLoader());
  }

  /** Flink itself doubles the time between two polls, which would delay a rollback. */
  private JobStatus statusOnceInitialized(JobID id) throws Exception {
    for (long polls = 0; ; polls++) {
      JobStatus status = (JobStatus) call("requestJobStatus", id);
      if (status != JobStatus.INITIALIZING) {
        return status;
      }
      Thread.sleep(POLL_MS + polls / 10);
    }
  }

  /** Adds the timeout, which is the last parameter of each call, and waits for the result. */
  private Object call(String name, Object... given) throws Exception {
    Method method = method(DispatcherGateway.class, name);
    Class<?> type = method.getParameterTypes()[given.length];
    Object[] args = Arrays.copyOf(given, given.length + 1);
    args[given.length] =
        type == Duration.class
            ? timeout
            : type.getMethod("milliseconds", long.class).invoke(null, timeout.toMillis());
    return ((Future<?>) method.invoke(gateway, args)).get();
  }

  static Method method(Class<?> type, String pattern) throws NoSuchMethodException {
    for (Method method : type.getMethods()) {
      if (method.getName().matches(pattern)) {
        return method;
      }
    }
    throw new NoSuchMethodException(type.getName() + "." + pattern);
  }
}

package sample;

import org.apache.flink.api.common.JobExecutionResult;
import org.apache.flink.core.execution.JobClient;
import org.apache.flink.core.execution.JobListener;

/** A class that an option can name, and that only the job's own jar has. */
public final class Listener implements JobListener {
  @Override
  public void onJobSubmitted(JobClient client, Throwable failure) {}

  @Override
  public void onJobExecuted(JobExecutionResult result, Throwable failure) {}
}

package changes;

import java.io.Serializable;
import org.apache.flink.api.common.functions.MapFunction;
import org.apache.flink.api.common.functions.RichMapFunction;
import org.apache.flink.runtime.state.FunctionInitializationContext;
import org.apache.flink.runtime.state.FunctionSnapshotContext;
import org.apache.flink.streaming.api.checkpoint.CheckpointedFunction;

/** A function whose state is whatever its {@link Setup} registers. */
class Stateful extends RichMapFunction<Job.Order, String> implements CheckpointedFunction {
  private static final long serialVersionUID = 1L;

  private final Setup setup;
  private transient MapFunction<Job.Order, String> function;

  Stateful(Setup setup) {
    this.setup = setup;
  }

  @Override
  public void initializeState(FunctionInitializationContext context) throws Exception {
    function = setup.register(context);
  }

  @Override
  public String map(Job.Order order) throws Exception {
    return function.map(order);
  }

  @Override
  public void snapshotState(FunctionSnapshotContext context) {}

  /** Registers states, and returns the code that uses them. */
  interface Setup extends Serializable {
    MapFunction<Job.Order, String> register(FunctionInitializationContext context) throws Exception;
  }
}

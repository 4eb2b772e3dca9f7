package sample;

import java.util.Collections;
import org.apache.flink.api.common.functions.MapFunction;
import org.apache.flink.api.common.state.ListState;
import org.apache.flink.api.common.state.ListStateDescriptor;
import org.apache.flink.api.common.state.MapStateDescriptor;
import org.apache.flink.api.common.state.OperatorStateStore;
import org.apache.flink.runtime.state.FunctionInitializationContext;
import org.apache.flink.runtime.state.FunctionSnapshotContext;
import org.apache.flink.streaming.api.checkpoint.CheckpointedFunction;

/** Holds the kinds of state that are not keyed. */
final class Audit implements MapFunction<Long, Long>, CheckpointedFunction {
  private static final long serialVersionUID = 1L;
  private static final ListStateDescriptor<Long> LAST =
      new ListStateDescriptor<>("last", Long.class);
  private static final MapStateDescriptor<String, Long> RULES =
      new MapStateDescriptor<>("rules", String.class, Long.class);

  private transient ListState<Long> saved;
  private transient long last;

  @Override
  public void initializeState(FunctionInitializationContext context) throws Exception {
    OperatorStateStore store = context.getOperatorStateStore();
    saved = store.getUnionListState(LAST);
    store.getBroadcastState(RULES).put("limit", 1L);
  }

  @Override
  public Long map(Long number) {
    last = number;
    return number;
  }

  @Override
  public void snapshotState(FunctionSnapshotContext context) throws Exception {
    saved.update(Collections.singletonList(last));
  }
}

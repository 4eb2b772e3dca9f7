package sample;

import java.io.IOException;
import java.util.Random;
import java.util.concurrent.locks.LockSupport;
import org.apache.flink.api.common.state.CheckpointListener;
import org.apache.flink.api.common.state.KeyedStateStore;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.runtime.state.FunctionInitializationContext;
import org.apache.flink.runtime.state.FunctionSnapshotContext;
import org.apache.flink.streaming.api.checkpoint.CheckpointedFunction;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.util.Collector;

/** Counts records per key. It also simulates broken builds, and reacts to a test's switches. */
final class Count extends KeyedProcessFunction<Long, Long, String>
    implements CheckpointedFunction, CheckpointListener {
  private static final long serialVersionUID = 1L;
  private static final long CRASH_AFTER_MS = 2500;

  private final Settings settings;
  private transient ValueState<Long> count;
  private transient ValueState<byte[]> ballast;
  private transient long startedAt;
  private transient boolean hasCheckpointed;

  Count(Settings settings) {
    this.settings = settings;
  }

  @Override
  public void initializeState(FunctionInitializationContext context) {
    KeyedStateStore store = context.getKeyedStateStore();
    if (settings.has("state-type-changed")) {
      store.getState(new ValueStateDescriptor<>("count", String.class));
    }
    String name = settings.has("state-renamed") ? "total" : "count";
    count = store.getState(new ValueStateDescriptor<>(name, Long.class));
    ballast = store.getState(new ValueStateDescriptor<>("ballast", byte[].class));
  }

  @Override
  public void processElement(Long number, Context context, Collector<String> out)
      throws IOException, InterruptedException {
    long now = System.currentTimeMillis();
    if (startedAt == 0) {
      startedAt = now;
      if (settings.arg("--only", null) == null) {
        out.collect("args," + settings.build() + "," + settings.encodedArgs());
      }
    }
    if (settings.switchedOn("crash")
        || settings.switchOff("crash-once")
        || settings.has("crashes") && now - startedAt > CRASH_AFTER_MS) {
      throw new IllegalStateException("the price service is gone");
    }
    while (hasCheckpointed && settings.has("freezes")) {
      Thread.sleep(5);
    }
    if (settings.has("slow")) {
      // Slower than the source, so that records queue up in front of it.
      LockSupport.parkNanos(20_000_000);
    }
    if (settings.has("state-cleared")) {
      ballast.clear();
    }
    if (count.value() == null) {
      firstOfKey(context);
    }
    count.update(count.value() + (settings.has("miscounts") ? 2 : 1));
    out.collect("record," + settings.build() + "," + number + "," + count.value() + "," + now);
  }

  /** The timer is set once, so its firing shows that every later restore kept it. */
  private void firstOfKey(Context context) throws IOException {
    count.update(0L);
    context.timerService().registerEventTimeTimer(OpenWindow.END);
    byte[] bytes = new byte[Integer.parseInt(settings.arg("--state-bytes", "0")) / Orders.KEYS];
    new Random(context.getCurrentKey()).nextBytes(bytes);
    ballast.update(bytes);
  }

  @Override
  public void onTimer(long time, OnTimerContext context, Collector<String> out) throws IOException {
    out.collect("timer," + settings.build() + "," + context.getCurrentKey() + "," + count.value());
  }

  @Override
  public void snapshotState(FunctionSnapshotContext context)
      throws IOException, InterruptedException {
    while (settings.has("checkpoints-hang") || settings.switchedOn("hold-snapshots")) {
      Thread.sleep(5);
    }
    if (settings.has("checkpoints-fail") || settings.switchedOn("fail-snapshots")) {
      throw new IOException("the ledger cannot be flushed");
    }
  }

  @Override
  public void notifyCheckpointComplete(long checkpoint) throws IOException {
    hasCheckpointed = true;
    if (settings.switchedOn("fail-commit-" + settings.build())) {
      throw new IOException("the ledger refused the commit");
    }
  }
}

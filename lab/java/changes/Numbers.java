package changes;

import java.io.File;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.apache.flink.api.common.state.ListState;
import org.apache.flink.api.common.state.ListStateDescriptor;
import org.apache.flink.api.connector.source.ReaderOutput;
import org.apache.flink.api.connector.source.SourceReader;
import org.apache.flink.api.connector.source.SourceReaderContext;
import org.apache.flink.api.connector.source.lib.NumberSequenceSource;
import org.apache.flink.api.connector.source.lib.util.IteratorSourceReader;
import org.apache.flink.core.io.InputStatus;
import org.apache.flink.runtime.state.FunctionInitializationContext;
import org.apache.flink.runtime.state.FunctionSnapshotContext;
import org.apache.flink.streaming.api.checkpoint.CheckpointedFunction;
import org.apache.flink.util.NumberSequenceIterator;

/** Emits 0 to 199. If it is given a file, it pauses after 99 and creates that file. */
final class Numbers extends NumberSequenceSource {
  static final int HALF = 100;
  private static final long serialVersionUID = 1L;

  private final File pause;
  private final String output;

  Numbers(File pause, String output) {
    super(0, 2 * HALF - 1);
    this.output = output;
    this.pause = pause;
  }

  @Override
  @SuppressWarnings("try")
  public SourceReader<Long, NumberSequenceSplit> createReader(SourceReaderContext context) {
    Openings.note("source", output);
    return new IteratorSourceReader<Long, NumberSequenceIterator, NumberSequenceSplit>(context) {
      private int emitted;

      @Override
      public InputStatus pollNext(ReaderOutput<Long> out) {
        if (isPaused()) {
          pause.mkdir();
          return InputStatus.NOTHING_AVAILABLE;
        }
        InputStatus status = super.pollNext(out);
        emitted += status == InputStatus.MORE_AVAILABLE ? 1 : 0;
        return status;
      }

      @Override
      public CompletableFuture<Void> isAvailable() {
        return isPaused() ? new CompletableFuture<>() : super.isAvailable();
      }

      private boolean isPaused() {
        return pause != null && emitted == HALF;
      }
    };
  }

  /** The same source as a {@code SourceFunction}. */
  @SuppressWarnings("deprecation")
  static final class Legacy implements Version.LegacySource, CheckpointedFunction {
    private static final long serialVersionUID = 1L;

    private final File pause;
    private transient ListState<Long> position;
    private long next;
    private volatile boolean isCancelled;

    Legacy(File pause) {
      this.pause = pause;
    }

    @Override
    public void run(SourceContext<Long> context) throws InterruptedException {
      while (next < (pause == null ? 2 * HALF : HALF)) {
        synchronized (context.getCheckpointLock()) {
          context.collect(next++);
        }
      }
      while (pause != null && !isCancelled) {
        pause.mkdir();
        Thread.sleep(10);
      }
    }

    @Override
    public void cancel() {
      isCancelled = true;
    }

    @Override
    public void initializeState(FunctionInitializationContext context) throws Exception {
      ListStateDescriptor<Long> descriptor = new ListStateDescriptor<>("position", Long.class);
      position = context.getOperatorStateStore().getListState(descriptor);
      position.get().forEach(saved -> next = saved);
    }

    @Override
    public void snapshotState(FunctionSnapshotContext context) throws Exception {
      position.update(List.of(next));
    }
  }
}

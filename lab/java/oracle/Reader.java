package oracle;

import java.io.DataInputStream;
import java.io.FileInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.util.ArrayList;
import java.util.List;
import org.apache.flink.api.common.typeutils.CompositeTypeSerializerSnapshot;
import org.apache.flink.api.common.typeutils.TypeSerializerSnapshot;
import org.apache.flink.core.memory.DataInputViewStreamWrapper;
import org.apache.flink.runtime.checkpoint.Checkpoints;
import org.apache.flink.runtime.checkpoint.OperatorState;
import org.apache.flink.runtime.checkpoint.OperatorSubtaskState;
import org.apache.flink.runtime.state.KeyedBackendSerializationProxy;
import org.apache.flink.runtime.state.KeyedStateHandle;
import org.apache.flink.runtime.state.OperatorBackendSerializationProxy;
import org.apache.flink.runtime.state.OperatorStateHandle;
import org.apache.flink.runtime.state.StreamStateHandle;
import org.apache.flink.runtime.state.changelog.ChangelogStateBackendHandle;
import org.apache.flink.runtime.state.metainfo.StateMetaInfoSnapshot;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.ObjectMapper;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.node.ArrayNode;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.node.ObjectNode;

/** Reads a snapshot with Flink's own classes, so that tests can compare flinkup's result. */
public final class Reader {
  private static final ClassLoader CLASSES = Reader.class.getClassLoader();

  private Reader() {}

  /** Prints a line of JSON for each folder: its operators, by id. */
  public static void main(String[] folders) throws IOException {
    for (String folder : folders) {
      ObjectNode operators = new ObjectMapper().createObjectNode();
      try (DataInputStream in = new DataInputStream(new FileInputStream(folder + "/_metadata"))) {
        for (OperatorState operator :
            Checkpoints.loadCheckpointMetadata(in, CLASSES, folder).getOperatorStates()) {
          describe(operator, operators.putObject(operator.getOperatorID().toString()));
        }
      }
      System.out.println(operators);
    }
  }

  private static void describe(OperatorState operator, ObjectNode out) throws IOException {
    out.put("parallelism", operator.getParallelism())
        .put("max_parallelism", operator.getMaxParallelism())
        .put("bytes", operator.getStateSize())
        .putArray("key");
    List<StateMetaInfoSnapshot> states = new ArrayList<>();
    for (OperatorSubtaskState subtask : operator.getStates()) {
      for (OperatorStateHandle handle : subtask.getManagedOperatorState()) {
        if (handle.getStateSize() > 0) {
          OperatorBackendSerializationProxy head = new OperatorBackendSerializationProxy(CLASSES);
          try (InputStream in = handle.openInputStream()) {
            head.read(new DataInputViewStreamWrapper(in));
          }
          states.addAll(head.getOperatorStateMetaInfoSnapshots());
          states.addAll(head.getBroadcastStateMetaInfoSnapshots());
        }
      }
      for (KeyedStateHandle handle : subtask.getManagedKeyedState()) {
        keyed(handle, states, out);
      }
    }
    ObjectNode named = out.putObject("states");
    for (StateMetaInfoSnapshot state : states) {
      flatten(state.getTypeSerializerSnapshot("VALUE_SERIALIZER"), named.putArray(state.getName()));
    }
  }

  private static void keyed(
      KeyedStateHandle handle, List<StateMetaInfoSnapshot> states, ObjectNode out)
      throws IOException {
    if (handle instanceof ChangelogStateBackendHandle) {
      for (KeyedStateHandle base :
          ((ChangelogStateBackendHandle) handle).getMaterializedStateHandles()) {
        keyed(base, states, out);
      }
      return;
    }
    KeyedBackendSerializationProxy<?> head = new KeyedBackendSerializationProxy<>(CLASSES);
    try (InputStream in = headOf(handle).openInputStream()) {
      head.read(new DataInputViewStreamWrapper(in));
    }
    flatten(head.getKeySerializerSnapshot(), out.putArray("key"));
    states.addAll(head.getStateMetaInfoSnapshots());
  }

  private static StreamStateHandle headOf(KeyedStateHandle handle) throws IOException {
    if (handle instanceof StreamStateHandle) {
      return (StreamStateHandle) handle;
    }
    return (StreamStateHandle) call(handle, "getMetaStateHandle", "getMetaDataStateHandle");
  }

  /** The simple name of each snapshot's class, outermost first. */
  private static void flatten(TypeSerializerSnapshot<?> snapshot, ArrayNode out)
      throws IOException {
    String name = snapshot.getClass().getSimpleName();
    if (name.equals("TtlAwareSerializerSnapshot")) {
      flatten((TypeSerializerSnapshot<?>) call(snapshot, "getOrinalTypeSerializerSnapshot"), out);
      return;
    }
    out.add(name);
    if (snapshot instanceof CompositeTypeSerializerSnapshot) {
      for (TypeSerializerSnapshot<?> nested :
          ((CompositeTypeSerializerSnapshot<?, ?>) snapshot).getNestedSerializerSnapshots()) {
        flatten(nested, out);
      }
    }
  }

  /** Calls whichever of these methods this version of Flink has. */
  private static Object call(Object target, String... names) throws IOException {
    IOException failure = new IOException(target.getClass() + " has none of " + List.of(names));
    for (String name : names) {
      try {
        return target.getClass().getMethod(name).invoke(target);
      } catch (ReflectiveOperationException e) {
        failure.addSuppressed(e);
      }
    }
    throw failure;
  }
}

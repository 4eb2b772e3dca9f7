package flinkup;

import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.TreeSet;
import org.apache.flink.api.common.typeutils.TypeSerializer;
import org.apache.flink.core.memory.DataInputDeserializer;
import org.apache.flink.core.memory.DataInputView;
import org.apache.flink.core.memory.DataInputViewStreamWrapper;
import org.apache.flink.runtime.state.FullSnapshotUtil;
import org.apache.flink.runtime.state.KeyedBackendSerializationProxy;
import org.apache.flink.runtime.state.SnappyStreamCompressionDecorator;
import org.apache.flink.runtime.state.metainfo.StateMetaInfoSnapshot;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.node.ObjectNode;

/**
 * Finds out which keyed states hold any data. The heap backend does not write the length of an
 * entry, so only the job's own serializers can tell where the next state begins.
 */
final class FilledStates {
  private FilledStates() {}

  /** Writes nothing if the streams cannot be read, so that every state counts as filled. */
  static void describe(JsonNode streams, ObjectNode out) {
    if (!streams.isArray()) {
      return;
    }
    Set<String> filled = new TreeSet<>();
    try {
      for (JsonNode stream : streams) {
        readStream(stream, filled);
      }
      out.putPOJO("filled", filled);
    } catch (IOException | RuntimeException | LinkageError e) {
      out.putNull("filled");
    }
  }

  private static void readStream(JsonNode stream, Set<String> filled) throws IOException {
    byte[] bytes = stream.get("bytes").binaryValue();
    KeyedBackendSerializationProxy<?> head =
        new KeyedBackendSerializationProxy<>(Thread.currentThread().getContextClassLoader());
    head.read(new DataInputDeserializer(bytes));
    boolean isCanonical = stream.get("is_canonical").asBoolean();
    List<List<TypeSerializer<?>>> parts = partsOf(head);
    for (JsonNode offset : stream.get("offsets")) {
      // The heap backend begins each key group with its number, which is never compressed.
      int start = offset.asInt() + (isCanonical ? 0 : Integer.BYTES);
      InputStream in = new ByteArrayInputStream(bytes, start, bytes.length - start);
      if (head.isUsingKeyGroupCompression()) {
        in = SnappyStreamCompressionDecorator.INSTANCE.decorateWithCompression(in);
      }
      try (DataInputViewStreamWrapper group = new DataInputViewStreamWrapper(in)) {
        if (isCanonical) {
          readCanonicalGroup(group, head.getStateMetaInfoSnapshots(), filled);
        } else {
          readHeapGroup(group, head.getStateMetaInfoSnapshots(), parts, filled);
        }
      }
    }
  }

  private static void readCanonicalGroup(
      DataInputView in, List<StateMetaInfoSnapshot> states, Set<String> filled) throws IOException {
    int state = in.readUnsignedShort();
    while (state != FullSnapshotUtil.END_OF_KEY_GROUP_MARK) {
      filled.add(states.get(state).getName());
      byte[] key = new byte[in.readInt()];
      in.readFully(key);
      in.skipBytesToRead(in.readInt());
      state = FullSnapshotUtil.hasMetaDataFollowsFlag(key) ? in.readUnsignedShort() : state;
    }
  }

  private static void readHeapGroup(
      DataInputView in,
      List<StateMetaInfoSnapshot> states,
      List<List<TypeSerializer<?>>> parts,
      Set<String> filled)
      throws IOException {
    for (int count = 0; count < states.size(); count++) {
      int state = in.readShort();
      for (int entries = in.readInt(); entries > 0; entries--) {
        filled.add(states.get(state).getName());
        for (TypeSerializer<?> part : parts.get(state)) {
          part.deserialize(in);
        }
      }
    }
  }

  /** Returns, for each state, the serializers of the parts of an entry. */
  private static List<List<TypeSerializer<?>>> partsOf(KeyedBackendSerializationProxy<?> head) {
    List<List<TypeSerializer<?>>> all = new ArrayList<>();
    for (StateMetaInfoSnapshot state : head.getStateMetaInfoSnapshots()) {
      List<TypeSerializer<?>> parts = new ArrayList<>();
      // A timer has no namespace, and contains its own key.
      if (state.getTypeSerializerSnapshot("NAMESPACE_SERIALIZER") != null) {
        parts.add(state.getTypeSerializerSnapshot("NAMESPACE_SERIALIZER").restoreSerializer());
        parts.add(head.getKeySerializerSnapshot().restoreSerializer());
      }
      parts.add(state.getTypeSerializerSnapshot("VALUE_SERIALIZER").restoreSerializer());
      all.add(parts);
    }
    return all;
  }
}

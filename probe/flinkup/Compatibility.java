package flinkup;

import java.io.IOException;
import java.util.Iterator;
import org.apache.flink.api.common.typeutils.CompositeTypeSerializerSnapshot;
import org.apache.flink.api.common.typeutils.TypeSerializer;
import org.apache.flink.api.common.typeutils.TypeSerializerSchemaCompatibility;
import org.apache.flink.api.common.typeutils.TypeSerializerSnapshot;
import org.apache.flink.api.common.typeutils.base.ListSerializer;
import org.apache.flink.api.common.typeutils.base.MapSerializer;
import org.apache.flink.api.common.typeutils.base.MapSerializerSnapshot;
import org.apache.flink.core.memory.DataInputDeserializer;
import org.apache.flink.runtime.state.StateSerializerProvider;
import org.apache.flink.runtime.state.metainfo.StateMetaInfoSnapshot;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.node.ObjectNode;
import org.apache.flink.util.ExceptionUtils;
import org.apache.flink.util.StringUtils;

/**
 * Asks Flink whether a new serializer can read what a saved serializer wrote.
 *
 * <p>Every state backend asks {@link StateSerializerProvider} on a restore, so this class does too.
 * That hides which way round a Flink version asks the question, and whether it can migrate a TTL.
 */
final class Compatibility {
  private Compatibility() {}

  static void ofKey(JsonNode saved, TypeSerializer<?> key, ObjectNode out) {
    out.put("key_snapshot", Types.snapshot(key));
    if (saved.hasNonNull("key") && key != null) {
      out.set("key", resolve(saved.get("key"), key));
    }
  }

  /** Only the code that registers a declared state knows its namespace, so that is left out. */
  static void ofState(
      JsonNode saved, StateMetaInfoSnapshot state, boolean isDeclared, ObjectNode out) {
    JsonNode before = saved.get("snapshots");
    TypeSerializer<?> value = state.getTypeSerializer("VALUE_SERIALIZER");
    TypeSerializer<?> mapKey = state.getTypeSerializer("KEY_SERIALIZER");
    String kind = saved.get("kind").asText();
    // The asynchronous states of ForSt save the serializers of a map's or a list's parts.
    if (kind.equals("map") && value instanceof MapSerializer) {
      mapKey = ((MapSerializer<?, ?>) value).getKeySerializer();
      if (before.hasNonNull("map_key")) {
        value = ((MapSerializer<?, ?>) value).getValueSerializer();
      }
    } else if (kind.equals("list") && saved.get("is_asynchronous").asBoolean()) {
      value =
          value instanceof ListSerializer
              ? ((ListSerializer<?>) value).getElementSerializer()
              : value;
    }
    ObjectNode verdicts = out.putObject("verdicts");
    verdicts.set("value", resolve(before.get("value"), value));
    if (mapKey != null && before.hasNonNull("map_key")) {
      verdicts.set("map_key", resolve(before.get("map_key"), mapKey));
    } else if (mapKey != null) {
      try {
        TypeSerializerSnapshot<?> map = read(before.get("value"));
        if (map instanceof MapSerializerSnapshot) {
          TypeSerializerSnapshot<?>[] parts =
              ((CompositeTypeSerializerSnapshot<?, ?>) map).getNestedSerializerSnapshots();
          verdicts.set("map_key", resolve(parts[0], mapKey));
        }
      } catch (Exception | LinkageError e) {
        // The verdict on the value reports that this snapshot cannot be read.
      }
    }
    TypeSerializer<?> namespace = state.getTypeSerializer("NAMESPACE_SERIALIZER");
    if (namespace != null && !isDeclared && before.hasNonNull("namespace")) {
      verdicts.set("namespace", resolve(before.get("namespace"), namespace));
    }
  }

  /** A restore reads the serializers of every saved state, even if the job does not use it. */
  static void ofUnusedState(JsonNode saved, ObjectNode unreadable) {
    try {
      for (Iterator<JsonNode> all = saved.get("snapshots").elements(); all.hasNext(); ) {
        JsonNode snapshot = all.next();
        if (!snapshot.isNull()) {
          read(snapshot);
        }
      }
    } catch (Exception | LinkageError e) {
      unreadable.put(saved.get("name").asText(), ExceptionUtils.stringifyException(e));
    }
  }

  /** Takes the bytes of the saved snapshot, in hexadecimal. */
  static ObjectNode resolve(JsonNode saved, TypeSerializer<?> now) {
    try {
      return resolve(read(saved), now);
    } catch (Exception | LinkageError e) {
      return verdict("incompatible").put("error", ExceptionUtils.stringifyException(e));
    }
  }

  @SuppressWarnings("unchecked")
  private static <T> ObjectNode resolve(TypeSerializerSnapshot<T> saved, TypeSerializer<?> now) {
    StateSerializerProvider<T> provider =
        StateSerializerProvider.fromPreviousSerializerSnapshot(saved);
    TypeSerializerSchemaCompatibility<T> result =
        provider.registerNewSerializerForRestoredState((TypeSerializer<T>) now);
    if (result.isCompatibleAfterMigration()) {
      // A migration reads each value with this serializer, so Flink has to be able to build it.
      provider.previousSchemaSerializer();
      return verdict("after-migration");
    }
    if (!result.isIncompatible()) {
      return verdict("as-is");
    }
    ObjectNode verdict = verdict("incompatible");
    Object columns = Types.field(now, "types");
    if (now.getClass().getSimpleName().equals("RowDataSerializer")
        && saved.getClass().getSimpleName().equals("RowDataSerializerSnapshot")) {
      Object before = Types.field(saved.restoreSerializer(), "types");
      addColumns((Object[]) before, verdict, "old_columns");
      addColumns((Object[]) columns, verdict, "new_columns");
    }
    return verdict;
  }

  private static void addColumns(Object[] types, ObjectNode out, String name) {
    for (Object type : types) {
      out.withArray(name).add(type.toString());
    }
  }

  private static ObjectNode verdict(String result) {
    return Probe.JSON.createObjectNode().put("result", result);
  }

  private static TypeSerializerSnapshot<?> read(JsonNode hex) throws IOException {
    return TypeSerializerSnapshot.readVersionedSnapshot(
        new DataInputDeserializer(StringUtils.hexStringToByte(hex.asText())),
        Thread.currentThread().getContextClassLoader());
  }
}

package flinkup;

import java.lang.reflect.Field;
import java.util.Locale;
import org.apache.flink.api.common.typeutils.TypeSerializer;
import org.apache.flink.api.java.functions.KeySelector;
import org.apache.flink.api.java.typeutils.runtime.PojoSerializer;
import org.apache.flink.api.java.typeutils.runtime.TupleSerializerBase;
import org.apache.flink.core.memory.DataOutputSerializer;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.node.ArrayNode;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.node.ObjectNode;
import org.apache.flink.streaming.api.graph.StreamNode;
import org.apache.flink.util.StringUtils;

/**
 * Gives an operator's key selector a few made-up records, in which every field has another value.
 * If two builds get different keys from the same record, they key by different things.
 */
final class KeySamples {
  private static final int RECORDS = 4;
  private static final int DEEPEST = 4;

  private KeySamples() {}

  /** Writes nothing if the selector cannot handle made-up records, or is not deterministic. */
  @SuppressWarnings("unchecked")
  static void describe(StreamNode node, ObjectNode out) {
    KeySelector<?, ?>[] selectors = node.getStatePartitioners();
    TypeSerializer<?>[] inputs = node.getTypeSerializersIn();
    TypeSerializer<Object> keys = (TypeSerializer<Object>) node.getStateKeySerializer();
    // The key of a SQL operator is in the operator's description.
    if (keys == null || keys.getClass().getName().contains(".table.")) {
      return;
    }
    ArrayNode samples = Probe.JSON.createArrayNode();
    try {
      for (int input = 0; input < selectors.length; input++) {
        KeySelector<Object, ?> selector = (KeySelector<Object, ?>) selectors[input];
        for (int round = 0; selector != null && round < RECORDS; round++) {
          Object key = selector.getKey(sample(inputs[input], "", round, 0));
          if (!key.equals(selector.getKey(sample(inputs[input], "", round, 0)))) {
            return;
          }
          DataOutputSerializer bytes = new DataOutputSerializer(32);
          keys.serialize(key, bytes);
          boolean isPlain = key instanceof CharSequence || key instanceof Number;
          samples
              .addObject()
              .put("record_type", Types.snapshot(inputs[input]))
              .put("key", StringUtils.byteToHexString(bytes.getCopyOfBuffer()))
              .put("text", isPlain ? key.toString() : null);
        }
      }
      out.set("key_samples", samples);
    } catch (Exception | Error e) {
      out.putArray("key_samples");
    }
  }

  /** A text field gets its own name as its value, so that a message can show which one is used. */
  private static Object sample(TypeSerializer<?> type, String path, int round, int depth)
      throws IllegalAccessException {
    String prefix = path.isEmpty() ? "" : path + ".";
    if (type instanceof TupleSerializerBase && depth < DEEPEST) {
      TypeSerializer<?>[] parts = ((TupleSerializerBase<?>) type).getFieldSerializers();
      Object[] values = new Object[parts.length];
      for (int at = 0; at < parts.length; at++) {
        values[at] = sample(parts[at], prefix + "f" + at, round, depth + 1);
      }
      return ((TupleSerializerBase<?>) type).createInstance(values);
    }
    Object value = type.createInstance();
    if (type instanceof PojoSerializer && depth < DEEPEST) {
      Field[] fields = (Field[]) Types.field(type, "fields");
      TypeSerializer<?>[] parts = (TypeSerializer<?>[]) Types.field(type, "fieldSerializers");
      for (int at = 0; at < fields.length; at++) {
        String name = prefix + fields[at].getName();
        fields[at].set(value, sample(parts[at], name, round, depth + 1));
      }
      return value;
    }
    int number = 1000 + Math.floorMod(path.hashCode() * 7919 + round * 1237, 9000);
    if (value instanceof String) {
      // A key selector that changes the case of letters may leave every real key as it is.
      return path.isEmpty() ? "11,22,33,44,55,66" : path.toLowerCase(Locale.ROOT);
    }
    if (value instanceof Long) {
      return (long) number;
    }
    return value instanceof Integer ? (Object) number : value;
  }
}

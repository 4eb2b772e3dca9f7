package flinkup;

import com.esotericsoftware.kryo.Kryo;
import java.io.ObjectStreamClass;
import java.lang.reflect.Field;
import java.lang.reflect.GenericArrayType;
import java.lang.reflect.Modifier;
import java.lang.reflect.ParameterizedType;
import java.lang.reflect.Type;
import java.lang.reflect.WildcardType;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.apache.flink.api.common.ExecutionConfig;
import org.apache.flink.api.common.state.State;
import org.apache.flink.api.common.state.StateDescriptor;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeutils.TypeSerializer;
import org.apache.flink.api.common.typeutils.TypeSerializerSnapshot;
import org.apache.flink.api.java.typeutils.GenericTypeInfo;
import org.apache.flink.api.java.typeutils.runtime.kryo.KryoSerializer;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.node.ArrayNode;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.node.ObjectNode;
import org.apache.flink.streaming.api.graph.StreamGraph;
import org.apache.flink.streaming.api.graph.StreamNode;

/**
 * Describes how Kryo writes the job's own classes, and which classes each of them contains.
 *
 * <p>A snapshot names only the outermost class, and Flink takes any change to its fields for
 * compatible. Kryo then reads the old bytes into the new fields.
 */
final class KryoLayouts {
  private final ExecutionConfig config;
  private final ObjectNode out;
  private Kryo kryo;

  KryoLayouts(ExecutionConfig config, ObjectNode out) {
    this.config = config;
    this.out = out;
  }

  /** Adds the classes that Kryo serializes in the graph's keys and streams. */
  void addStreams(StreamGraph graph) {
    for (StreamNode node : graph.getStreamNodes()) {
      addSerializer(node.getStateKeySerializer());
      addSerializer(node.getTypeSerializerOut());
    }
  }

  private void addSerializer(Object serializer) {
    if (serializer instanceof KryoSerializer) {
      add((Class<?>) Types.field(serializer, "type"));
    } else if (serializer instanceof TypeSerializer[]) {
      Arrays.stream((Object[]) serializer).forEach(this::addSerializer);
    } else if (serializer instanceof TypeSerializer) {
      addSerializer(Types.field(serializer, "fieldSerializers"));
      addSerializer(Types.field(serializer, "elementSerializer"));
    }
  }

  /**
   * Lists the type arguments in a function's state fields, such as {@code ArrayList} and {@code
   * Item} for a {@code ValueState<ArrayList<Item>>}. A snapshot does not name the elements.
   */
  void describeElements(Class<?> function, ObjectNode elements) {
    for (Field field : Types.fields(function)) {
      if (State.class.isAssignableFrom(field.getType())
          || StateDescriptor.class.isAssignableFrom(field.getType())) {
        try {
          describeElements(field.getGenericType(), elements);
        } catch (TypeNotPresentException | LinkageError e) {
          // The jar lacks that class, so the job cannot be using this field.
        }
      }
    }
  }

  private void describeElements(Type type, ObjectNode elements) {
    if (type instanceof ParameterizedType) {
      String container = ((ParameterizedType) type).getRawType().getTypeName();
      for (Type argument : ((ParameterizedType) type).getActualTypeArguments()) {
        addAll(argument, elements.withArray(container));
        describeElements(argument, elements);
      }
    }
  }

  /** Adds a class of the job and the classes in its fields. Flink's and the JDK's never change. */
  void add(Class<?> type) {
    if (!isOwn(type) || out.has(type.getName())) {
      return;
    }
    ObjectNode layout = out.putObject(type.getName());
    ArrayNode parts = layout.putArray("parts");
    try {
      String serializer = kryo().getSerializer(type).getClass().getName();
      layout.put("serializer", serializer);
      if (type.isEnum()) {
        Arrays.stream(type.getEnumConstants()).forEach(it -> parts.add(((Enum<?>) it).name()));
        layout.put("form", "ordinal");
      } else if (serializer.endsWith(".JavaSerializer")) {
        parts.add("serialVersionUID " + ObjectStreamClass.lookup(type).getSerialVersionUID());
        layout.put("form", "java");
      } else if (serializer.endsWith(".FieldSerializer")) {
        describeFields(type, layout.put("form", "fields"));
      } else {
        layout.put("form", "registered");
      }
    } catch (RuntimeException | LinkageError e) {
      layout.put("form", "unknown");
    }
  }

  private void describeFields(Class<?> type, ObjectNode layout) {
    ObjectNode contains = layout.putObject("contains");
    for (Field field : Types.dataFields(type)) {
      layout.withArray("parts").add(field.getType().getTypeName() + " " + field.getName());
      addAll(field.getGenericType(), contains.putArray(field.getName()));
    }
  }

  private void addAll(Type type, ArrayNode names) {
    List<Type> nested = new ArrayList<>();
    if (type instanceof ParameterizedType) {
      nested.add(((ParameterizedType) type).getRawType());
      nested.addAll(Arrays.asList(((ParameterizedType) type).getActualTypeArguments()));
    } else if (type instanceof GenericArrayType) {
      nested.add(((GenericArrayType) type).getGenericComponentType());
    } else if (type instanceof WildcardType) {
      nested.addAll(Arrays.asList(((WildcardType) type).getUpperBounds()));
    } else if (type instanceof Class && ((Class<?>) type).isArray()) {
      nested.add(((Class<?>) type).getComponentType());
    } else if (type instanceof Class && isOwn((Class<?>) type)) {
      names.add(type.getTypeName());
      add((Class<?>) type);
    }
    nested.forEach(inner -> addAll(inner, names));
  }

  private static boolean isOwn(Class<?> type) {
    return type != null
        && type.getClassLoader() != null
        && !type.isArray()
        && !type.getName().matches("(java|scala|org\\.apache\\.flink)\\..*")
        && !TypeSerializerSnapshot.class.isAssignableFrom(type)
        && (type.isEnum() || !Modifier.isAbstract(type.getModifiers()));
  }

  /** This is the Kryo that the job would use, with the serializers that the job has registered. */
  private Kryo kryo() {
    if (kryo == null) {
      ValueStateDescriptor<Object> state =
          new ValueStateDescriptor<>("any", new GenericTypeInfo<>(Object.class));
      state.initializeSerializerUnlessSet(config);
      kryo = ((KryoSerializer<?>) state.getSerializer()).getKryo();
    }
    return kryo;
  }
}

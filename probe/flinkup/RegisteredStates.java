package flinkup;

import java.lang.reflect.Field;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import org.apache.flink.api.common.ExecutionConfig;
import org.apache.flink.api.common.state.StateDescriptor;
import org.apache.flink.runtime.state.KeyedStateBackend;
import org.apache.flink.runtime.state.RegisteredStateMetaInfoBase;
import org.apache.flink.runtime.state.VoidNamespaceSerializer;
import org.apache.flink.runtime.state.metainfo.StateMetaInfoSnapshot;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.node.ArrayNode;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.node.ObjectNode;
import org.apache.flink.streaming.api.operators.StreamOperatorStateContext;

/** Lists the states that an opened operator has registered with its state backends. */
final class RegisteredStates {
  /** Keyed state, operator state and broadcast state can each have a state of the same name. */
  private final Map<String, StateMetaInfoSnapshot> states = new LinkedHashMap<>();

  /** The states of which the operator has only a descriptor, to register at the first record. */
  private final Set<String> declared = new HashSet<>();

  void collect(StreamOperatorStateContext context, Object operator, ExecutionConfig config)
      throws IllegalAccessException {
    KeyedStateBackend<?> keyed = context.keyedStateBackend();
    if (keyed == null) {
      // In Flink 2, an operator with asynchronous state has an adaptor around the heap backend.
      Object adaptor = Types.field(context, "asyncKeyedStateBackend");
      keyed = (KeyedStateBackend<?>) Types.field(adaptor, "keyedStateBackend");
    }
    List<StateMetaInfoSnapshot> found = keyedStates(keyed);
    Object others = context.operatorStateBackend();
    found.addAll(statesIn(Types.field(others, "registeredOperatorStates"), "stateMetaInfo"));
    found.addAll(statesIn(Types.field(others, "registeredBroadcastStates"), "stateMetaInfo"));
    Set<String> names = new HashSet<>();
    for (StateMetaInfoSnapshot state : found) {
      names.add(state.getName());
      if (declared.remove(key(state)) || !states.containsKey(key(state))) {
        states.put(key(state), state);
      }
    }
    if (keyed != null) {
      registerDescriptors(operator, names, keyed, config);
      for (StateMetaInfoSnapshot state : keyedStates(keyed)) {
        if (states.putIfAbsent(key(state), state) == null) {
          declared.add(key(state));
        }
      }
    }
  }

  private static void registerDescriptors(
      Object operator, Set<String> registered, KeyedStateBackend<?> keyed, ExecutionConfig config)
      throws IllegalAccessException {
    Map<String, StateDescriptor<?, ?>> descriptors = new LinkedHashMap<>();
    Object code = Operators.code(operator);
    Object trigger = Types.field(operator, "trigger");
    Object[] owners = {
      code, Types.field(code, "wrappedFunction"), trigger, Types.field(trigger, "nestedTrigger")
    };
    for (Object owner : owners) {
      for (Field field : Types.fields(owner == null ? null : owner.getClass())) {
        if (StateDescriptor.class.isAssignableFrom(field.getType())) {
          field.setAccessible(true);
          StateDescriptor<?, ?> state = (StateDescriptor<?, ?>) field.get(owner);
          if (state != null && !registered.contains(state.getName())) {
            // If two descriptors have the same name, nothing shows which of them is used.
            boolean isSecond = descriptors.getOrDefault(state.getName(), state) != state;
            descriptors.put(state.getName(), isSecond ? null : state);
          }
        }
      }
    }
    for (StateDescriptor<?, ?> state : descriptors.values()) {
      try {
        if (state != null) {
          state.initializeSerializerUnlessSet(config);
          keyed.getOrCreateKeyedState(VoidNamespaceSerializer.INSTANCE, state);
        }
      } catch (Exception e) {
        // The job may never use this descriptor, so its state only stays unknown.
      }
    }
  }

  private static List<StateMetaInfoSnapshot> keyedStates(KeyedStateBackend<?> keyed) {
    List<StateMetaInfoSnapshot> all = new ArrayList<>();
    if (keyed != null) {
      Object timers = Types.field(keyed, "priorityQueuesManager");
      all.addAll(statesIn(Types.field(keyed, "registeredKVStates"), "metaInfo"));
      all.addAll(statesIn(Types.field(timers, "registeredPQStates"), "metaInfo"));
    }
    return all;
  }

  private static List<StateMetaInfoSnapshot> statesIn(Object byName, String field) {
    List<StateMetaInfoSnapshot> all = new ArrayList<>();
    for (Object state : ((Map<?, ?>) byName).values()) {
      all.add(((RegisteredStateMetaInfoBase) Types.field(state, field)).snapshot());
    }
    return all;
  }

  boolean lacksAnyOf(JsonNode saved) {
    for (JsonNode state : saved) {
      if (!states.containsKey(key(state))) {
        return true;
      }
    }
    return false;
  }

  /** Describes each state, with Flink's verdict on the saved state of the same name. */
  void describe(JsonNode saved, ObjectNode out) {
    Map<String, JsonNode> savedByKey = new LinkedHashMap<>();
    saved.path("states").forEach(state -> savedByKey.put(key(state), state));
    ArrayNode all = out.putArray("states");
    states.forEach(
        (key, state) -> {
          ObjectNode facts =
              all.addObject()
                  .put("name", state.getName())
                  .put("kind", kind(state))
                  .put("is_only_declared", declared.contains(key));
          facts
              .putObject("snapshots")
              .put("value", Types.snapshot(state.getTypeSerializer("VALUE_SERIALIZER")))
              .put("map_key", Types.snapshot(state.getTypeSerializer("KEY_SERIALIZER")))
              .put("namespace", Types.snapshot(state.getTypeSerializer("NAMESPACE_SERIALIZER")));
          JsonNode before = savedByKey.remove(key);
          if (before != null) {
            Compatibility.ofState(before, state, declared.contains(key), facts);
          }
        });
    ObjectNode unreadable = out.putObject("unreadable");
    savedByKey.values().forEach(state -> Compatibility.ofUnusedState(state, unreadable));
  }

  private static String kind(StateMetaInfoSnapshot state) {
    String kind = state.getOption("KEYED_STATE_TYPE");
    kind = kind != null ? kind : state.getOption("OPERATOR_STATE_DISTRIBUTION_MODE");
    return kind == null ? "timers" : kind.toLowerCase(Locale.ROOT).replace("_distribute", "");
  }

  private static String key(StateMetaInfoSnapshot state) {
    return key(kind(state), state.getName());
  }

  private static String key(JsonNode saved) {
    return key(saved.get("kind").asText(), saved.get("name").asText());
  }

  private static String key(String kind, String name) {
    boolean isList = kind.equals("split") || kind.equals("union");
    return (isList ? "operator" : kind.equals("broadcast") ? kind : "keyed") + "/" + name;
  }
}

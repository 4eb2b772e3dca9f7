package changes;

import static changes.Job.pick;

import changes.Stateful.Setup;
import java.io.File;
import java.io.FileNotFoundException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.apache.flink.api.common.functions.MapFunction;
import org.apache.flink.api.common.state.ListState;
import org.apache.flink.api.common.state.ListStateDescriptor;
import org.apache.flink.api.common.state.MapState;
import org.apache.flink.api.common.state.MapStateDescriptor;
import org.apache.flink.api.common.state.OperatorStateStore;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple;
import org.apache.flink.streaming.api.datastream.DataStream;

/** The changes to the state of one keyed function. */
final class States {
  private States() {}

  static Stateful build(String change, DataStream<?> orders, String out)
      throws ClassNotFoundException {
    String[] parts = change.split("/");
    switch (parts[0]) {
      case "pojo":
        return new Stateful(holder(TypeInformation.of(shape(parts[1]))));
      case "kryo":
        return new Stateful(holder(Types.GENERIC(shape(parts[1]))));
      case "registered-kryo":
        Version.registerKryo(orders, shape(parts[1]), Serializers.TotalOnly.class);
        return new Stateful(holder(Types.GENERIC(shape(parts[1]))));
      case "late-pojo":
        return new Stateful(late(holder(TypeInformation.of(shape(parts[1])))));
      case "late":
        return new Stateful(late(setup(parts[1], out)));
      default:
        return new Stateful(setup(parts[1], out));
    }
  }

  private static Setup setup(String change, String out) {
    Setup total = sum("total", 0);
    switch (change) {
      case "unchanged":
        return total;
      case "renamed":
        return sum(pick("total", "amount"), 0);
      case "added":
        return pick(total, besides(total, sum("extra", 0), true));
      case "removed-and-never-written":
        return pick(besides(total, sum("extra", 0), false), total);
      case "value-to-list":
        return pick(total, list(Types.LONG));
      case "value-to-map":
        return pick(total, map(Types.LONG, order -> order.region));
      case "list-retyped":
        return list(pick(Types.LONG, Types.STRING));
      case "map-key-retyped":
        return pick(map(Types.LONG, order -> order.region), map(Types.STRING, it -> it.buyer));
      case "map-key-gains-field":
        return map(Types.POJO(Shapes.Gains.class), order -> new Shapes.Gains());
      case "tuple-widened":
        return tuple(Types.LONG, pick(Types.INT, Types.LONG));
      case "tuple-extended":
        return pick(tuple(Types.LONG), tuple(Types.LONG, Types.LONG));
      case "ttl-on":
        return sum("total", pick(0, 1));
      case "ttl-off":
        return sum("total", pick(1, 0));
      case "ttl-longer":
        return sum("total", pick(1, 2));
      case "serializer-unchanged":
      case "serializer-incompatible":
        int version = change.endsWith("unchanged") ? 1 : pick(1, 2);
        return sum(new ValueStateDescriptor<>("total", new Serializers.Versioned(version)));
      case "keyed-to-operator":
        return pick(total, buffer("total", false));
      case "operator-renamed":
        return buffer(pick("seen", "buffer"), false);
      case "operator-split-to-union":
        return buffer("seen", Shapes.isNew());
      case "operator-migrated-on-restore":
        return pick(buffer("seen", false), migrated());
      case "given-list-type":
        Map<String, TypeInformation<?>> fields =
            Map.of("items", Types.LIST(Types.POJO(Shapes.Gains.class)));
        return holder(Types.POJO(Shapes.Basket.class, fields));
      case "open-throws":
      case "open-exits":
      case "open-hangs":
      case "needs-a-file":
        return context -> {
          misbehave(change, out);
          return total.register(context);
        };
      default:
        throw new IllegalArgumentException(change);
    }
  }

  private static void misbehave(String change, String out) throws Exception {
    if (change.equals("needs-a-file") && new File(out + ".missing").exists()) {
      throw new FileNotFoundException("the price list is missing");
    } else if (change.equals("open-throws") && Shapes.isNew()) {
      throw new IllegalStateException("the price list has no currency");
    } else if (change.equals("open-exits")) {
      System.exit(3);
    } else if (change.equals("open-hangs")) {
      Thread.sleep(Long.MAX_VALUE);
    }
  }

  private static Class<? extends Shapes.Totals> shape(String name) throws ClassNotFoundException {
    return Class.forName("changes.Shapes$" + name).asSubclass(Shapes.Totals.class);
  }

  /** Registers the state only at the first record. */
  private static Setup late(Setup setup) {
    return context -> order -> setup.register(context).map(order);
  }

  static Setup sum(String name, int ttlDays) {
    ValueStateDescriptor<Long> descriptor = new ValueStateDescriptor<>(name, Types.LONG);
    if (ttlDays > 0) {
      descriptor.enableTimeToLive(Version.ttl(ttlDays));
    }
    return sum(descriptor);
  }

  private static Setup sum(ValueStateDescriptor<Long> descriptor) {
    return context -> {
      ValueState<Long> state = context.getKeyedStateStore().getState(descriptor);
      return order -> {
        state.update(order.amount + (state.value() == null ? 0 : state.value()));
        return order.id + "," + state.value();
      };
    };
  }

  private static Setup besides(Setup main, Setup other, boolean isWritten) {
    return context -> {
      MapFunction<Job.Order, String> first = main.register(context);
      MapFunction<Job.Order, String> second = other.register(context);
      return order -> (isWritten && second.map(order) == null ? "" : first.map(order));
    };
  }

  private static <T extends Shapes.Totals> Setup holder(TypeInformation<T> type) {
    return context -> {
      ValueState<T> state =
          context.getKeyedStateStore().getState(new ValueStateDescriptor<>("total", type));
      return order -> {
        T value = state.value();
        value = value == null ? type.getTypeClass().getConstructor().newInstance() : value;
        String line = order.id + "," + value.add(order.amount);
        state.update(value);
        return line;
      };
    };
  }

  private static Setup tuple(TypeInformation<?>... fields) {
    return context -> {
      ValueStateDescriptor<Tuple> descriptor =
          new ValueStateDescriptor<>("total", Types.TUPLE(fields));
      ValueState<Tuple> state = context.getKeyedStateStore().getState(descriptor);
      return order -> {
        Tuple value = Tuple.newInstance(fields.length);
        long before = state.value() == null ? 0 : state.value().<Long>getField(0);
        for (int at = 0; at < fields.length; at++) {
          value.setField(fields[at].equals(Types.INT) ? (Object) 1 : (Object) (before + 1), at);
        }
        state.update(value);
        return order.id + "," + before;
      };
    };
  }

  private static <T> Setup list(TypeInformation<T> type) {
    return context -> {
      ListState<T> state =
          context.getKeyedStateStore().getListState(new ListStateDescriptor<>("total", type));
      boolean isText = type.equals(Types.STRING);
      return order ->
          append(state, type.getTypeClass().cast(isText ? order.buyer : (Object) order.id));
    };
  }

  private static <K> Setup map(TypeInformation<K> type, MapFunction<Job.Order, K> key) {
    return context -> {
      MapStateDescriptor<K, Long> descriptor = new MapStateDescriptor<>("total", type, Types.LONG);
      MapState<K, Long> state = context.getKeyedStateStore().getMapState(descriptor);
      return order -> {
        long before = 0;
        for (long value : state.values()) {
          before = Math.max(before, value);
        }
        state.put(key.map(order), before + 1);
        return order.id + "," + before;
      };
    };
  }

  private static Setup buffer(String name, boolean isUnion) {
    return context -> {
      OperatorStateStore store = context.getOperatorStateStore();
      ListStateDescriptor<Long> descriptor = new ListStateDescriptor<>(name, Types.LONG);
      ListState<Long> state =
          isUnion ? store.getUnionListState(descriptor) : store.getListState(descriptor);
      return order -> append(state, order.id);
    };
  }

  private static Setup migrated() {
    return context -> {
      OperatorStateStore store = context.getOperatorStateStore();
      ListState<Long> state = store.getListState(new ListStateDescriptor<>("buffer", Types.LONG));
      if (context.isRestored()) {
        for (long id : store.getListState(new ListStateDescriptor<>("seen", Types.LONG)).get()) {
          state.add(id);
        }
      }
      return order -> append(state, order.id);
    };
  }

  private static <T> String append(ListState<T> state, T value) throws Exception {
    state.add(value);
    List<T> all = new ArrayList<>();
    state.get().forEach(all::add);
    return value + "," + all.size();
  }
}

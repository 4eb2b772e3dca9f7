package flinkup;

import java.lang.reflect.Field;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.util.Collection;
import java.util.List;
import java.util.Locale;
import java.util.TreeSet;
import java.util.stream.Collectors;
import org.apache.flink.api.connector.source.Source;
import org.apache.flink.core.io.SimpleVersionedSerializer;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.node.ObjectNode;
import org.apache.flink.streaming.api.windowing.assigners.WindowAssigner;

/**
 * Describes the settings of an operator that decide what its state means. Flink restores the state
 * whatever these settings are.
 */
final class Meaning {
  private Meaning() {}

  static void describe(Object operator, Object code, ObjectNode out) {
    Object assigner = Types.field(operator, "windowAssigner");
    if (assigner instanceof WindowAssigner) {
      out.put("window", window((WindowAssigner<?, ?>) assigner, operator));
    }
    Object contents = Types.field(operator, "windowStateDescriptor");
    Object reducer = contents == null ? code : Types.field(contents, "reduceFunction");
    out.put("aggregation", aggregation(reducer));
    if (Types.is(operator.getClass(), "IntervalJoinOperator")) {
      String bounds = "%s ms to %s ms";
      Object lower = Types.field(operator, "lowerBound");
      out.put("interval", String.format(bounds, lower, Types.field(operator, "upperBound")));
    }
    Object stages = Types.field(Types.field(operator, "nfaFactory"), "states");
    if (stages instanceof Collection) {
      TreeSet<String> names = new TreeSet<>();
      ((Collection<?>) stages).forEach(stage -> names.add("" + Types.field(stage, "name")));
      names.forEach(out.putArray("pattern")::add);
    }
    out.put("has_splits", code instanceof Source);
    String type = operator.getClass().getSimpleName();
    if (code instanceof Source) {
      format(code, "getSplitSerializer", out);
    } else if (type.equals("SinkWriterOperatorFactory")) {
      format(code, "getWriterStateSerializer", out);
    }
  }

  /** Two assigners that make the same windows get the same text. */
  private static String window(WindowAssigner<?, ?> assigner, Object operator) {
    Class<?> type = assigner.getClass();
    String time = assigner.isEventTime() ? "event-time" : "processing-time";
    if (Types.is(type, "GlobalWindows")) {
      Object trigger = Types.field(operator, "trigger");
      Object nested = Types.field(trigger, "nestedTrigger");
      Object every = Types.field(nested == null ? trigger : nested, "maxCount");
      Object size = Types.field(Types.field(operator, "evictor"), "maxCount");
      return every == null
          ? "a global window"
          : "count windows of " + (size == null ? every : size + ", every " + every) + " records";
    }
    if (isFlinks(type, ".*SessionWindows")) {
      Object gap = Types.field(assigner, "sessionTimeout");
      return time + " sessions" + (gap == null ? "" : " with a gap of " + duration(gap));
    }
    if (isFlinks(type, "(Tumbling|Sliding).*TimeWindows")) {
      Object size = Types.field(assigner, "size");
      Object slide = Types.field(assigner, "slide");
      Object offset = Types.field(assigner, slide == null ? "globalOffset" : "offset");
      return (time + " windows of " + duration(size))
          + (slide == null || slide.equals(size) ? "" : ", every " + duration(slide))
          + (offset.equals(0L) ? "" : ", offset by " + offset + " ms");
    }
    List<String> numbers =
        Types.fields(type).stream()
            .filter(field -> field.getType() == long.class || field.getType() == int.class)
            .filter(field -> !Modifier.isStatic(field.getModifiers()))
            .map(field -> "" + Types.field(assigner, field.getName()))
            .sorted()
            .collect(Collectors.toList());
    return "custom " + time + " windows with the settings " + numbers;
  }

  /** A job's own class can have the same simple name as one of Flink's, but other fields. */
  private static boolean isFlinks(Class<?> type, String pattern) {
    return type != null
        && (type.getName().matches("org\\.apache\\.flink\\..*\\." + pattern)
            || isFlinks(type.getSuperclass(), pattern));
  }

  /** Flink's own formatting counts in nanoseconds, and overflows on a window that never ends. */
  private static String duration(Object value) {
    long ms = (Long) value;
    if (ms % 60_000 == 0) {
      return ms % 3_600_000 == 0 ? ms / 3_600_000 + " h" : ms / 60_000 + " min";
    }
    return ms % 1000 == 0 ? ms / 1000 + " s" : ms + " ms";
  }

  /** Returns null unless the function is one of Flink's own, such as {@code sum} or {@code max}. */
  private static String aggregation(Object function) {
    if (function == null || !isFlinks(function.getClass(), "(Sum|Comparable)Aggregator")) {
      return null;
    }
    Object comparator = Types.field(function, "comparator");
    String name = comparator == null ? "Sum" : comparator.getClass().getSimpleName();
    StringBuilder path = new StringBuilder();
    Object accessor = Types.field(function, "fieldAccessor");
    for (; accessor != null; accessor = Types.field(accessor, "innerAccessor")) {
      Object field = Types.field(accessor, "field");
      Object step = field == null ? Types.field(accessor, "pos") : ((Field) field).getName();
      path.append(step == null ? "" : (path.length() == 0 ? "" : ".") + step);
    }
    name = name.substring(0, 1).toLowerCase(Locale.ROOT) + name.substring(1);
    return name.replace("Comparator", "") + "(" + path + ")";
  }

  /** A connector saves its state as bytes, which only its own serializer can read. */
  private static void format(Object connector, String getter, ObjectNode out) {
    try {
      Method method = connector.getClass().getMethod(getter);
      method.setAccessible(true);
      SimpleVersionedSerializer<?> format = (SimpleVersionedSerializer<?>) method.invoke(connector);
      int version = format.getVersion();
      out.putObject("format").put("class", format.getClass().getName()).put("version", version);
    } catch (ReflectiveOperationException | RuntimeException | LinkageError e) {
      out.putNull("format");
    }
  }
}

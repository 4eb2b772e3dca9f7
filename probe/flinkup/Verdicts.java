package flinkup;

import java.io.IOException;
import java.util.HashSet;
import java.util.Set;
import java.util.TreeSet;
import org.apache.flink.api.common.functions.RichMapFunction;
import org.apache.flink.api.java.tuple.Tuple5;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;

/** Counts each key under its category. */
final class Verdicts extends RichMapFunction<Tuple5<String, Long, Long, String, String>, Boolean> {
  private static final long serialVersionUID = 1L;
  private static final int MOST_PATHS = 1000;

  private final String task;
  private transient Rules rules;
  private transient Set<String> counted;

  Verdicts(String task) {
    this.task = task;
  }

  @Override
  public Boolean map(Tuple5<String, Long, Long, String, String> key) throws IOException {
    if (rules == null) {
      rules = new Rules(task);
      counted = new HashSet<>();
    }
    count("left compared", key.f1);
    count("right compared", key.f2);
    count(category(key), 1);
    return true;
  }

  private String category(Tuple5<String, Long, Long, String, String> key) throws IOException {
    if (key.f1 > 1 || key.f2 > 1) {
      return "duplicate";
    }
    if (key.f1 == 0 || key.f2 == 0) {
      return key.f1 == 0 ? "right_only" : "left_only";
    }
    Set<String> paths = new HashSet<>();
    if (!key.f3.equals(key.f4)) {
      members("", Rules.JSON.readTree(key.f3), Rules.JSON.readTree(key.f4), paths);
    }
    for (String path : paths) {
      if (counted.contains(path) || counted.size() < MOST_PATHS && counted.add(path)) {
        count("differs " + path, 1);
      }
    }
    boolean isExplained = paths.stream().allMatch(path -> rules.isListed("explain", path));
    return paths.isEmpty() ? "matched" : isExplained ? "explained" : "field_diff";
  }

  private void members(String prefix, JsonNode left, JsonNode right, Set<String> paths) {
    Set<String> names = new TreeSet<>();
    left.fieldNames().forEachRemaining(names::add);
    right.fieldNames().forEachRemaining(names::add);
    names.forEach(name -> compare(prefix + name, left.path(name), right.path(name), paths));
  }

  private void compare(String path, JsonNode left, JsonNode right, Set<String> paths) {
    if (left.equals(right) || rules.isListed("ignore", path)) {
      return;
    }
    if (left.isObject() && right.isObject()) {
      members(path + ".", left, right, paths);
    } else if (left.isArray() && right.isArray() && left.size() == right.size()) {
      for (int index = 0; index < left.size(); index++) {
        compare(path, left.get(index), right.get(index), paths);
      }
    } else if (!rules.isNear(path, left, right)) {
      paths.add(path);
    }
  }

  private void count(String name, long amount) {
    getRuntimeContext().getLongCounter(name).add(amount);
  }
}

package flinkup;

import java.io.IOException;
import java.util.HashSet;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import java.util.zip.GZIPInputStream;
import org.apache.flink.api.common.functions.RichFlatMapFunction;
import org.apache.flink.api.java.tuple.Tuple5;
import org.apache.flink.core.fs.FSDataInputStream;
import org.apache.flink.core.fs.Path;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.node.ArrayNode;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.node.ObjectNode;
import org.apache.flink.util.Collector;

/** Reads a split, and emits each record as its key, a count for each side, and its fields. */
final class Splits extends RichFlatMapFunction<Long, Tuple5<String, Long, Long, String, String>> {
  private static final long serialVersionUID = 1L;
  private static final int MOST_PATHS = 1000;

  private final String task;
  private transient Rules rules;
  private transient Set<String> paths;
  private transient int complaints;

  Splits(String task) {
    this.task = task;
  }

  @Override
  public void flatMap(Long index, Collector<Tuple5<String, Long, Long, String, String>> out)
      throws IOException {
    if (rules == null) {
      rules = new Rules(task);
      paths = new HashSet<>();
    }
    // There is one index too many, since a sequence cannot be empty.
    JsonNode split = rules.task.get("splits").get(index.intValue());
    if (split != null) {
      Path path = new Path(split.get("path").asText());
      try (FSDataInputStream file = path.getFileSystem().open(path)) {
        read(split, file, out);
      } catch (IOException e) {
        throw new IOException("cannot read " + path + ": " + e);
      }
    }
  }

  private void read(
      JsonNode split,
      FSDataInputStream file,
      Collector<Tuple5<String, Long, Long, String, String>> out)
      throws IOException {
    long start = split.get("start").asLong();
    Lines lines = new Lines(split.get("gzip").asBoolean() ? new GZIPInputStream(file) : file);
    if (split.has("end") && start > 0) {
      // A line belongs to the split in which it begins.
      lines.position = start - 1;
      file.seek(start - 1);
      lines.next(0);
    }
    while (lines.position < start && lines.take() >= 0) {
      // This skips the header.
    }
    boolean isLeft = split.get("side").asInt() == 0;
    String side = isLeft ? "left" : "right";
    for (long at = lines.position; at < split.path("end").asLong(Long.MAX_VALUE); ) {
      List<String> cells = lines.next(split.path("delimiter").asInt());
      if (cells == null) {
        return;
      }
      if (at == 0 && cells.get(0).startsWith("\uFEFF")) { // A byte order mark.
        cells.set(0, cells.get(0).substring(1));
      }
      if (lines.fault != null || !String.join("", cells).trim().isEmpty()) {
        count(side + " read");
        try {
          ObjectNode record = record(split, cells, lines.fault);
          String text = record.toString();
          out.collect(
              isLeft
                  ? Tuple5.of(key(record), 1L, 0L, text, "")
                  : Tuple5.of(key(record), 0L, 1L, "", text));
        } catch (IOException | NumberFormatException e) {
          count(side + " unreadable");
          if (complaints++ < 5) {
            String cause = e.getMessage().split("\n")[0];
            count("unreadable " + split.get("path").asText() + ", byte " + at + ": " + cause);
          }
        }
      }
      at = lines.position;
    }
  }

  private ObjectNode record(JsonNode split, List<String> cells, String fault) throws IOException {
    JsonNode columns = split.get("columns");
    if (fault != null || columns != null && columns.size() != cells.size()) {
      throw new IOException(fault != null ? fault : "it has " + cells.size() + " cells");
    }
    JsonNode raw = columns == null ? Rules.JSON.readTree(cells.get(0)) : row(columns, cells);
    ObjectNode record = Rules.JSON.createObjectNode();
    for (Map.Entry<String, JsonNode> member : Rules.members(raw).entrySet()) {
      String name = rules.isUntyped ? member.getKey().toLowerCase(Locale.ROOT) : member.getKey();
      if (record.replace(name, rules.cell(member.getValue())) != null) {
        throw new IOException("the field `" + name + "` is there twice");
      }
      note(name, record.get(name));
    }
    return record;
  }

  private ObjectNode row(JsonNode columns, List<String> cells) {
    ObjectNode row = Rules.JSON.createObjectNode();
    for (int index = 0; index < cells.size(); index++) {
      boolean isNull = cells.get(index).equals(rules.task.get("null").textValue());
      row.put(columns.get(index).asText(), isNull ? null : cells.get(index));
    }
    return row;
  }

  private String key(ObjectNode record) throws IOException {
    ArrayNode key = Rules.JSON.createArrayNode();
    for (JsonNode path : rules.task.get("key")) {
      JsonNode value = rules.at(record, path.asText());
      if (value == null) {
        throw new IOException("it has no `" + path.asText() + "`");
      }
      key.add(value);
    }
    return key.toString();
  }

  /** Records which field paths occur, so that flinkup can refuse an option that names no field. */
  private void note(String path, JsonNode value) {
    if (paths.size() < MOST_PATHS && paths.add(path)) {
      count("has " + path);
    }
    if (value.isArray()) {
      value.forEach(item -> note(path, item));
    }
    value.fieldNames().forEachRemaining(name -> note(path + "." + name, value.get(name)));
  }

  private void count(String name) {
    getRuntimeContext().getLongCounter(name).add(1);
  }
}

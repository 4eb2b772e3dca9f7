package flinkup;

import java.io.IOException;
import java.math.BigDecimal;
import java.util.Iterator;
import java.util.Map;
import java.util.TreeMap;
import java.util.regex.Pattern;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.core.JsonParser;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.DeserializationFeature;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.ObjectMapper;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.node.ArrayNode;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.node.BooleanNode;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.node.DecimalNode;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.node.ObjectNode;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.node.TextNode;

/** Defines how a comparison reads values and field paths. It has to agree with the local engine. */
final class Rules {
  @SuppressWarnings("deprecation")
  static final ObjectMapper JSON =
      new ObjectMapper()
          .enable(DeserializationFeature.USE_BIG_DECIMAL_FOR_FLOATS)
          .enable(DeserializationFeature.FAIL_ON_TRAILING_TOKENS)
          .enable(JsonParser.Feature.STRICT_DUPLICATE_DETECTION)
          .enable(JsonParser.Feature.ALLOW_NON_NUMERIC_NUMBERS);

  private static final Pattern NUMBER =
      Pattern.compile("-?(0|[1-9]\\d*)(\\.\\d+)?([eE][-+]?\\d+)?");
  private static final int DEEPEST = 64;

  final JsonNode task;
  final boolean isUntyped;

  Rules(String task) throws IOException {
    this.task = JSON.readTree(task);
    isUntyped = this.task.get("untyped").asBoolean();
  }

  /**
   * Converts a top-level value. If one of the inputs is CSV, text that spells a number, a boolean
   * or JSON is read as that type.
   */
  JsonNode cell(JsonNode value) throws IOException {
    if (!isUntyped || !value.isTextual()) {
      return canonical(value, 1);
    }
    String text = value.asText().replace("\r\n", "\n");
    try {
      if (NUMBER.matcher(text).matches()) {
        return canonical(new DecimalNode(new BigDecimal(text)), 1);
      }
      if (text.startsWith("{") || text.startsWith("[")) {
        return canonical(JSON.readTree(text), 1);
      }
    } catch (IOException | NumberFormatException e) {
      return new TextNode(text);
    }
    boolean isBoolean = text.equalsIgnoreCase("true") || text.equalsIgnoreCase("false");
    return isBoolean ? BooleanNode.valueOf(Boolean.parseBoolean(text)) : new TextNode(text);
  }

  /** Returns the value with one spelling for each number, and each object's fields sorted. */
  static JsonNode canonical(JsonNode value, int depth) throws IOException {
    if (value.isDouble() && !Double.isFinite(value.asDouble())) {
      return new TextNode(value.asText());
    }
    if (value.isNumber()) {
      return new DecimalNode(value.decimalValue().stripTrailingZeros());
    }
    if (!value.isContainerNode()) {
      return value;
    }
    if (depth > DEEPEST) {
      throw new IOException("it is nested deeper than the limit of " + DEEPEST);
    }
    if (value.isArray()) {
      ArrayNode list = JSON.createArrayNode();
      for (JsonNode item : value) {
        list.add(canonical(item, depth + 1));
      }
      return list;
    }
    ObjectNode object = JSON.createObjectNode();
    for (Map.Entry<String, JsonNode> member : members(value).entrySet()) {
      object.set(member.getKey(), canonical(member.getValue(), depth + 1));
    }
    return object;
  }

  static TreeMap<String, JsonNode> members(JsonNode object) {
    TreeMap<String, JsonNode> members = new TreeMap<>();
    object.fieldNames().forEachRemaining(name -> members.put(name, object.get(name)));
    return members;
  }

  /** Returns whether the path is this field, or a field nested in it. */
  boolean covers(String field, String path) {
    int end = field.length();
    return path.regionMatches(isUntyped, 0, field, 0, end)
        && (path.length() == end || path.charAt(end) == '.');
  }

  boolean isListed(String option, String path) {
    for (JsonNode field : task.get(option)) {
      if (covers(field.asText(), path)) {
        return true;
      }
    }
    return false;
  }

  /** Returns the value at the path, or null if the record has no such field. */
  JsonNode at(JsonNode object, String path) {
    for (Iterator<String> names = object.fieldNames(); names.hasNext(); ) {
      String name = names.next();
      if (covers(name, path)) {
        JsonNode value = object.get(name);
        JsonNode found =
            name.length() == path.length() ? value : at(value, path.substring(name.length() + 1));
        if (found != null) {
          return found;
        }
      }
    }
    return null;
  }

  boolean isNear(String path, JsonNode left, JsonNode right) {
    String tolerance = null;
    for (Map.Entry<String, JsonNode> entry : members(task.get("tolerance")).entrySet()) {
      tolerance = covers(entry.getKey(), path) ? entry.getValue().asText().trim() : tolerance;
    }
    if (tolerance == null || !isOrdinary(left) || !isOrdinary(right)) {
      return false;
    }
    BigDecimal most = new BigDecimal(tolerance.replace("%", "").trim());
    if (tolerance.endsWith("%")) {
      BigDecimal larger = left.decimalValue().abs().max(right.decimalValue().abs());
      most = most.multiply(larger).movePointLeft(2);
    }
    return left.decimalValue().subtract(right.decimalValue()).abs().compareTo(most) <= 0;
  }

  private static boolean isOrdinary(JsonNode value) {
    return value.isNumber() && Math.abs(value.decimalValue().scale()) <= 1000;
  }
}

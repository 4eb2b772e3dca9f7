package flinkup;

import java.io.IOException;
import java.io.ObjectOutputStream;
import java.util.regex.Pattern;
import org.apache.commons.io.output.NullOutputStream;
import org.apache.flink.streaming.api.graph.StreamGraph;
import org.apache.flink.streaming.api.graph.StreamNode;

/**
 * Finds out whether a {@code main()} has put a text into its job. Serializing the operators visits
 * every string that the TaskManagers will get with them.
 */
final class TextSearch extends ObjectOutputStream {
  /**
   * These hold all options, whether or not anything reads them: three classes from Flink 1.19 on,
   * and the operators of PyFlink.
   */
  private static final Pattern HOLDERS_OF_OPTIONS =
      Pattern.compile(
          "org\\.apache\\.flink\\..*\\."
              + "(ExecutionConfig|CheckpointConfig|SerializerConfigImpl|python\\..*Operator)");

  private final String text;
  private boolean isFound;

  private TextSearch(String text) throws IOException {
    super(NullOutputStream.NULL_OUTPUT_STREAM);
    this.text = text;
    enableReplaceObject(true);
  }

  static boolean isIn(StreamGraph graph, String text) throws IOException {
    try (TextSearch search = new TextSearch(text)) {
      search.writeObject(graph.getExecutionConfig().getGlobalJobParameters());
      for (StreamNode node : graph.getStreamNodes()) {
        search.writeObject(node.getOperatorFactory());
      }
      return search.isFound;
    }
  }

  @Override
  protected Object replaceObject(Object object) {
    isFound |= object instanceof String && ((String) object).contains(text);
    return HOLDERS_OF_OPTIONS.matcher(object.getClass().getName()).matches() ? null : object;
  }
}

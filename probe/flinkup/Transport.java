package flinkup;

import java.io.File;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.util.Arrays;
import java.util.function.Predicate;
import org.apache.flink.client.deployment.application.ApplicationConfiguration;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.configuration.GlobalConfiguration;
import org.apache.flink.runtime.clusterframework.BootstrapTools;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.node.ArrayNode;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.node.ObjectNode;

/**
 * Finds the arguments and options that would not reach a YARN application unchanged.
 *
 * <p>Flink's client writes them to a configuration file, which the JobManager reads. This class
 * writes and reads each of them with the same classes of Flink.
 */
final class Transport {
  private Transport() {}

  static void check(JsonNode question, ObjectNode out) throws IOException {
    File file = new File(Files.createTempDirectory("conf").toFile(), fileName());
    ArrayNode args = out.putArray("args");
    for (int index = 0; index < question.get("args").size(); index++) {
      // Each argument is tested between two others. The first and the last argument keep their
      // place at the start or the end of the list.
      String arg = question.get("args").get(index).asText();
      String[] around = {"before", arg, "after"};
      boolean isLast = index == question.get("args").size() - 1;
      String[] sent = Arrays.copyOfRange(around, index == 0 ? 1 : 0, isLast ? 2 : 3);
      Configuration config = new Configuration();
      new ApplicationConfiguration(sent, null).applyToConfiguration(config);
      if (!arrives(arg, config, file, read -> Arrays.equals(sent, argumentsOf(read)))) {
        args.add(index);
      }
    }
    ArrayNode options = out.putArray("config");
    for (String key : (Iterable<String>) question.get("config")::fieldNames) {
      String value = question.get("config").get(key).asText();
      Configuration config = new Configuration();
      config.setString(key, value);
      if (!arrives(value, config, file, read -> value.equals(read.toMap().get(key)))) {
        options.add(key);
      }
    }
  }

  private static String[] argumentsOf(Configuration config) {
    return ApplicationConfiguration.fromConfiguration(config).getProgramArguments();
  }

  private static boolean arrives(
      String text, Configuration config, File file, Predicate<Configuration> isIntact)
      throws IOException {
    // The old format is read in the container's character set, which cannot be known from here.
    boolean isAscii = StandardCharsets.US_ASCII.newEncoder().canEncode(text);
    if (!isAscii && file.getName().equals("flink-conf.yaml")) {
      return false;
    }
    BootstrapTools.writeConfiguration(config, file);
    try {
      return isIntact.test(GlobalConfiguration.loadConfiguration(file.getParent()));
    } catch (RuntimeException e) {
      return false;
    }
  }

  /** From Flink 1.19 on, Flink writes the format of the configuration file that it loaded last. */
  private static String fileName() {
    try {
      return (String) GlobalConfiguration.class.getMethod("getFlinkConfFilename").invoke(null);
    } catch (ReflectiveOperationException e) {
      return "flink-conf.yaml";
    }
  }
}

package flinkup;

import java.io.File;
import java.io.IOException;
import java.util.Collections;
import java.util.Properties;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.zip.ZipEntry;
import java.util.zip.ZipFile;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.node.ObjectNode;

/** Lists the versions of the libraries in a jar, and of the connectors on Flink's class path. */
final class Libraries {
  private static final Pattern FILE_NAME = Pattern.compile("(.+?)-(\\d.*)\\.jar");

  private Libraries() {}

  static void describe(File jar, ObjectNode out) throws IOException {
    for (String path : System.getProperty("java.class.path").split(File.pathSeparator)) {
      if (new File(path).getName().contains("connector")) {
        addByName(path, out);
      }
    }
    try (ZipFile zip = new ZipFile(jar)) {
      for (ZipEntry entry : Collections.list(zip.entries())) {
        String name = entry.getName();
        if (name.startsWith("lib/")) {
          addByName(name, out);
        } else if (name.startsWith("META-INF/maven/") && name.endsWith("/pom.properties")) {
          Properties pom = new Properties();
          pom.load(zip.getInputStream(entry));
          out.put(pom.getProperty("artifactId", name), pom.getProperty("version", "unknown"));
        }
      }
    }
  }

  private static void addByName(String path, ObjectNode out) {
    Matcher name = FILE_NAME.matcher(new File(path).getName());
    if (name.matches()) {
      out.put(name.group(1), name.group(2));
    }
  }
}

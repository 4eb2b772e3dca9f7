package sample;

import java.io.File;
import java.io.IOException;
import java.io.InputStream;
import java.io.Serializable;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.Base64;
import java.util.Properties;
import java.util.stream.Collectors;

/** What this build is, from its jar, and how it was started, from its arguments. */
public final class Settings implements Serializable {
  private static final long serialVersionUID = 1L;

  private final Properties build = new Properties();
  private final String[] args;

  /** Reads the build from the jar that this class is in. */
  public Settings(String[] args) throws IOException {
    this.args = args.clone();
    try (InputStream in = Settings.class.getResourceAsStream("/build.properties")) {
      build.load(in);
    }
  }

  public String build() {
    return build.getProperty("name");
  }

  /** Whether this build has a fault or an optional part. */
  public boolean has(String trait) {
    return Arrays.asList(build.getProperty("traits").split(" ")).contains(trait);
  }

  /** The value after the first such flag. */
  public String arg(String flag, String otherwise) {
    int at = Arrays.asList(args).indexOf(flag);
    return at < 0 ? otherwise : args[at + 1];
  }

  /** A test breaks or slows the running job by creating a file under {@code --switches}. */
  public boolean switchedOn(String name) {
    String folder = arg("--switches", null);
    return folder != null && new File(folder, name).exists();
  }

  /** True for the one caller that finds the switch on. */
  boolean switchOff(String name) {
    return switchedOn(name) && new File(arg("--switches", null), name).delete();
  }

  /** The arguments in a form that survives a line of output byte for byte. */
  String encodedArgs() {
    return Arrays.stream(args)
        .map(arg -> Base64.getEncoder().encodeToString(arg.getBytes(StandardCharsets.UTF_8)))
        .collect(Collectors.joining(","));
  }
}

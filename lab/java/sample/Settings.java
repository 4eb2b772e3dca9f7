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

/** Holds the build's name and traits, which come from its jar, and the program's arguments. */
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

  /** Returns the value after the first occurrence of the flag. */
  public String arg(String flag, String otherwise) {
    int at = Arrays.asList(args).indexOf(flag);
    return at < 0 ? otherwise : args[at + 1];
  }

  /** A test breaks or slows the running job by creating a file under {@code --switches}. */
  public boolean switchedOn(String name) {
    return switches() != null && new File(switches(), name).exists();
  }

  String switches() {
    return arg("--switches", null);
  }

  /** Turns the switch off. Returns true only to the one caller that turned it off. */
  boolean switchOff(String name) {
    return switchedOn(name) && new File(switches(), name).delete();
  }

  /** Encodes the arguments, so that they fit on one line of output and lose no byte. */
  String encodedArgs() {
    return Arrays.stream(args)
        .map(arg -> Base64.getEncoder().encodeToString(arg.getBytes(StandardCharsets.UTF_8)))
        .collect(Collectors.joining(","));
  }
}

package flinkup;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.ObjectMapper;

/** Runs one process of a private cluster. The process ends when flinkup ends, for any reason. */
public final class Node {
  private Node() {}

  /** Takes Flink's main class. Its arguments come on stdin, where no other user can read them. */
  public static void main(String[] args) throws Exception {
    BufferedReader in =
        new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    Object options = new ObjectMapper().readValue(in.readLine(), String[].class);
    Thread watcher =
        new Thread(
            () -> {
              try {
                in.readLine();
              } catch (IOException e) {
                e.printStackTrace();
              }
              Runtime.getRuntime().halt(1);
            });
    watcher.setDaemon(true);
    watcher.start();
    Class.forName(args[0]).getMethod("main", String[].class).invoke(null, options);
  }
}

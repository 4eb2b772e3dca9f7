package flinkup;

import java.io.ByteArrayOutputStream;
import java.io.OutputStream;
import java.io.PrintStream;
import java.io.UnsupportedEncodingException;
import java.nio.charset.StandardCharsets;
import java.util.ArrayDeque;
import java.util.Deque;

/**
 * Keeps the last lines that a program has printed, without the frames of stack traces.
 *
 * <p>A line is kept in full or not at all, because flinkup could not mask half of a secret.
 */
final class Printed extends OutputStream {
  private static final int MOST_LINES = 8;
  private static final int LONGEST_LINE = 16 << 10;

  private final Deque<String> lines = new ArrayDeque<>();
  private final ByteArrayOutputStream line = new ByteArrayOutputStream();
  private volatile boolean isEchoed;

  PrintStream stream() {
    try {
      return new PrintStream(this, true, "UTF-8");
    } catch (UnsupportedEncodingException e) {
      throw new AssertionError(e);
    }
  }

  /** Also passes everything on to the JobManager's own output, as a plain submit does. */
  void echo() {
    isEchoed = true;
  }

  @Override
  public synchronized void write(int next) {
    if (isEchoed) {
      System.out.write(next);
    }
    if (next == '\n') {
      endLine();
    } else if (line.size() <= LONGEST_LINE) {
      line.write(next);
    }
  }

  synchronized void add(String text) {
    for (String next : text.split("\n")) {
      boolean isFrame = next.matches("\\s+(at |\\.\\.\\. ).*\\s*");
      if (!isFrame && !next.trim().isEmpty() && next.length() <= LONGEST_LINE) {
        lines.add(next.trim());
      }
      if (lines.size() > MOST_LINES) {
        lines.remove();
      }
    }
  }

  synchronized String text() {
    endLine();
    return String.join(" | ", lines);
  }

  private void endLine() {
    if (line.size() <= LONGEST_LINE) {
      add(new String(line.toByteArray(), StandardCharsets.UTF_8));
    }
    line.reset();
  }
}

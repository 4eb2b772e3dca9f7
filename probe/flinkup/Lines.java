package flinkup;

import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.ByteBuffer;
import java.nio.charset.CharacterCodingException;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;

/** Splits CSV or JSON Lines into records, in the same way as the local engine of {@code diff}. */
final class Lines {
  private static final int LARGEST = 16 << 20;

  private final InputStream in;
  private final byte[] buffer = new byte[1 << 16];
  private final ByteArrayOutputStream cell = new ByteArrayOutputStream();
  private int next;
  private int end;

  /** How many bytes have been read. */
  long position;

  /** The reason why the last record is unreadable, or null if it is readable. */
  String fault;

  Lines(InputStream in) {
    this.in = in;
  }

  /**
   * Returns the next record's cells, or null at the end of the input. With no delimiter, the whole
   * line is one cell.
   */
  List<String> next(int delimiter) throws IOException {
    List<String> cells = new ArrayList<>();
    long start = position;
    fault = null;
    int c = take();
    if (c < 0) {
      return null;
    }
    while (true) {
      cell.reset();
      int quoted = -1;
      if (c == '"' && delimiter > 0) {
        while ((c = take()) != '"' || (c = take()) == '"') {
          add(c, start);
        }
        quoted = cell.size();
      }
      for (; c >= 0 && c != '\n' && (c != delimiter || delimiter == 0); c = take()) {
        add(c, start);
      }
      boolean isLast = c < 0 || c == '\n';
      byte[] bytes = cell.toByteArray();
      int length = bytes.length;
      length -= isLast && length > Math.max(0, quoted) && bytes[length - 1] == '\r' ? 1 : 0;
      fault = quoted >= 0 && length > quoted ? "text follows a closing quote" : fault;
      cells.add(text(bytes, length));
      if (isLast) {
        return cells;
      }
      c = take();
    }
  }

  int take() throws IOException {
    if (next == end) {
      next = 0;
      end = Math.max(0, in.read(buffer));
    }
    if (next == end) {
      return -1;
    }
    position++;
    return buffer[next++] & 0xff;
  }

  private void add(int c, long start) throws IOException {
    if (c < 0 || position - start > LARGEST) {
      throw new IOException("a record is over the limit of 16 MiB, or a quote is never closed");
    }
    cell.write(c);
  }

  private String text(byte[] bytes, int length) {
    try {
      ByteBuffer text = ByteBuffer.wrap(bytes, 0, length);
      return StandardCharsets.UTF_8.newDecoder().decode(text).toString();
    } catch (CharacterCodingException e) {
      fault = "it is not UTF-8";
      return "?";
    }
  }
}

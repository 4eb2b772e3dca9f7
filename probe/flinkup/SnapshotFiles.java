package flinkup;

import java.io.BufferedInputStream;
import java.io.DataInputStream;
import java.io.EOFException;
import java.io.FileNotFoundException;
import java.io.IOException;
import java.io.ObjectOutputStream;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import org.apache.commons.io.output.NullOutputStream;
import org.apache.flink.core.fs.FileStatus;
import org.apache.flink.core.fs.Path;
import org.apache.flink.runtime.checkpoint.Checkpoints;
import org.apache.flink.runtime.checkpoint.OperatorState;
import org.apache.flink.runtime.state.StreamStateHandle;
import org.apache.flink.runtime.state.filesystem.FileStateHandle;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.node.ArrayNode;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.node.ObjectNode;

/**
 * Checks with the cluster's credentials that no file of a snapshot is missing or too short.
 *
 * <p>Serializing the state handles visits every one of them, however this Flink nests them.
 */
final class SnapshotFiles extends ObjectOutputStream {
  private static final int REQUESTS_AT_ONCE = 16;
  private static final int CHECKPOINT_TRIES = 10;

  private final Map<String, Long> sizes = new TreeMap<>();

  private SnapshotFiles() throws IOException {
    super(NullOutputStream.NULL_OUTPUT_STREAM);
    enableReplaceObject(true);
  }

  /**
   * A running job deletes a checkpoint's files, in any order, once the next checkpoint has
   * completed. So a file counts as damaged only if a second check, of the checkpoint that is the
   * latest by then, finds it damaged too.
   */
  static void check(JsonNode question, ObjectNode out) throws Exception {
    Path metadata = new Path(question.get("snapshot").asText());
    if (!question.get("is_latest").asBoolean()) {
      checkOnce(metadata, out);
      return;
    }
    Set<JsonNode> suspects = new HashSet<>();
    for (int tries = 0; tries < CHECKPOINT_TRIES; tries++) {
      metadata = latestBeside(metadata);
      try {
        if (checkOnce(metadata, out)) {
          return;
        }
        ArrayNode confirmed = out.arrayNode();
        for (JsonNode damage : out.get("damaged")) {
          if (!suspects.add(damage.get("file"))) {
            confirmed.add(damage);
          }
        }
        if (confirmed.size() > 0) {
          out.set("damaged", confirmed);
          return;
        }
      } catch (FileNotFoundException e) {
        // A later checkpoint has replaced this one.
      }
    }
    throw new IOException("each checkpoint was replaced before it could be checked");
  }

  /** Returns the {@code _metadata} of a job's latest checkpoint, given that of an earlier one. */
  static Path latestBeside(Path metadata) throws IOException {
    Path latest = metadata;
    long highest = -1;
    FileStatus[] folders = metadata.getFileSystem().listStatus(metadata.getParent().getParent());
    for (FileStatus folder : folders == null ? new FileStatus[0] : folders) {
      String name = folder.getPath().getName();
      Path file = new Path(folder.getPath(), metadata.getName());
      long id = name.matches("chk-\\d+") ? Long.parseLong(name.substring(4)) : -1;
      if (id > highest && file.getFileSystem().exists(file)) {
        latest = file;
        highest = id;
      }
    }
    return latest;
  }

  /** Returns whether the snapshot is complete. */
  private static boolean checkOnce(Path metadata, ObjectNode out) throws Exception {
    SnapshotFiles visitor = new SnapshotFiles();
    Map<String, Long> sizes = visitor.sizes;
    try (DataInputStream in =
        new DataInputStream(new BufferedInputStream(metadata.getFileSystem().open(metadata)))) {
      ClassLoader loader = SnapshotFiles.class.getClassLoader();
      String folder = metadata.getParent().toString();
      try {
        for (OperatorState operator :
            Checkpoints.loadCheckpointMetadata(in, loader, folder).getOperatorStates()) {
          visitor.writeObject(operator);
        }
      } catch (EOFException e) {
        ObjectNode entry = out.put("files", 0).putArray("damaged").addObject();
        entry.put("file", metadata.toString()).put("found", size(metadata.toString()));
        return false;
      }
    }
    List<Callable<Long>> requests = new ArrayList<>();
    sizes.keySet().forEach(file -> requests.add(() -> size(file)));
    ExecutorService pool = Executors.newFixedThreadPool(REQUESTS_AT_ONCE);
    try {
      List<Future<Long>> replies = pool.invokeAll(requests);
      ArrayNode damaged = out.put("files", sizes.size()).putArray("damaged");
      int index = 0;
      for (Map.Entry<String, Long> file : sizes.entrySet()) {
        Long found = replies.get(index++).get();
        if (found == null || found < file.getValue()) {
          ObjectNode entry = damaged.addObject().put("file", file.getKey());
          entry.put("expected", file.getValue()).put("found", found);
        }
      }
      return damaged.size() == 0;
    } finally {
      pool.shutdownNow();
    }
  }

  /** Returns null for a file that does not exist. */
  private static Long size(String file) throws IOException {
    Path path = new Path(file);
    try {
      return path.getFileSystem().getFileStatus(path).getLen();
    } catch (FileNotFoundException e) {
      return null;
    }
  }

  @Override
  protected Object replaceObject(Object object) throws IOException {
    if (object instanceof FileStateHandle) {
      FileStateHandle file = (FileStateHandle) object;
      sizes.merge(file.getFilePath().toString(), file.getStateSize(), Math::max);
    } else if (object.getClass().getSimpleName().equals("SegmentFileStateHandle")) {
      // Flink 1.17 has no such class.
      try {
        Object file = object.getClass().getMethod("getFilePath").invoke(object);
        long start = (Long) object.getClass().getMethod("getStartPos").invoke(object);
        long end = start + ((StreamStateHandle) object).getStateSize();
        sizes.merge(file.toString(), end, Math::max);
      } catch (ReflectiveOperationException e) {
        throw new IOException(e);
      }
    }
    return object;
  }
}

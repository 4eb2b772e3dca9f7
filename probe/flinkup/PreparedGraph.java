package flinkup;

import java.io.BufferedOutputStream;
import java.io.File;
import java.io.FileNotFoundException;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.StandardCopyOption;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.zip.Deflater;
import java.util.zip.ZipEntry;
import java.util.zip.ZipFile;
import java.util.zip.ZipOutputStream;
import org.apache.flink.api.common.cache.DistributedCache.DistributedCacheEntry;
import org.apache.flink.client.cli.ExecutionConfigAccessor;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.configuration.PipelineOptions;
import org.apache.flink.core.fs.Path;
import org.apache.flink.runtime.jobgraph.JobGraph;
import org.apache.flink.runtime.jobgraph.SavepointRestoreSettings;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.node.ObjectNode;
import org.apache.flink.streaming.api.graph.StreamGraph;
import org.apache.flink.util.InstantiationUtil;
import org.apache.flink.util.function.FunctionWithException;

/**
 * A job graph that has been built before the stop, and that waits in a file for its submit.
 *
 * <p>No thread holds the graph, so it cannot start by itself. The file is in the JobManager's
 * folder of uploads and has the name of a jar, so that Flink's REST API can list and delete it. It
 * also has a copy of each local file that the job needs, because the temporary ones are deleted
 * when {@code main()} ends.
 */
final class PreparedGraph {
  private static final String GRAPH = "graph";

  /** The scheme of a path that names an entry of this file. */
  private static final String PACKED = "flinkup-packed";

  private final File file;

  PreparedGraph(String name) throws IOException {
    file = new File(Probe.ownJar().getParentFile(), name);
  }

  /**
   * Writes to {@code out} whether this graph can be submitted later, and stores it if the question
   * names a file. A failure here is no fault of the build, because a plain submit still works.
   */
  static void prepare(
      StreamGraph graph,
      JobGraph built,
      Configuration config,
      File jar,
      JsonNode question,
      ObjectNode out) {
    try {
      String obstacle = obstacle(config);
      out.put("obstacle", obstacle);
      if (obstacle != null) {
        return;
      }
      JobGraph job = withoutRestoreSettings(built, config);
      String savepoint = question.get("savepoint").textValue();
      out.put("has_savepoint_path", savepoint != null && TextSearch.isIn(graph, savepoint));
      JsonNode name = question.get("prepare").get("file");
      if (!name.isNull()) {
        new PreparedGraph(name.asText()).write(job, jar);
      }
    } catch (Exception | LinkageError e) {
      out.put("obstacle", "its job graph cannot be stored: " + e);
    }
  }

  /** Returns what only a submit from within {@code main()} can do for this job, if anything. */
  private static String obstacle(Configuration config) throws IOException {
    Map<String, String> options = config.toMap();
    if (Guard.hasJobListener()
        || options.containsKey("execution.job-listeners")
        || options.containsKey("execution.job-status-changed-listeners")) {
      return "it has a listener that has to be told of the real submit";
    }
    JsonNode notes = Probe.JSON.readTree(options.getOrDefault("flinkup.notes", "[]"));
    return notes.findValuesAsText("kind").contains("creates")
        ? "it creates something in a catalog, which only the real start may do"
        : null;
  }

  /** Returns a copy, with all that Flink's executor would add to it except the restore settings. */
  private static JobGraph withoutRestoreSettings(JobGraph built, Configuration config)
      throws IOException, ClassNotFoundException {
    // The submit has no class of the build, so the copy is read without them too.
    JobGraph job = InstantiationUtil.clone(built, JobGraph.class.getClassLoader());
    ExecutionConfigAccessor accessor = ExecutionConfigAccessor.fromConfiguration(config);
    job.addJars(accessor.getJars());
    job.setClasspaths(accessor.getClasspaths());
    Configuration own = job.getJobConfiguration();
    config
        .getOptional(PipelineOptions.PARALLELISM_OVERRIDES)
        .ifPresent(overrides -> own.set(PipelineOptions.PARALLELISM_OVERRIDES, overrides));
    job.setSavepointRestoreSettings(SavepointRestoreSettings.none());
    Launcher.enforce(new Configuration(), own);
    return job;
  }

  private void write(JobGraph job, File jar) throws IOException {
    // A graph can hold secrets. A temporary file can be read only by its owner.
    java.nio.file.Path partial = Files.createTempFile(file.getParentFile().toPath(), null, null);
    try {
      try (ZipOutputStream zip =
          new ZipOutputStream(new BufferedOutputStream(Files.newOutputStream(partial)))) {
        zip.setLevel(Deflater.NO_COMPRESSION);
        List<File> packed = new ArrayList<>();
        replacePaths(job, path -> pack(path, jar, packed));
        for (int index = 0; index < packed.size(); index++) {
          zip.putNextEntry(new ZipEntry(Integer.toString(index)));
          Files.copy(packed.get(index).toPath(), zip);
        }
        zip.putNextEntry(new ZipEntry(GRAPH));
        zip.write(InstantiationUtil.serializeObject(job));
      }
      Files.move(partial, file.toPath(), StandardCopyOption.ATOMIC_MOVE);
    } finally {
      Files.deleteIfExists(partial);
    }
  }

  /** The build's own jar is not copied, because its upload lasts as long as this file. */
  private static Path pack(Path path, File jar, List<File> packed) throws IOException {
    if (path.getFileSystem().isDistributedFS()) {
      return path;
    }
    File local = new File(path.getPath());
    if (Files.isSameFile(local.toPath(), jar.toPath())) {
      return path;
    }
    packed.add(local);
    return new Path(PACKED + ":/" + (packed.size() - 1));
  }

  /** Throws Flink's own message, by which flinkup detects that a JobManager has lost an upload. */
  void checkExists() throws FileNotFoundException {
    if (!file.exists()) {
      throw new FileNotFoundException("Jar file " + file + " does not exist");
    }
  }

  /** Returns the graph, whose local files have been unpacked into {@code folder}. */
  JobGraph read(File folder) throws IOException, ClassNotFoundException {
    try (ZipFile zip = new ZipFile(file)) {
      JobGraph job =
          InstantiationUtil.deserializeObject(
              zip.getInputStream(zip.getEntry(GRAPH)), JobGraph.class.getClassLoader());
      replacePaths(job, path -> unpack(path, zip, folder));
      return job;
    }
  }

  private static Path unpack(Path path, ZipFile zip, File folder) throws IOException {
    if (!PACKED.equals(path.toUri().getScheme())) {
      return path;
    }
    File local = new File(folder, path.getName());
    try (InputStream in = zip.getInputStream(zip.getEntry(path.getName()))) {
      Files.copy(in, local.toPath());
    }
    return Path.fromLocalFile(local);
  }

  /** Another file, which is listed and deleted together with this one. */
  File sibling(String suffix) {
    return new File(file.getPath().replaceFirst("\\.jar$", "-" + suffix + ".jar"));
  }

  private static void replacePaths(
      JobGraph job, FunctionWithException<Path, Path, IOException> edit) throws IOException {
    List<Path> jars = job.getUserJars();
    for (int index = 0; index < jars.size(); index++) {
      jars.set(index, edit.apply(jars.get(index)));
    }
    for (Map.Entry<String, DistributedCacheEntry> artifact : job.getUserArtifacts().entrySet()) {
      DistributedCacheEntry entry = artifact.getValue();
      String path = edit.apply(new Path(entry.filePath)).toString();
      artifact.setValue(new DistributedCacheEntry(path, entry.isExecutable, null, entry.isZipped));
    }
  }
}

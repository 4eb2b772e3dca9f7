package flinkup;

import java.io.File;
import java.io.IOException;
import java.io.InputStream;
import java.lang.reflect.Method;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.nio.file.Files;
import java.nio.file.StandardCopyOption;
import org.apache.flink.api.common.JobID;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.configuration.BlobServerOptions;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.configuration.JobManagerOptions;
import org.apache.flink.core.fs.Path;
import org.apache.flink.runtime.blob.BlobClient;
import org.apache.flink.runtime.blob.BlobKey;
import org.apache.flink.runtime.client.ClientUtils;
import org.apache.flink.runtime.jobgraph.JobGraph;
import org.apache.flink.util.FileUtils;
import org.apache.flink.util.InstantiationUtil;
import org.apache.flink.util.function.SupplierWithException;

/**
 * Puts the files of a prepared graph into the JobManager's BLOB store, as every submit has to.
 *
 * <p>The JobManager copies and hashes each file, and with high availability it also writes the file
 * to remote storage. BLOBs belong to a job id, so this can be done as soon as that id is known.
 */
final class Blobs {
  private static final String UPLOADED = "uploaded";

  private final PreparedGraph prepared;
  private final JobID id;
  private final SupplierWithException<BlobClient, IOException> clients;

  Blobs(PreparedGraph prepared, JobID id, InetSocketAddress server, Configuration config) {
    this.prepared = prepared;
    this.id = id;
    clients = () -> new BlobClient(server, config);
  }

  /** The BLOB server of this JVM. A JobManager adds the port to its own configuration. */
  static InetSocketAddress localServer(Configuration config) {
    String loopback = InetAddress.getLoopbackAddress().getHostAddress();
    return new InetSocketAddress(
        config.getOptional(JobManagerOptions.BIND_HOST).orElse(loopback),
        Integer.parseInt(config.get(BlobServerOptions.PORT)));
  }

  /** Uploads the files, and stores the graph with their keys for the submit. */
  void uploadAhead() throws Exception {
    JobGraph job = upload();
    File file = prepared.sibling(UPLOADED);
    java.nio.file.Path partial = Files.createTempFile(file.getParentFile().toPath(), null, null);
    try (BlobClient client = clients.get()) {
      BlobKey empty = client.uploadFile(id, Path.fromLocalFile(partial.toFile()));
      Files.write(partial, InstantiationUtil.serializeObject(Tuple2.of(job, empty)));
      Files.move(partial, file.toPath(), StandardCopyOption.ATOMIC_MOVE);
    } finally {
      Files.deleteIfExists(partial);
    }
  }

  /** Returns the graph with this job id, and with the key of each of its files. */
  JobGraph graph() throws Exception {
    File file = prepared.sibling(UPLOADED);
    if (file.exists()) {
      Tuple2<JobGraph, BlobKey> ahead =
          InstantiationUtil.deserializeObject(
              Files.readAllBytes(file.toPath()), JobGraph.class.getClassLoader());
      if (ahead.f0.getJobID().equals(id) && exists(ahead.f1)) {
        return ahead.f0;
      }
    }
    return upload();
  }

  /**
   * A JobManager that becomes the leader again deletes all BLOBs of each job that it does not know.
   * So one empty BLOB shows whether the others are still there.
   */
  private boolean exists(BlobKey empty) throws IOException {
    try (BlobClient client = clients.get()) {
      Method get = BlobClient.class.getDeclaredMethod("getInternal", JobID.class, BlobKey.class);
      get.setAccessible(true);
      ((InputStream) get.invoke(client, id, empty)).close();
      return true;
    } catch (ReflectiveOperationException e) {
      return false;
    }
  }

  private JobGraph upload() throws Exception {
    File folder = Files.createTempDirectory("flinkup-job-files").toFile();
    try {
      JobGraph job = prepared.read(folder);
      job.setJobID(id);
      // Flink 2 has renamed this method, and has changed the type of its first parameter.
      Dispatcher.method(ClientUtils.class, "extractAndUpload\\w+Files").invoke(null, job, clients);
      return job;
    } finally {
      FileUtils.deleteDirectoryQuietly(folder);
    }
  }
}

package hdfs;

import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hdfs.MiniDFSCluster;

/** A NameNode and a DataNode on loopback. */
public final class Main {
  private Main() {}

  /** Copies a folder to {@code /copy}, and then writes the cluster's address to {@code ready}. */
  public static void main(String[] args) throws IOException, InterruptedException {
    MiniDFSCluster hdfs = new MiniDFSCluster.Builder(new Configuration(), new File("hdfs")).build();
    hdfs.getFileSystem().copyFromLocalFile(new Path(args[0]), new Path("/copy"));
    Files.writeString(new File("ready").toPath(), hdfs.getURI() + "\n");
    Thread.currentThread().join();
  }
}

package yarn;

import java.io.File;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.file.Files;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.server.MiniYARNCluster;

/** A ResourceManager and a NodeManager on loopback. */
public final class Main {
  private Main() {}

  /**
   * Takes the containers' class path. Writes {@code yarn-site.xml} for clients, and then the web
   * address to {@code ready}.
   */
  public static void main(String[] args) throws IOException, InterruptedException {
    YarnConfiguration options = new YarnConfiguration();
    options.set("yarn.application.classpath", args[0]);
    options.set("yarn.nodemanager.bind-host", "127.0.0.1");
    options.set("yarn.resourcemanager.bind-host", "127.0.0.1");
    options.set("yarn.minicluster.yarn.nodemanager.resource.memory-mb", "16384");
    options.set("yarn.scheduler.capacity.root.queues", "default");
    options.set("yarn.scheduler.capacity.root.default.capacity", "100");
    options.set("yarn.scheduler.capacity.maximum-am-resource-percent", "1");
    options.set("yarn.nodemanager.disk-health-checker.enable", "false");
    options.set("yarn.nodemanager.pmem-check-enabled", "false");
    options.set("yarn.nodemanager.vmem-check-enabled", "false");
    options.set("yarn.resourcemanager.nodemanagers.heartbeat-interval-ms", "200");
    MiniYARNCluster cluster = new MiniYARNCluster("yarn", 1, 1, 1);
    cluster.init(options);
    cluster.start();
    Configuration running = cluster.getConfig();
    try (OutputStream out = Files.newOutputStream(new File("yarn-site.xml").toPath())) {
      running.writeXml(out);
    }
    String address = running.get(YarnConfiguration.RM_WEBAPP_ADDRESS);
    Files.writeString(new File("ready").toPath(), "http://" + address + "\n");
    Thread.currentThread().join();
  }
}

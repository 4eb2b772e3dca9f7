package flinkup;

import java.io.File;
import java.io.IOException;
import java.net.URL;
import java.net.URLClassLoader;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.function.Supplier;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.util.ExceptionUtils;
import org.apache.flink.util.IOUtils;

/**
 * Works on one question in the background, while flinkup repeats its request for the answer.
 *
 * <p>A JobManager has only four threads for REST calls, so no request may wait long. The work is
 * given up once the requests stop, as they do when flinkup is interrupted.
 */
public final class Inquiry extends Thread implements Supplier<String> {
  private static final long WAIT_PER_REQUEST_MS = 500;
  private static final long ABANDONED_AFTER_MS = 15_000;

  private final String question;
  private final File uploads;
  private final Configuration config;
  private final CountDownLatch answered = new CountDownLatch(1);
  private final CountDownLatch collected = new CountDownLatch(1);
  private volatile long askedAt = System.nanoTime();
  private volatile String answer = "{\"pending\": true}";

  /** This constructor is public because {@link #ask} calls it across class loaders. */
  public Inquiry(String name, String question, File uploads, Configuration config) {
    super(name);
    this.question = question;
    this.uploads = uploads;
    this.config = config;
    setDaemon(true);
    setContextClassLoader(Inquiry.class.getClassLoader());
  }

  /** Begins the work on the first request with this id, and returns the answer so far. */
  static String ask(String id, String question, Configuration config)
      throws IOException, ReflectiveOperationException {
    String name = "flinkup-inquiry-" + id;
    Thread inquiry = find(name);
    if (inquiry == null) {
      // Flink closes the loader of this class as soon as the request has its reply.
      URL[] jar = {Probe.ownJar().toURI().toURL()};
      inquiry =
          (Thread)
              new URLClassLoader(jar, Configuration.class.getClassLoader())
                  .loadClass(Inquiry.class.getName())
                  .getConstructors()[0]
                  .newInstance(name, question, Probe.ownJar().getParentFile(), config);
      inquiry.start();
    }
    return (String) ((Supplier<?>) inquiry).get();
  }

  /** All of a JobManager's REST threads are in one group, and so are the threads they start. */
  private static Thread find(String name) {
    Thread[] threads = new Thread[2 * Thread.activeCount() + 16];
    for (int index = Thread.enumerate(threads) - 1; index >= 0; index--) {
      if (threads[index].getName().equals(name)) {
        return threads[index];
      }
    }
    return null;
  }

  @Override
  public void run() {
    try {
      answer = Probe.answer(Probe.JSON.readTree(question), uploads, config, this::isWanted);
    } catch (Throwable e) {
      String trace = ExceptionUtils.stringifyException(e);
      answer = Probe.JSON.createObjectNode().put("probe_error", trace).toString();
    }
    answered.countDown();
    await(collected, ABANDONED_AFTER_MS);
    IOUtils.closeQuietly((URLClassLoader) Inquiry.class.getClassLoader());
  }

  @Override
  public String get() {
    askedAt = System.nanoTime();
    if (await(answered, WAIT_PER_REQUEST_MS)) {
      collected.countDown();
    }
    return answer;
  }

  private boolean isWanted() {
    return System.nanoTime() - askedAt < TimeUnit.MILLISECONDS.toNanos(ABANDONED_AFTER_MS);
  }

  private static boolean await(CountDownLatch latch, long ms) {
    try {
      return latch.await(ms, TimeUnit.MILLISECONDS);
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      return false;
    }
  }
}

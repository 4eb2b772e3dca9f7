package sample;

import java.io.File;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Executors;
import java.util.function.IntConsumer;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/** Runs the sample job inside a {@code main()} that misbehaves in a way that real ones do. */
public final class Untidy {
  private Untidy() {}

  /** Takes the arguments of {@link Orders}. The build's traits choose how it misbehaves. */
  public static void main(String[] args) throws Exception {
    Settings settings = new Settings(args);
    before(settings);
    if (settings.has("exits-on-throwable")) {
      try {
        Orders.main(args);
      } catch (Throwable e) {
        e.printStackTrace();
        System.exit(1);
      }
    } else if (settings.has("other-thread")) {
      Executors.newSingleThreadExecutor().submit(() -> run(args)).get();
    } else {
      Orders.main(args);
    }
    after(settings);
  }

  private static Void run(String[] args) throws Exception {
    Orders.main(args);
    return null;
  }

  private static void before(Settings settings) throws Exception {
    if (settings.has("usage")) {
      System.err.println("usage: orders --region NAME, and not " + settings.arg("--key", ""));
      System.exit(2);
    }
    if (settings.has("prints-and-throws")) {
      System.out.println("connecting to the price service");
      throw new IllegalStateException("it does not answer");
    }
    if (settings.has("local-environment")) {
      StreamExecutionEnvironment.createLocalEnvironment(new Configuration());
    }
    while (settings.has("hangs")) {
      try {
        new File(settings.arg("--switches", null), "hanging-" + System.nanoTime()).mkdir();
        new CountDownLatch(1).await();
      } catch (Throwable e) {
        System.out.println("trying again");
      }
    }
  }

  private static void after(Settings settings) throws Exception {
    if (settings.has("exits")) {
      System.exit(0);
    } else if (settings.has("halts-by-reference")) {
      IntConsumer halt = Runtime.getRuntime()::halt;
      halt.accept(0);
    } else if (settings.has("exits-by-reflection")) {
      System.class.getMethod("exit", int.class).invoke(null, 0);
    } else if (settings.has("exits-in-thread")) {
      Thread thread = new Thread(() -> Runtime.getRuntime().exit(3));
      thread.start();
      thread.join();
    } else if (settings.has("library-halts")) {
      Class.forName("toolbox.Shutdown").getMethod("now").invoke(null);
    } else if (settings.has("second-job")) {
      StreamExecutionEnvironment env = StreamExecutionEnvironment.getExecutionEnvironment();
      env.fromSequence(0, 9).print();
      env.execute(settings.arg("--name", "orders") + "-audit");
    } else if (settings.has("waits")) {
      Runtime.getRuntime().addShutdownHook(new Thread(() -> System.out.println("bye")));
      new CountDownLatch(1).await();
    }
  }
}

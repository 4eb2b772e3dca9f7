package flinkup;

import java.io.PrintStream;
import java.lang.reflect.Method;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.ExecutorService;
import org.apache.flink.util.ExceptionUtils;

/**
 * Holds the methods that a build's classes call after {@link Rewriter} has changed them.
 *
 * <p>The fields can be static, because each run of a {@code main()} loads its own copy of this
 * class.
 */
public final class Guard {
  static final Printed PRINTED = new Printed();
  static final Queue<Object> TABLE_ENVIRONMENTS = new ConcurrentLinkedQueue<>();

  private static final PrintStream OUT = PRINTED.stream();
  private static final Queue<Object> STARTED = new ConcurrentLinkedQueue<>();

  private static volatile boolean isOver;
  private static volatile boolean hasJobListener;
  private static volatile Integer exitStatus;
  private static volatile Runnable environmentBinder;

  private Guard() {}

  /** Ends the program, and leaves the JVM running. */
  public static void exit(int status) {
    if (!isOver) {
      exitStatus = status;
      isOver = true;
    }
    check();
  }

  /** Replaces a method reference to {@code Runtime.exit} or {@code Runtime.halt}. */
  public static void exit(Runtime runtime, int status) {
    exit(status);
  }

  /** Runs before each reflective call, and returns that call's arguments. */
  public static Object[] invoking(Object[] args, Method method) {
    Class<?> owner = method.getDeclaringClass();
    if ((owner == System.class || owner == Runtime.class)
        && method.getName().matches("exit|halt")) {
      exit(((Number) args[0]).intValue());
    }
    return args;
  }

  /** Runs in every loop, so that code which ignores interrupts or catches every error ends too. */
  public static void check() {
    if (isOver) {
      throw new Error("flinkup has ended this program");
    }
  }

  /** Replaces {@code System.out} and {@code System.err}. */
  public static PrintStream out() {
    return OUT;
  }

  /** Records a value that the JDK or Scala is about to print to the real streams. */
  public static void printing(Object value) {
    boolean isError = value instanceof Throwable;
    PRINTED.add(isError ? ExceptionUtils.stringifyException((Throwable) value) : "" + value);
  }

  /** Records a thread or a thread pool, so that it ends with the program. */
  public static void starting(Object started) {
    if (started instanceof Thread) {
      Thread thread = (Thread) started;
      // A JobManager can be configured to exit on any uncaught exception.
      if (thread.getUncaughtExceptionHandler() instanceof ThreadGroup) {
        thread.setUncaughtExceptionHandler((ended, error) -> printing(error));
      }
    }
    if (started instanceof Thread || started instanceof ExecutorService) {
      STARTED.add(started);
    }
  }

  /**
   * Runs before the program asks for its environment. Flink keeps that environment per thread, and
   * would give any other thread a local cluster, which runs the job inside the JobManager.
   */
  public static void bindEnvironment() {
    check();
    environmentBinder.run();
  }

  /** Records a table environment, because only that knows the primary key of a SQL sink. */
  public static void createdTables(Object environment) {
    TABLE_ENVIRONMENTS.add(environment);
  }

  /** Runs before the program registers a listener for the submit of its job. */
  public static void registeringJobListener() {
    hasJobListener = true;
  }

  /** Runs before the program creates an environment whose job flinkup could not intercept. */
  public static void refuseOwnEnvironment() {
    throw new UnsupportedOperationException(
        "main() creates a local or a remote environment, which would start the job by itself."
            + " Use getExecutionEnvironment()");
  }

  static void bindEnvironmentWith(Runnable binder) {
    environmentBinder = binder;
  }

  static boolean hasJobListener() {
    return hasJobListener;
  }

  static boolean isOver() {
    return isOver;
  }

  /** Returns null unless the program has tried to end the JVM. */
  static Integer exitStatus() {
    return exitStatus;
  }

  /** Ends the program, and the threads that it has started. */
  static void end() {
    isOver = true;
    for (Object started : STARTED) {
      if (started instanceof Thread) {
        ((Thread) started).interrupt();
      } else {
        ((ExecutorService) started).shutdownNow();
      }
    }
  }
}

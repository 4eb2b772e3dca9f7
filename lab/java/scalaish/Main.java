package scalaish;

import sample.Orders;
import scala.util.Try;

/**
 * The Java equivalent of Scala's {@code Try(run(args)); sys.exit(0)}. Only Flink 1 ships the Scala
 * library.
 */
public final class Main {
  private Main() {}

  /** Takes the arguments of {@link Orders}. */
  public static void main(String[] args) {
    Try.apply(() -> run(args));
    scala.sys.package$.MODULE$.exit(0);
  }

  private static boolean run(String[] args) {
    try {
      Orders.main(args);
      return true;
    } catch (Exception e) {
      throw new IllegalStateException(e);
    }
  }
}

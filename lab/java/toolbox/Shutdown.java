package toolbox;

/** A library that ends the JVM, as command-line parsers and application frameworks do. */
public final class Shutdown {
  private Shutdown() {}

  public static void now() {
    Runtime.getRuntime().halt(0);
  }
}

package flinkup;

import java.security.Permission;
import java.util.function.IntConsumer;
import java.util.function.IntUnaryOperator;

/**
 * Keeps a library on the cluster's own class path from ending the JVM. Such a library cannot be
 * rewritten.
 *
 * <p>A security manager applies to the whole JobManager, so it is installed only while a build that
 * uses such a library runs. Runs that overlap share one security manager. Each run has loaded its
 * own copy of this class, so a run recognises the security manager by its class name and calls it
 * through the JDK's interfaces.
 */
final class ExitBarrier extends SecurityManager implements IntUnaryOperator {
  private int holders;

  /** Returns false if this JVM allows no security manager, or already has another one. */
  static boolean hold() {
    synchronized (SecurityManager.class) {
      try {
        if (System.getSecurityManager() == null) {
          System.setSecurityManager(new ExitBarrier());
        }
      } catch (UnsupportedOperationException e) {
        return false;
      }
      return changeHolders(1) > 0;
    }
  }

  static void release() {
    synchronized (SecurityManager.class) {
      if (changeHolders(-1) == 0) {
        System.setSecurityManager(null);
      }
    }
  }

  /**
   * Returns the new number of holders, or -1 if the installed security manager is not a barrier.
   */
  private static int changeHolders(int change) {
    SecurityManager installed = System.getSecurityManager();
    return isNamed(installed, "flinkup.ExitBarrier")
        ? ((IntUnaryOperator) installed).applyAsInt(change)
        : -1;
  }

  private static boolean isNamed(Object object, String type) {
    return object != null && object.getClass().getName().equals(type);
  }

  @Override
  public int applyAsInt(int change) {
    holders += change;
    return holders;
  }

  @Override
  public void checkExit(int status) {
    for (Class<?> caller : getClassContext()) {
      exitIfGuarded(caller.getClassLoader(), status);
    }
    exitIfGuarded(Thread.currentThread().getContextClassLoader(), status);
  }

  private static void exitIfGuarded(ClassLoader loader, int status) {
    if (isNamed(loader, "flinkup.GuardedLoader")) {
      ((IntConsumer) loader).accept(status);
    }
  }

  @Override
  public void checkPermission(Permission permission) {}

  @Override
  public void checkPermission(Permission permission, Object context) {}
}

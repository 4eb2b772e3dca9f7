package changes;

import java.util.ArrayList;
import java.util.List;

/** The classes that the job keeps in its state, as the new build has them. */
public final class Shapes {
  private Shapes() {}

  /** Whether this is the new build. */
  public static boolean isNew() {
    return true;
  }

  /** A value that adds up numbers, and returns a line that depends on all of them. */
  public interface Totals {
    /** Adds one number. */
    String add(long number);
  }

  /** It gains a field. */
  public static class Gains implements Totals {
    public String note = "new";
    public long total;

    @Override
    public String add(long number) {
      return "" + (total += number);
    }
  }

  /** It loses a field. */
  public static class Loses implements Totals {
    public long total;

    @Override
    public String add(long number) {
      return "" + (total += number);
    }
  }

  /** Its fields change places. */
  public static class Reorders implements Totals {
    public long total;
    public long count;

    @Override
    public String add(long number) {
      return ++count + "," + (total += number);
    }
  }

  /** A field is renamed. */
  public static class Renames implements Totals {
    public long count;
    public long amount;

    @Override
    public String add(long number) {
      return ++count + "," + (amount += number);
    }
  }

  /** A field gets another type. */
  public static class Retypes implements Totals {
    public long total;

    @Override
    public String add(long number) {
      total += (int) number;
      return "" + total;
    }
  }

  /** Its enum gains a first constant. */
  public static class Stages implements Totals {
    public Stage stage = Stage.OPEN;

    @Override
    public String add(long number) {
      String seen = "" + stage;
      stage = number % 2 == 0 ? Stage.OPEN : Stage.PAID;
      return seen;
    }
  }

  /** The stage of an order. */
  public enum Stage {
    NEW,
    OPEN,
    PAID
  }

  /** Its enum loses a constant. */
  public static class Steps implements Totals {
    public Step stage = Step.OPEN;

    @Override
    public String add(long number) {
      String seen = "" + stage;
      stage = number % 2 == 0 ? Step.OPEN : Step.PAID;
      return seen;
    }
  }

  /** The stage of an order. */
  public enum Step {
    OPEN,
    PAID
  }

  /** It gains only a field that is not serialized. */
  public static class Cached implements Totals {
    public long total;
    public transient String cache;

    @Override
    public String add(long number) {
      return "" + (total += number);
    }
  }

  /** The elements of its list gain a field. */
  public static class Basket implements Totals {
    public List<Gains> items = new ArrayList<>();

    @Override
    public String add(long number) {
      items.add(new Gains());
      return items.get(0).add(number) + "," + items.size();
    }
  }
}

package carts;

/** A POJO. A test edits this source to make the next release of it. */
public class Cart {
  public long total;
  public Status status = Status.OPEN;

  /** An enum in state. */
  public enum Status {
    OPEN,
    PAID
  }
}

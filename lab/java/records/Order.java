package records;

import org.apache.avro.Schema;
import org.apache.avro.SchemaBuilder;
import org.apache.avro.specific.SpecificRecordBase;

/** An Avro record. A test edits this source to make the next release of it. */
public class Order extends SpecificRecordBase {
  public static final Schema SCHEMA$ =
      SchemaBuilder.record("records.Order").fields().requiredLong("total").endRecord();
  private static final long serialVersionUID = 1L;

  public long total;

  @Override
  public Schema getSchema() {
    return SCHEMA$;
  }

  @Override
  public Object get(int field) {
    return field == 0 ? total : null;
  }

  @Override
  public void put(int field, Object value) {
    if (field == 0) {
      total = (Long) value;
    }
  }
}

package changes;

import com.esotericsoftware.kryo.Kryo;
import com.esotericsoftware.kryo.Serializer;
import com.esotericsoftware.kryo.io.Input;
import com.esotericsoftware.kryo.io.Output;
import java.io.IOException;
import org.apache.flink.api.common.typeutils.TypeSerializer;
import org.apache.flink.api.common.typeutils.TypeSerializerSchemaCompatibility;
import org.apache.flink.api.common.typeutils.TypeSerializerSnapshot;
import org.apache.flink.api.common.typeutils.base.TypeSerializerSingleton;
import org.apache.flink.core.memory.DataInputView;
import org.apache.flink.core.memory.DataOutputView;

/** The serializers that the job brings itself. */
public final class Serializers {
  private Serializers() {}

  /** Like Protobuf's serializer for Kryo, its format does not depend on the class's fields. */
  public static final class TotalOnly extends Serializer<Object> {
    @Override
    public void write(Kryo kryo, Output out, Object value) {
      out.writeLong(((Shapes.Gains) value).total);
    }

    /** The type of the last parameter differs between the Kryo of Flink 1 and that of Flink 2. */
    @Override
    @SuppressWarnings("rawtypes")
    public Object read(Kryo kryo, Input in, Class type) {
      Shapes.Gains value = new Shapes.Gains();
      value.total = in.readLong();
      return value;
    }
  }

  /** It can read only what the same version has written. */
  static final class Versioned extends TypeSerializerSingleton<Long> {
    private static final long serialVersionUID = 1L;

    private final int version;

    Versioned(int version) {
      this.version = version;
    }

    @Override
    public boolean isImmutableType() {
      return true;
    }

    @Override
    public Long createInstance() {
      return 0L;
    }

    @Override
    public Long copy(Long value) {
      return value;
    }

    @Override
    public Long copy(Long value, Long reuse) {
      return value;
    }

    @Override
    public void copy(DataInputView in, DataOutputView out) throws IOException {
      out.writeLong(in.readLong());
    }

    @Override
    public int getLength() {
      return Long.BYTES;
    }

    @Override
    public void serialize(Long value, DataOutputView out) throws IOException {
      out.writeLong(value);
    }

    @Override
    public Long deserialize(DataInputView in) throws IOException {
      return in.readLong();
    }

    @Override
    public Long deserialize(Long reuse, DataInputView in) throws IOException {
      return in.readLong();
    }

    @Override
    public TypeSerializerSnapshot<Long> snapshotConfiguration() {
      Snapshot snapshot = new Snapshot();
      snapshot.version = version;
      return snapshot;
    }
  }

  /** The snapshot of {@link Versioned}. */
  public static final class Snapshot implements TypeSerializerSnapshot<Long> {
    private int version;

    @Override
    public int getCurrentVersion() {
      return 1;
    }

    @Override
    public void writeSnapshot(DataOutputView out) throws IOException {
      out.writeInt(version);
    }

    @Override
    public void readSnapshot(int own, DataInputView in, ClassLoader loader) throws IOException {
      version = in.readInt();
    }

    @Override
    public TypeSerializer<Long> restoreSerializer() {
      return new Versioned(version);
    }

    /** Flink asks this up to 1.18. */
    @SuppressWarnings("deprecation")
    public TypeSerializerSchemaCompatibility<Long> resolveSchemaCompatibility(
        TypeSerializer<Long> now) {
      return resolveSchemaCompatibility(now.snapshotConfiguration());
    }

    /** Flink asks this from 1.19 on. */
    public TypeSerializerSchemaCompatibility<Long> resolveSchemaCompatibility(
        TypeSerializerSnapshot<Long> other) {
      return other instanceof Snapshot && ((Snapshot) other).version == version
          ? TypeSerializerSchemaCompatibility.compatibleAsIs()
          : TypeSerializerSchemaCompatibility.incompatible();
    }
  }
}

package flinkup;

import java.util.HashSet;
import java.util.Set;
import org.apache.flink.shaded.asm9.org.objectweb.asm.ClassReader;
import org.apache.flink.shaded.asm9.org.objectweb.asm.ClassVisitor;
import org.apache.flink.shaded.asm9.org.objectweb.asm.ClassWriter;
import org.apache.flink.shaded.asm9.org.objectweb.asm.Handle;
import org.apache.flink.shaded.asm9.org.objectweb.asm.Label;
import org.apache.flink.shaded.asm9.org.objectweb.asm.MethodTooLargeException;
import org.apache.flink.shaded.asm9.org.objectweb.asm.MethodVisitor;
import org.apache.flink.shaded.asm9.org.objectweb.asm.Opcodes;

/**
 * Changes a build's class so that it calls {@link Guard} wherever it could harm the JobManager.
 *
 * <p>Only the bodies of methods change. The class keeps its {@code serialVersionUID}, so the
 * TaskManagers, which load the original, can read the objects that it serializes.
 */
final class Rewriter extends ClassVisitor {
  private static final String GUARD = "flinkup/Guard";
  private static final String OBJECT = "(Ljava/lang/Object;)V";

  private final boolean checksLoops;

  private Rewriter(ClassWriter writer, boolean checksLoops) {
    super(Opcodes.ASM9, writer);
    this.checksLoops = checksLoops;
  }

  static byte[] rewrite(byte[] original) {
    // Flink's ASM refuses a class of a later Java by its version alone, although it can read it.
    byte[] input = original.clone();
    input[7] = (byte) Math.min(original[7], Opcodes.V17);
    byte[] output;
    try {
      output = rewrite(input, true);
    } catch (MethodTooLargeException e) {
      output = rewrite(input, false);
    }
    output[7] = original[7];
    return output;
  }

  private static byte[] rewrite(byte[] input, boolean checksLoops) {
    ClassReader reader = new ClassReader(input);
    ClassWriter writer = new ClassWriter(reader, 0);
    reader.accept(new Rewriter(writer, checksLoops), 0);
    return writer.toByteArray();
  }

  @Override
  public MethodVisitor visitMethod(
      int access, String name, String type, String signature, String[] exceptions) {
    return new Body(super.visitMethod(access, name, type, signature, exceptions), checksLoops);
  }

  private static final class Body extends MethodVisitor {
    private final Set<Label> passed = new HashSet<>();
    private final boolean checksLoops;

    Body(MethodVisitor next, boolean checksLoops) {
      super(Opcodes.ASM9, next);
      this.checksLoops = checksLoops;
    }

    @Override
    public void visitMethodInsn(
        int opcode, String owner, String name, String type, boolean isInterface) {
      switch (owner + "." + name) {
        // These calls are dropped, because they would affect the whole JobManager and keep the
        // build's classes loaded.
        case "java/lang/Runtime.addShutdownHook":
          super.visitInsn(Opcodes.POP2);
          return;
        case "java/lang/System.setOut":
        case "java/lang/System.setErr":
        case "java/lang/System.setSecurityManager":
        case "java/lang/Thread.setDefaultUncaughtExceptionHandler":
          super.visitInsn(Opcodes.POP);
          return;
        default:
          guardCall(opcode, owner, name, type);
      }
      super.visitMethodInsn(opcode, owner, name, type, isInterface);
      if (owner.equals("java/util/concurrent/Executors") && name.startsWith("new")) {
        super.visitInsn(Opcodes.DUP);
        callGuard("starting", OBJECT);
      } else if (owner.startsWith("org/apache/flink/table/")
          && name.equals("create")
          && type.matches(".*TableEnvironment(Impl)?;")) {
        super.visitInsn(Opcodes.DUP);
        callGuard("createdTables", OBJECT);
      }
    }

    /** Each case leaves the operand stack as it found it, so the stack map frames stay valid. */
    private void guardCall(int opcode, String owner, String name, String type) {
      boolean takesOnlyItself = opcode == Opcodes.INVOKEVIRTUAL && type.equals("()V");
      if (endsJvm(owner, name)) {
        super.visitInsn(type.startsWith("(I)") ? Opcodes.DUP : Opcodes.ICONST_0);
        callGuard("exit", "(I)V");
      } else if (owner.equals("java/lang/reflect/Method") && name.equals("invoke")) {
        // The stack goes from "method, target, arguments" to "method, target, arguments, method".
        super.visitInsn(Opcodes.DUP2_X1);
        super.visitInsn(Opcodes.POP2);
        super.visitInsn(Opcodes.DUP_X2);
        callGuard("invoking", "([Ljava/lang/Object;Ljava/lang/reflect/Method;)[Ljava/lang/Object;");
      } else if (takesOnlyItself && name.equals("start")) {
        super.visitInsn(Opcodes.DUP);
        callGuard("starting", OBJECT);
      } else if (takesOnlyItself && name.equals("printStackTrace")
          || owner.equals("scala/Predef$") && name.equals("println") && type.equals(OBJECT)) {
        super.visitInsn(Opcodes.DUP);
        callGuard("printing", OBJECT);
      } else if (owner.startsWith("org/apache/flink/") && owner.contains("Environment")) {
        if (name.matches("create(Local|Remote)Environment.*")) {
          callGuard("refuseOwnEnvironment", "()V");
        } else if (name.equals("getExecutionEnvironment") || name.equals("create")) {
          callGuard("bindEnvironment", "()V");
        } else if (name.equals("registerJobListener")) {
          callGuard("registeringJobListener", "()V");
        }
      }
    }

    /** Scala's library is on Flink's own class path, where it cannot be rewritten. */
    private static boolean endsJvm(String owner, String name) {
      return (name.equals("exit") || name.equals("halt"))
          && owner.matches("java/lang/System|java/lang/Runtime|scala/sys/package\\$?");
    }

    @Override
    public void visitInvokeDynamicInsn(String name, String type, Handle factory, Object... args) {
      for (int index = 0; index < args.length; index++) {
        Handle target = args[index] instanceof Handle ? (Handle) args[index] : null;
        if (target != null && endsJvm(target.getOwner(), target.getName())) {
          boolean isStatic = target.getTag() == Opcodes.H_INVOKESTATIC;
          String exit = isStatic ? "(I)V" : "(Ljava/lang/Runtime;I)V";
          args[index] = new Handle(Opcodes.H_INVOKESTATIC, GUARD, "exit", exit, false);
        }
      }
      super.visitInvokeDynamicInsn(name, type, factory, args);
    }

    @Override
    public void visitFieldInsn(int opcode, String owner, String name, String type) {
      if (owner.equals("java/lang/System") && (name.equals("out") || name.equals("err"))) {
        callGuard("out", "()Ljava/io/PrintStream;");
      } else {
        super.visitFieldInsn(opcode, owner, name, type);
      }
    }

    @Override
    public void visitLabel(Label label) {
      passed.add(label);
      super.visitLabel(label);
    }

    @Override
    public void visitJumpInsn(int opcode, Label target) {
      if (checksLoops && passed.contains(target)) {
        callGuard("check", "()V");
      }
      super.visitJumpInsn(opcode, target);
    }

    @Override
    public void visitMaxs(int stack, int locals) {
      super.visitMaxs(stack + 2, locals);
    }

    private void callGuard(String name, String type) {
      super.visitMethodInsn(Opcodes.INVOKESTATIC, GUARD, name, type, false);
    }
  }
}

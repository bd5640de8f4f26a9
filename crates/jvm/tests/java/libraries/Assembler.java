import java.util.function.Consumer;
import org.objectweb.asm.*;

/** Builds classes that no compiler would write, each in a loader of its own. */
public class Assembler extends ClassLoader implements Opcodes {
  private final ClassWriter writer = new ClassWriter(ClassWriter.COMPUTE_MAXS);

  /** Version 49 needs no stack map frames, and allows subroutines. */
  Assembler(int version) {
    writer.visit(version, ACC_PUBLIC, "Made", null, "java/lang/Object", null);
  }

  Assembler field(int access, String name, String descriptor, Object value) {
    writer.visitField(access, name, descriptor, null, value);
    return this;
  }

  Assembler method(String name, String descriptor, Consumer<MethodVisitor> body) {
    MethodVisitor method = writer.visitMethod(ACC_PUBLIC | ACC_STATIC, name, descriptor, null, null);
    body.accept(method);
    method.visitMaxs(0, 0);
    return this;
  }

  Class<?> define() {
    byte[] bytes = writer.toByteArray();
    return defineClass(null, bytes, 0, bytes.length);
  }

  Object run() throws Throwable {
    try {
      return define().getMethod("run").invoke(null);
    } catch (java.lang.reflect.InvocationTargetException wrapper) {
      throw wrapper.getCause();
    }
  }

  static void ops(MethodVisitor method, int... opcodes) {
    for (int opcode : opcodes) method.visitInsn(opcode);
  }
}

import static org.objectweb.asm.Opcodes.*;

import java.lang.invoke.*;
import java.util.*;
import java.util.function.Consumer;
import org.objectweb.asm.*;

/** Legal bytecode that javac does not emit, and bytecode that must not link. */
public class OddBytecode extends Check {
  static final String LOOKUP = "(Ljava/lang/invoke/MethodHandles$Lookup;Ljava/lang/String;";
  static int links;
  private static int secret;
  public static class Unrelated { public int value; private static void hidden() {} }

  public static CallSite site(MethodHandles.Lookup caller, String name, MethodType type, Object... constants) throws Exception {
    if (name.equals("fail")) throw new Exception("no site");
    links++;
    return new ConstantCallSite(MethodHandles.dropArguments(MethodHandles.constant(String.class, caller.lookupClass() + name + Arrays.toString(constants)), 0, type.parameterList()));
  }
  public static long constant(MethodHandles.Lookup caller, String name, Class<?> type, long base) { return base * 1000 + ++links; }

  static final Handle SITE = new Handle(H_INVOKESTATIC, "OddBytecode", "site", LOOKUP + "Ljava/lang/invoke/MethodType;[Ljava/lang/Object;)Ljava/lang/invoke/CallSite;", false);
  static final Handle CONSTANT = new Handle(H_INVOKESTATIC, "OddBytecode", "constant", LOOKUP + "Ljava/lang/Class;J)J", false);

  static void ops(MethodVisitor m, int... opcodes) { Assembler.ops(m, opcodes); }
  static void legal(String label, int version, String result, Consumer<MethodVisitor> body) { value(label, () -> new Assembler(version).method("run", "()" + result, body).run()); }
  static void illegal(String label, String result, Consumer<MethodVisitor> body) { failure(label, () -> new Assembler(V1_5).method("run", "()" + result, body).run()); }

  public static void main(String[] args) {
    legal("subroutines", V1_5, "I", m -> {
      Label outer = new Label(), inner = new Label();
      ops(m, ICONST_1); m.visitVarInsn(ISTORE, 0); m.visitJumpInsn(JSR, outer); m.visitLdcInsn("kept"); m.visitVarInsn(ASTORE, 3); m.visitJumpInsn(JSR, outer);
      m.visitVarInsn(ALOAD, 3); m.visitMethodInsn(INVOKEVIRTUAL, "java/lang/String", "length", "()I", false); m.visitVarInsn(ILOAD, 0); ops(m, IMUL, IRETURN);
      m.visitLabel(outer); m.visitVarInsn(ASTORE, 1); m.visitIincInsn(0, 10); m.visitJumpInsn(JSR, inner); m.visitVarInsn(RET, 1);
      m.visitLabel(inner); m.visitVarInsn(ASTORE, 300); m.visitIincInsn(0, 1000); m.visitVarInsn(RET, 300);
    });
    legal("wide", V1_5, "J", m -> { m.visitLdcInsn(1L << 40); m.visitVarInsn(LSTORE, 40_000); m.visitVarInsn(LLOAD, 40_000); ops(m, LRETURN); });
    legal("far jumps", V1_5, "I", m -> { Label far = new Label(), back = new Label(); m.visitJumpInsn(GOTO, far); m.visitLabel(back); ops(m, IRETURN); for (int i = 0; i < 40_000; i++) ops(m, NOP); m.visitLabel(far); ops(m, ICONST_4); m.visitJumpInsn(GOTO, back); });
    legal("loop with a stack", V1_5, "I", m -> { Label top = new Label(), end = new Label(); ops(m, ICONST_1, ICONST_5); m.visitLabel(top); ops(m, DUP); m.visitJumpInsn(IFEQ, end); ops(m, DUP_X1, IMUL, SWAP, ICONST_1, ISUB); m.visitJumpInsn(GOTO, top); m.visitLabel(end); ops(m, POP, IRETURN); });
    legal("exceptions as jumps", V1_5, "I", m -> {
      Label start = new Label(), handler = new Label(), end = new Label(), done = new Label();
      m.visitTryCatchBlock(start, end, handler, "java/lang/RuntimeException");
      ops(m, ICONST_0); m.visitVarInsn(ISTORE, 0); m.visitLabel(start); ops(m, ICONST_2, ACONST_NULL, ATHROW);
      m.visitLabel(handler); m.visitIincInsn(0, 1); m.visitVarInsn(ILOAD, 0); ops(m, ICONST_5); m.visitJumpInsn(IF_ICMPGE, done); ops(m, ATHROW);
      m.visitLabel(end); m.visitLabel(done); m.visitVarInsn(ILOAD, 0); ops(m, IRETURN);
    });
    legal("dead code", V1_5, "I", m -> { ops(m, ICONST_3, IRETURN, POP2, LADD, ATHROW); });
    legal("narrow results", V1_5, "B", m -> { m.visitLdcInsn(0x1FE); ops(m, IRETURN); });
    legal("narrow booleans", V1_5, "I", m -> { ops(m, ICONST_1); m.visitIntInsn(NEWARRAY, T_BOOLEAN); ops(m, DUP, ICONST_0, ICONST_3, BASTORE, ICONST_0, BALOAD, IRETURN); });
    legal("null needs no class", V1_5, "I", m -> { ops(m, ACONST_NULL); m.visitTypeInsn(CHECKCAST, "no/Such"); m.visitTypeInsn(INSTANCEOF, "no/Such"); ops(m, IRETURN); });
    legal("any object for an interface", V1_5, "Z", m -> { m.visitLdcInsn("x"); m.visitMethodInsn(INVOKEINTERFACE, "java/util/List", "isEmpty", "()Z", true); ops(m, IRETURN); });
    value("overloaded fields", () -> new Assembler(V1_5).field(ACC_STATIC, "\ud800 \0", "I", 7).field(ACC_STATIC, "\ud801 \0", "I", 8).field(ACC_STATIC, "\ud800 \0", "Ljava/lang/String;", "a\0\udc00").method("run", "()I", m -> {
      m.visitFieldInsn(GETSTATIC, "Made", "\ud800 \0", "Ljava/lang/String;"); m.visitMethodInsn(INVOKEVIRTUAL, "java/lang/Object", "hashCode", "()I", false); m.visitFieldInsn(GETSTATIC, "Made", "\ud801 \0", "I"); ops(m, IADD, IRETURN);
    }).run());
    legal("call site", V11, "Ljava/lang/String;", m -> {
      ops(m, LCONST_1, ICONST_2);
      m.visitInvokeDynamicInsn("name", "(JI)Ljava/lang/String;", SITE, 1, 2L, 3f, 4d, "five", Type.getType(int[].class), Type.getMethodType("(I)V"), CONSTANT, new Handle(H_GETSTATIC, "java/lang/System", "out", "Ljava/io/PrintStream;", false), new ConstantDynamic("c", "J", CONSTANT, 6L));
      ops(m, ARETURN);
    });
    legal("sites link one by one", V11, "I", m -> { for (int i = 0; i < 3; i++) m.visitInvokeDynamicInsn("same", "()Ljava/lang/String;", SITE); m.visitFieldInsn(GETSTATIC, "java/lang/Byte", "SIZE", "I"); ops(m, IRETURN); });
    legal("constants resolve once", V11, "J", m -> { ConstantDynamic c = new ConstantDynamic("c", "J", CONSTANT, new ConstantDynamic("d", "J", CONSTANT, 1L)); m.visitLdcInsn(c); m.visitLdcInsn(c); ops(m, LADD, LRETURN); });
    legal("failed site", V11, "V", m -> { m.visitInvokeDynamicInsn("fail", "()Ljava/lang/String;", SITE); ops(m, RETURN); });
    value("null parameter", () -> new Assembler(V1_5).method("length", "(JLjava/lang/String;)I", m -> { m.visitVarInsn(ALOAD, 2); m.visitMethodInsn(INVOKEVIRTUAL, "java/lang/String", "length", "()I", false); ops(m, IRETURN); })
        .define().getMethod("length", long.class, String.class).invoke(null, 1, null));
    legal("handler of dead code", V1_5, "I", m -> { Label start = new Label(), end = new Label(); m.visitTryCatchBlock(start, end, end, null); ops(m, ICONST_2, IRETURN); m.visitLabel(start); ops(m, NOP); m.visitLabel(end); ops(m, POP2, POP2); });
    legal("missing class", V1_5, "V", m -> { m.visitTypeInsn(NEW, "no/Such"); ops(m, RETURN); });
    legal("missing method", V1_5, "V", m -> { m.visitMethodInsn(INVOKESTATIC, "java/lang/Math", "nope", "()[[J", false); ops(m, RETURN); });
    legal("missing field", V1_5, "V", m -> { m.visitFieldInsn(GETSTATIC, "java/lang/Math", "PI", "I"); ops(m, RETURN); });

    illegal("private field", "V", m -> { m.visitFieldInsn(GETSTATIC, "OddBytecode", "secret", "I"); ops(m, RETURN); });
    illegal("private method", "V", m -> { m.visitMethodInsn(INVOKESTATIC, "OddBytecode$Unrelated", "hidden", "()V", false); ops(m, RETURN); });
    illegal("final field", "V", m -> { ops(m, ACONST_NULL); m.visitFieldInsn(PUTSTATIC, "java/lang/System", "out", "Ljava/io/PrintStream;"); ops(m, RETURN); });
    illegal("not static", "V", m -> { m.visitFieldInsn(GETSTATIC, "OddBytecode$Unrelated", "value", "I"); ops(m, RETURN); });
    illegal("abstract", "V", m -> { m.visitTypeInsn(NEW, "java/lang/Number"); ops(m, RETURN); });
    illegal("unlocked", "V", m -> { m.visitLdcInsn(""); ops(m, MONITOREXIT, RETURN); });
    illegal("underflow", "V", m -> ops(m, POP, RETURN));
    illegal("falls off", "V", m -> ops(m, NOP));
    illegal("int as reference", "Ljava/lang/Object;", m -> ops(m, ICONST_1, ARETURN));
    illegal("reference as int", "I", m -> ops(m, ACONST_NULL, ICONST_1, IADD, IRETURN));
    illegal("half a long", "I", m -> ops(m, LCONST_1, POP, IRETURN));
    illegal("unset local", "I", m -> { m.visitVarInsn(ILOAD, 2); ops(m, IRETURN); });
    illegal("wrong return", "I", m -> ops(m, RETURN));
    illegal("growing stack", "V", m -> { Label top = new Label(); m.visitLabel(top); ops(m, ICONST_0); m.visitJumpInsn(GOTO, top); });
    illegal("wrong class", "I", m -> { m.visitLdcInsn(""); m.visitFieldInsn(GETFIELD, "OddBytecode$Unrelated", "value", "I"); ops(m, IRETURN); });
    illegal("wrong argument", "I", m -> { m.visitLdcInsn(Type.getType(String.class)); m.visitMethodInsn(INVOKESTATIC, "java/lang/Integer", "parseInt", "(Ljava/lang/String;)I", false); ops(m, IRETURN); });
    illegal("wrong array", "J", m -> { ops(m, ICONST_1); m.visitIntInsn(NEWARRAY, T_BYTE); ops(m, ICONST_0, LALOAD, LRETURN); });
    illegal("not an array", "I", m -> { m.visitLdcInsn(""); ops(m, ARRAYLENGTH, IRETURN); });
    illegal("not a throwable", "V", m -> { m.visitLdcInsn(""); ops(m, ATHROW); });
    illegal("ret to a number", "V", m -> { ops(m, ICONST_0); m.visitVarInsn(ISTORE, 0); m.visitVarInsn(RET, 0); });
  }
}

import java.io.*;
import java.nio.file.*;
import java.util.*;
import java.util.jar.*;
import org.objectweb.asm.*;
import org.objectweb.asm.tree.*;

/**
 * Hides the string constants in a folder of classes, and writes a jar that still runs.
 *
 * <p>Usage: Obfuscator CLASSES JAR SCHEME... With several schemes, the strings take them in turn.
 */
public class Obfuscator implements Opcodes {
  static final String RUNTIME = "Hidden";
  static final String STRING = "Ljava/lang/String;";
  static final String LOOKUP = "Ljava/lang/invoke/MethodHandles$Lookup;";

  final Random random = new Random(1);
  final List<String> schemes;
  final Properties resource = new Properties();
  int count;

  Obfuscator(List<String> schemes) {
    this.schemes = schemes;
  }

  public static void main(String[] arguments) throws Exception {
    Obfuscator obfuscator = new Obfuscator(List.of(arguments).subList(2, arguments.length));
    Path classes = Path.of(arguments[0]);
    try (JarOutputStream jar = new JarOutputStream(new FileOutputStream(arguments[1]))) {
      for (Path file : Files.walk(classes).filter(Files::isRegularFile).sorted().toList()) {
        jar.putNextEntry(new JarEntry(classes.relativize(file).toString()));
        jar.write(obfuscator.transform(Files.readAllBytes(file)));
      }
      jar.putNextEntry(new JarEntry(RUNTIME + ".class"));
      jar.write(Obfuscator.class.getResourceAsStream(RUNTIME + ".class").readAllBytes());
      jar.putNextEntry(new JarEntry("hidden.properties"));
      obfuscator.resource.store(jar, null);
    }
  }

  byte[] transform(byte[] bytes) throws Exception {
    ClassNode owner = new ClassNode();
    new ClassReader(bytes).accept(owner, ClassReader.SKIP_FRAMES);
    List<String> table = new ArrayList<>();
    for (MethodNode method : owner.methods) {
      for (AbstractInsnNode instruction : method.instructions.toArray()) {
        if (instruction instanceof LdcInsnNode load && load.cst instanceof String text) {
          MethodNode code = new MethodNode();
          hide(schemes.get(count++ % schemes.size()), text, owner, method, table, code);
          method.instructions.insert(load, code.instructions);
          method.instructions.remove(load);
        }
      }
    }
    if (!table.isEmpty()) addTable(owner, table);
    ClassWriter writer = new ClassWriter(ClassWriter.COMPUTE_FRAMES);
    owner.accept(writer);
    return writer.toByteArray();
  }

  /** Writes the code that leaves `text` on the stack. */
  void hide(String scheme, String text, ClassNode owner, MethodNode method, List<String> table, MethodNode code)
      throws Exception {
    String className = owner.name.replace('/', '.');
    int key = random.nextInt();
    switch (scheme) {
      case "xor" -> {
        code.visitLdcInsn(Hidden.xor(text, key));
        code.visitLdcInsn(key);
        call(code, "xor", STRING + "I");
      }
      case "caller", "walker" -> {
        code.visitLdcInsn(Hidden.xor(text, (className + method.name).hashCode()));
        call(code, scheme, STRING);
      }
      case "aes", "des" -> {
        long secret = random.nextLong();
        code.visitLdcInsn(Hidden.encrypt(scheme, text, secret));
        code.visitLdcInsn(secret);
        call(code, scheme, STRING + "J");
      }
      case "table" -> {
        code.visitFieldInsn(GETSTATIC, owner.name, "$table", "[" + STRING);
        code.visitLdcInsn(table.size());
        code.visitInsn(AALOAD);
        table.add(text);
      }
      case "indy" -> {
        String type = "(" + LOOKUP + STRING + "Ljava/lang/invoke/MethodType;" + STRING + ")Ljava/lang/invoke/CallSite;";
        code.visitLdcInsn(key);
        Handle bootstrap = new Handle(H_INVOKESTATIC, RUNTIME, "link", type, false);
        String hidden = Hidden.xor(text, key ^ className.hashCode());
        code.visitInvokeDynamicInsn("s", "(I)Ljava/lang/Object;", bootstrap, hidden);
        code.visitTypeInsn(CHECKCAST, "java/lang/String");
      }
      case "condy" -> {
        String type = "(" + LOOKUP + STRING + "Ljava/lang/Class;" + STRING + ")" + STRING;
        Handle bootstrap = new Handle(H_INVOKESTATIC, RUNTIME, "constant", type, false);
        code.visitLdcInsn(new ConstantDynamic("s", STRING, bootstrap, Hidden.xor(text, className.hashCode())));
      }
      case "resource" -> {
        resource.setProperty(Integer.toString(count), Hidden.encrypt("aes", text, count));
        code.visitLdcInsn(count);
        call(code, "resource", "I");
      }
      case "array" -> {
        char[] hidden = Hidden.xor(text, key).toCharArray();
        code.visitTypeInsn(NEW, RUNTIME);
        code.visitInsn(DUP);
        code.visitLdcInsn(hidden.length);
        code.visitIntInsn(NEWARRAY, T_CHAR);
        for (int index = 0; index < hidden.length; index++) {
          code.visitInsn(DUP);
          code.visitIntInsn(SIPUSH, index);
          code.visitIntInsn(SIPUSH, (short) hidden[index]);
          code.visitInsn(CASTORE);
        }
        code.visitLdcInsn(key);
        code.visitMethodInsn(INVOKESPECIAL, RUNTIME, "<init>", "([CI)V", false);
        code.visitMethodInsn(INVOKEVIRTUAL, "java/lang/Object", "toString", "()" + STRING, false);
      }
      case "tangled" -> tangle(text, key, method.maxLocals, code);
      default -> throw new IllegalArgumentException("no such scheme: " + scheme);
    }
  }

  /** The key is computed through a local variable and an opaque predicate, in blocks that are out of order. */
  void tangle(String text, int key, int local, MethodNode code) {
    Label first = new Label(), second = new Label(), last = new Label();
    long mask = random.nextLong();
    code.visitJumpInsn(GOTO, first);
    code.visitLabel(second);
    code.visitVarInsn(LLOAD, local);
    code.visitLdcInsn(mask);
    code.visitInsn(LXOR);
    code.visitInsn(L2I);
    code.visitLdcInsn(Hidden.xor(text, key));
    code.visitInsn(SWAP);
    code.visitJumpInsn(GOTO, last);
    code.visitLabel(first);
    code.visitLdcInsn(key ^ mask);
    code.visitVarInsn(LSTORE, local);
    code.visitLdcInsn(mask);
    code.visitInsn(LCONST_0);
    code.visitInsn(LCMP);
    code.visitJumpInsn(IFNE, second);
    code.visitInsn(LCONST_1);
    code.visitVarInsn(LSTORE, local);
    code.visitJumpInsn(GOTO, second);
    code.visitLabel(last);
    call(code, "xor", STRING + "I");
  }

  /** All of a class's strings as one, which its initialiser decrypts and splits. */
  void addTable(ClassNode owner, List<String> table) {
    owner.visitField(ACC_PRIVATE | ACC_STATIC | ACC_FINAL | ACC_SYNTHETIC, "$table", "[" + STRING, null, null);
    MethodNode code = new MethodNode();
    code.visitLdcInsn(Hidden.xor(String.join(Hidden.SEPARATOR, table), table.size()));
    code.visitLdcInsn(table.size());
    code.visitMethodInsn(INVOKESTATIC, RUNTIME, "table", "(" + STRING + "I)[" + STRING, false);
    code.visitFieldInsn(PUTSTATIC, owner.name, "$table", "[" + STRING);
    if (owner.methods.stream().noneMatch(method -> method.name.equals("<clinit>"))) {
      owner.visitMethod(ACC_STATIC, "<clinit>", "()V", null, null).visitInsn(RETURN);
    }
    for (MethodNode method : owner.methods) {
      if (method.name.equals("<clinit>")) method.instructions.insert(code.instructions);
    }
  }

  static void call(MethodNode code, String name, String parameters) {
    code.visitMethodInsn(INVOKESTATIC, RUNTIME, name, "(" + parameters + ")" + STRING, false);
  }
}

import static org.objectweb.asm.Opcodes.*;

import java.util.*;
import org.objectweb.asm.*;

/**
 * Seeded random programs over every arithmetic, conversion, comparison and stack instruction, with operands that
 * favour the edges of each type. Each prints a hash of all that it computed.
 */
public class RandomBytecode extends Check {
  static final String TYPES = "IJFD";
  static final long[] WHOLE = {0, 1, -1, 2, 31, 32, 63, 64, 127, 128, 255, 32767, 32768, -32769, 65535, Integer.MAX_VALUE, Integer.MIN_VALUE, 1L << 31, 0xFFFFFFFFL, (1L << 53) + 1, Long.MAX_VALUE, Long.MIN_VALUE};
  static final double[] REAL = {0, -0.0, 0.5, -1.5, 1e10, -1e19, 1e-45, 1e-320, 3.5e38, 1e308, 2147483647.5, Double.NaN, 1 / 0.0, -1 / 0.0};
  /** Opcode, operands and result. */
  static final List<String[]> OPERATIONS = new ArrayList<>();
  static final String[] SHUFFLES = {"a>", "ab>", "a>aa", "ab>bab", "abc>cabc", "ab>abab", "abc>bcabc", "abcd>cdabcd", "ab>ba"};
  static final int HASH = 16, COUNTER = 18;

  static void add(int opcode, String operands, char result) { OPERATIONS.add(new String[] {"" + opcode, operands, "" + result}); }

  static {
    int conversion = I2L;
    for (int t = 0; t < 4; t++) {
      char type = TYPES.charAt(t);
      for (int op = IADD; op <= IREM; op += 4) add(op + t, "" + type + type, type);
      add(INEG + t, "" + type, type);
      for (int op = ISHL; op <= IXOR && t < 2; op += 2) add(op + t, "" + type + (op < IAND ? 'I' : type), type);
      for (char to : TYPES.toCharArray()) if (to != type) add(conversion++, "" + type, to);
    }
    for (int op = I2B; op <= I2S; op++) add(op, "I", 'I');
    for (int op = LCMP; op <= DCMPG; op++) add(op, op == LCMP ? "JJ" : op < DCMPL ? "FF" : "DD", 'I');
  }

  final Random random;
  final MethodVisitor m;
  /** One letter for each slot; a long or double is followed by a dot. */
  String stack = "";

  RandomBytecode(long seed, MethodVisitor m) { this.random = new Random(seed); this.m = m; }

  static String slots(String types) { return types.replace("J", "J.").replace("D", "D."); }
  int local(char type) { return TYPES.indexOf(type) * 4 + random.nextInt(2) * 2; }

  void constant(char type) {
    long whole = random.nextInt(3) == 0 ? random.nextLong() >> random.nextInt(64) : WHOLE[random.nextInt(WHOLE.length)];
    double real = random.nextBoolean() ? whole / 3.0 : REAL[random.nextInt(REAL.length)];
    m.visitLdcInsn(List.<Object>of((int) whole, whole, (float) real, real).get(TYPES.indexOf(type)));
  }

  void push(char type) {
    if (random.nextBoolean()) constant(type); else m.visitVarInsn(ILOAD + TYPES.indexOf(type), local(type));
    stack += slots("" + type);
  }

  char pop() {
    char type = stack.charAt(stack.length() - (stack.endsWith(".") ? 2 : 1));
    stack = stack.substring(0, stack.lastIndexOf(type));
    return type;
  }

  void absorb() {
    char type = pop();
    if (type == 'F') m.visitMethodInsn(INVOKESTATIC, "java/lang/Float", "floatToIntBits", "(F)I", false);
    if (type == 'D') m.visitMethodInsn(INVOKESTATIC, "java/lang/Double", "doubleToLongBits", "(D)J", false);
    if (type == 'I' || type == 'F') m.visitInsn(I2L);
    m.visitVarInsn(LLOAD, HASH); m.visitLdcInsn(31L); Assembler.ops(m, LMUL, LADD); m.visitVarInsn(LSTORE, HASH);
  }

  void operate() {
    String[] operation = OPERATIONS.get(random.nextInt(OPERATIONS.size()));
    int opcode = Integer.parseInt(operation[0]);
    String operands = operation[1];
    int present = stack.endsWith(slots(operands)) ? operands.length() : stack.endsWith(slots(operands.substring(0, 1))) ? 1 : 0;
    for (char type : operands.substring(present).toCharArray()) push(type);
    // Most divisors are made odd, so that few programs end early.
    if (opcode >= IDIV && opcode <= LREM && "IJ".contains(operation[2]) && random.nextInt(20) > 0) Assembler.ops(m, operands.equals("II") ? new int[] {ICONST_1, IOR} : new int[] {LCONST_1, LOR});
    m.visitInsn(opcode);
    stack = stack.substring(0, stack.length() - slots(operands).length()) + slots(operation[2]);
  }

  void shuffle() {
    int choice = random.nextInt(SHUFFLES.length);
    String[] effect = SHUFFLES[choice].split(">", -1);
    int start = stack.length() - effect[0].length();
    if (start < 0 || stack.charAt(start) == '.') return;
    StringBuilder after = new StringBuilder(stack.substring(0, start));
    for (char slot : effect[1].toCharArray()) after.append(stack.charAt(start + slot - 'a'));
    if (!after.toString().matches("([IF]|[JD]\\.)*")) return;
    m.visitInsn(POP + choice);
    stack = after.toString();
  }

  void branch() {
    int opcode = IFEQ + random.nextInt(12);
    for (int n = opcode < IF_ICMPEQ ? 1 : 2; n > 0; n--) push('I');
    stack = stack.substring(0, stack.length() - (opcode < IF_ICMPEQ ? 1 : 2));
    Label over = new Label();
    m.visitJumpInsn(opcode, over); m.visitIincInsn(local('I'), random.nextInt(2000) - 1000); m.visitLabel(over);
  }

  void write() {
    for (int slot = 0; slot < HASH; slot += 2) { constant(TYPES.charAt(slot / 4)); m.visitVarInsn(ISTORE + slot / 4, slot); }
    m.visitInsn(LCONST_0); m.visitVarInsn(LSTORE, HASH); m.visitInsn(ICONST_0); m.visitVarInsn(ISTORE, COUNTER);
    Label top = new Label(), end = new Label();
    m.visitLabel(top); m.visitVarInsn(ILOAD, COUNTER); m.visitInsn(ICONST_3); m.visitJumpInsn(IF_ICMPGE, end);
    for (int step = 0; step < 120; step++) {
      switch (random.nextInt(stack.isEmpty() ? 6 : 12)) {
        case 0 -> push(TYPES.charAt(random.nextInt(4)));
        case 1 -> m.visitIincInsn(local('I'), random.nextInt(9) - 4);
        case 2 -> branch();
        case 3, 4, 5 -> operate();
        case 6, 7, 8 -> shuffle();
        case 9 -> { char type = pop(); m.visitVarInsn(ISTORE + TYPES.indexOf(type), local(type)); }
        default -> absorb();
      }
    }
    while (!stack.isEmpty()) absorb();
    m.visitIincInsn(COUNTER, 1); m.visitJumpInsn(GOTO, top);
    m.visitLabel(end); m.visitVarInsn(LLOAD, HASH); m.visitInsn(LRETURN);
  }

  public static void main(String[] args) {
    for (long each = 0; each < 600; each++) {
      long seed = each;
      value("seed " + seed, () -> new Assembler(V1_5).method("run", "()J", m -> new RandomBytecode(seed, m).write()).run());
    }
  }
}

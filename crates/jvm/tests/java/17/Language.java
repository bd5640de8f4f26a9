import java.util.*;
import java.util.function.*;

/** Statements, dispatch, initialisation order and lambdas. */
public class Language extends Check {
  static StringBuilder log = new StringBuilder();
  static int note(String what) { log.append(what).append(' '); return 1; }

  interface Plain { int X = note("Plain"); }
  interface Defaulted { int X = note("Defaulted"); default String name() { return hidden(); } private String hidden() { return "d"; } }
  interface Refined extends Defaulted { default String name() { return "r" + Defaulted.super.name(); } static int one() { return 1; } }
  static class Base { static int x = note("Base"); static final int CONSTANT = 5; String who() { return "base"; } }
  static class Derived extends Base implements Plain, Defaulted, Refined { static int y = note("Derived"); String who() { return "derived " + super.who(); } }
  static class CycleA { static int a = CycleB.b + 1; }
  static class CycleB { static int b = CycleA.a + 10; }
  static class Broken { static int x = 1 / Integer.parseInt("0"); }
  enum Planet { MERCURY { int mass() { return 3; } }, VENUS { int mass() { return 48; } }; abstract int mass(); }
  sealed interface Shape permits Circle, Box {}
  record Circle(double radius) implements Shape {}
  record Box(int width, long height, String label, List<Integer> marks) implements Shape {}
  static class Fields implements Cloneable {
    boolean z = true; byte b = -2; char c = '\uffff'; short s = -3; int i = -4; long j = 1L << 40; float f = 1.5f; double d = -2.5;
    static byte sb = -5; static char sc = 'x'; static short ss = -6; static long sj = -7; static double sd = 8;
    public Fields clone() throws CloneNotSupportedException { return (Fields) super.clone(); }
    public String toString() { return "" + z + b + (int) c + s + i + j + f + d + sb + sc + ss + sj + sd; }
  }
  class Inner { int read() { return secret; } }
  private int secret = 42;

  @SuppressWarnings("finally")
  static int overridden() { try { throw new IllegalStateException(); } finally { return 2; } }
  static int depth(int n) { return depth(n + 1) + 1; }
  static int sum(int n) { return n == 0 ? 0 : n + sum(n - 1); }
  static synchronized int locked(int n) { if (n == 0) throw new IllegalStateException("" + Thread.holdsLock(Language.class)); return locked(n - 1); }
  static String dense(int n) { switch (n) { case -1: return "m"; case 0: case 1: return "s"; case 3: return "t"; default: return "?"; } }
  static String sparse(int n) { switch (n) { case Integer.MIN_VALUE: return "min"; case 10: return "ten"; case Integer.MAX_VALUE: return "max"; default: return "?"; } }
  static long widened(long a, double b) { return a + (long) b; }

  public static void main(String[] args) {
    value("constant", () -> Base.CONSTANT + "|" + log);
    value("inherited static", () -> Derived.x + "|" + log);
    value("order", () -> new Derived().who() + new Derived().name() + Refined.one() + "|" + log);
    value("cycle", () -> CycleA.a + " " + CycleB.b);
    value("broken", () -> Broken.x);
    value("broken again", () -> Broken.x);
    value("enum", () -> Planet.valueOf("VENUS").mass() + "" + EnumSet.allOf(Planet.class) + switch (Planet.MERCURY) { case MERCURY -> 1; case VENUS -> 2; });
    Box box = new Box(1, 2, "x", List.of(3));
    value("record", () -> box + " " + box.hashCode() + box.equals(new Box(1, 2, "x", List.of(3))) + new Circle(Double.NaN).equals(new Circle(Double.NaN)));
    value("fields", () -> { Fields copy = new Fields().clone(); copy.b *= 100; copy.c++; copy.s <<= 14; copy.j -= copy.i--; Fields.sb--; return copy; });
    value("nestmates", () -> new Language().new Inner().read());
    value("finally", Language::overridden);
    value("overflow", () -> depth(0));
    value("deep", () -> sum(5000));
    value("synchronized", () -> locked(3));
    value("released", () -> Thread.holdsLock(Language.class));
    value("switches", () -> { String all = ""; for (int n : new int[] {Integer.MIN_VALUE, -2, -1, 0, 2, 3, 4, 10, Integer.MAX_VALUE}) all += dense(n) + sparse(n); return all; });
    value("string switch", () -> switch ("BB") { case "Aa" -> 1; case "BB" -> 2; default -> 3; });
    value("side effects", () -> { int i = 1; int[] a = {0, 0, 0, 0}; a[i++] = i++ + i; i += i = 5; long[] w = {1, 2}; long k = w[0]++ + (w[1] += w[0]); return List.of(Arrays.toString(a), i, k, w[1]); });
    value("swap by xor", () -> { int a = 3, b = 9; a ^= b ^= a ^= b; long c = 4, d = c++ + ++c; return a + " " + b + " " + d; });
    value("arrays", () -> { int[][][] a = new int[2][3][]; a[1][2] = new int[] {7}; return new Object[] {a, new boolean[1], new char[0], new double[1][1], a.clone().getClass()}; });
    value("covariance", () -> List.of(new String[0] instanceof Comparable[], (Object) new int[0][] instanceof Cloneable[], (Object) new int[0] instanceof Object[]));
    value("resources", () -> { try (AutoCloseable a = () -> { throw new IllegalStateException("close"); }) { throw new Error("body"); } catch (Error e) { return e.getSuppressed(); } });
    value("labels", () -> { int n = 0; outer: for (int i = 0; ; i++) for (int j = 0; ; j++) { if (j > i) continue outer; if (++n > 20) return i * 100 + j; } });
    value("interning", () -> List.of("ab" == "a".concat("b").intern(), "ab" == new String("ab"), Integer.valueOf(127) == Integer.valueOf(127)));
    value("concatenation", () -> { Object none = null; char[] chars = null; byte b = -1; float f = 1e10f; return "\u0001" + none + chars + b + 'c' + f + 2L + true + "\u0002\u20ac" + new Object() { public String toString() { return null; } }; });
    value("method references", () -> {
      Function<String, Integer> length = String::length; BiFunction<Integer, Float, Object> widen = Language::widened;
      ToDoubleFunction<String> widenResult = String::length; IntFunction<int[]> array = int[]::new; Supplier<List<String>> list = ArrayList::new;
      ToLongFunction<Integer> unbox = Optional.of(7)::orElse; Consumer<String> discard = String::length; Supplier<String> bound = new Derived()::name;
      discard.accept("");
      return List.of(length.apply("abc"), widen.apply(1, 2f), widenResult.applyAsDouble("ab"), array.apply(2).length, list.get(), unbox.applyAsLong(1), bound.get());
    });
    value("captures", () -> { long a = 1L << 33; double b = 0.5; String c = "c"; IntFunction<IntFunction<String>> f = x -> y -> c + a + b + x + y; return f.apply(1).apply(2); });
    value("lambda identity", () -> { Supplier<Runnable> s = () -> () -> {}; Class<?> c = s.getClass(); return List.of(s.get() == s.get(), c.isSynthetic(), c.isHidden(), c.getNestHost(), c.getDeclaredMethods().length); });
    value("marker lambda", () -> { Object marked = (Supplier<String> & RandomAccess) () -> "m"; return marked instanceof RandomAccess; });
    value("assert", () -> { assert false; return "off"; });
  }
}

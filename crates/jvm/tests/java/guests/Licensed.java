import java.lang.invoke.MethodHandles;
import java.util.*;

/** A program to steer with mocks, stubs and made-up callers. The tests delete the classes named Gone. */
public class Licensed {
  static final String KEY = "k".repeat(3);
  static int counter;
  private long balance;
  private final String owner;

  interface Clock { long now(); }
  static class Base { static String inherited() { return "real"; } }
  static class Derived extends Base {}
  static class Settings { static int level = 5; static { System.out.println("settings"); } }
  static class Uses { static int level = Settings.level + 1; }
  static class Orphan extends GoneBase { int own() { return 7 + size(); } }
  public static class Payload { static String secret() { return "inside"; } }

  Licensed(String owner) { this.owner = owner; }
  long deposit(long amount) { return balance += amount; }
  @Override public String toString() { return owner + ":" + balance; }

  static boolean valid() { return false; }
  static native String serial();
  static String gate() { return valid() ? "open" : "shut"; }
  static String viaNative() { return serial() + "!"; }
  static long viaLibrary() { return System.currentTimeMillis() + "abc".length(); }
  static long viaInterface() { Clock clock = () -> 1; return clock.now(); }
  static String viaSubclass() { return Derived.inherited(); }
  static String guarded() { try { return gate(); } catch (IllegalStateException e) { return e.getMessage(); } }
  static int level() { return Settings.level; }
  static String dependent() { Gone.log("x"); Gone gone = new Gone(); gone.count = 3; return Gone.name() + gone.count + gone.size() + new Orphan().own(); }
  static int viaAbsent() { return Gone.number() + 1; }
  static int total(int[] numbers, Object extra, double scale) { return (int) (Arrays.stream(numbers).sum() * scale) + extra.hashCode(); }
  static String greeting(int n) { return "n=" + n; }

  static String callers() throws Exception {
    StackTraceElement byThrowable = new Throwable().getStackTrace()[1], byThread = Thread.currentThread().getStackTrace()[2];
    StackWalker walker = StackWalker.getInstance(StackWalker.Option.RETAIN_CLASS_REFERENCE);
    Object byWalker = walker.walk(frames -> frames.skip(1).map(String::valueOf).toList());
    Object byJdk8 = Class.forName("sun.reflect.Reflection").getMethod("getCallerClass", int.class).invoke(null, 2);
    return List.of(byThrowable, byThread.equals(byThrowable), byWalker, walker.getCallerClass() == Derived.class, byJdk8).toString();
  }

  static int poolSize() throws Exception {
    Object access = Class.forName("sun.misc.SharedSecrets").getMethod("getJavaLangAccess").invoke(null);
    Object pool = Class.forName("sun.misc.JavaLangAccess").getMethod("getConstantPool", Class.class).invoke(access, Licensed.class);
    return (int) pool.getClass().getMethod("getSize").invoke(pool);
  }

  static void unpack() throws Exception {
    byte[] bytes = Licensed.class.getResourceAsStream("payload.bin").readAllBytes();
    new ClassLoader() { { defineClass(null, bytes, 0, bytes.length); } };
  }

  static String signer() {
    var certificate = (java.security.cert.X509Certificate) Licensed.class.getProtectionDomain().getCodeSource().getCertificates()[0];
    return certificate.getSubjectX500Principal() + " " + Licensed.class.getSigners().length;
  }

  static String decode() throws Exception {
    Class<?> decoder = Class.forName("sun.misc.BASE64Decoder");
    System.out.write('.');
    return new String((byte[]) decoder.getMethod("decodeBuffer", String.class).invoke(decoder.getConstructor().newInstance(), "aG\nk="));
  }

  static String origin() throws Exception {
    return Licensed.class.getProtectionDomain().getCodeSource().getLocation() + " " + new String(Licensed.class.getResourceAsStream("/note.txt").readAllBytes());
  }
}

class GoneBase { int size() { return 100; } }

class Gone extends GoneBase {
  int count;
  static void log(String text) {}
  static String name() { return "real"; }
  static int number() { return 1; }
}
